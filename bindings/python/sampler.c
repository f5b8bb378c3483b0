/* Sampler: a tkd_sampler, and its loan to a call. */
#include "native.h"

/* NULL, with an exception, unless `self` is an initialised Sampler that no call is using. */
static tkd_sampler *sampler_of(PyObject *self) {
    if (!is_a(self, sampler_type))
        return NULL;
    const sampler_object *object = (const sampler_object *)self;
    return succeeded(object->is_busy || !object->sampler ? TKD_ERR_SAMPLER : TKD_OK)
               ? object->sampler
               : NULL;
}

/* `base`, with the bits of `top` that are set in `given`. */
static tkd_params overlaid(tkd_params base, const tkd_params *top, const tkd_params *given) {
    unsigned char *bytes = (unsigned char *)&base;
    for (size_t i = 0; i < sizeof base; i++)
        bytes[i] ^=
            (bytes[i] ^ ((const unsigned char *)top)[i]) & ((const unsigned char *)given)[i];
    return base;
}

static tkd_status overlay(tkd_sampler *sampler, const tkd_params *top, const tkd_params *given) {
    tkd_params wanted = overlaid(tkd_sampler_params(sampler), top, given);
    return tkd_sampler_set_with_state(sampler, &wanted);
}

/* ---- Loans ---- */

static void lend_with_numbers(const sampler_loan *loan) {
    const params_object *params = loan->params;
    const tkd_params *sets = sets_in(params->memory), *given = sets_in(params->given);
    size_t is_split = set_count(params) != 1;
    for (size_t row = 0; row < params->rows; row++) {
        const size_t set = row * is_split;
        loan->steps[row] = overlaid(sets[set], &default_params, &given[set]);
        loan->own[row] = tkd_sampler_params(loan->samplers[row]);
        loan->refusals[row] = overlay(loan->samplers[row], &sets[set], &given[set]);
        if (loan->refusals[row] != TKD_OK)
            loan->samplers[row] = NULL;
    }
}

static void set_busy(const params_object *params, bool is_busy) {
    for (size_t row = 0; row < params->rows; row++)
        ((sampler_object *)PyTuple_GetItem(params->samplers, (Py_ssize_t)row))->is_busy = is_busy;
}

bool borrow_samplers(sampler_loan *loan, const params_object *params, tkd_batch *batch) {
    *loan = (sampler_loan){.params = params};
    batch->params = sets_in(params->memory);
    batch->params_count = set_count(params);
    if (!params->samplers)
        return true;
    size_t rows = params->rows, sets = params->given ? 2 * rows : 0;
    loan->steps =
        PyMem_Malloc(sets * sizeof(tkd_params) + rows * (sizeof(void *) + sizeof(tkd_status)));
    if (!loan->steps)
        return PyErr_NoMemory();
    loan->own = loan->steps + sets / 2;
    loan->samplers = (tkd_sampler **)(loan->steps + sets);
    loan->refusals = (tkd_status *)(loan->samplers + rows);
    for (size_t row = 0; row < rows; row++) {
        PyObject *item = PyTuple_GetItem(params->samplers, (Py_ssize_t)row);
        if (!item || !(loan->samplers[row] = sampler_of(item))) {
            PyMem_Free(loan->steps);
            return false;
        }
    }
    set_busy(params, true);
    if (params->given) {
        lend_with_numbers(loan);
        batch->params = loan->steps;
        batch->params_count = rows;
    } else if (!params->kept && batch->params_count == 1 && batch->params->size) {
        batch->params = NULL; /* nothing was given for this step */
    }
    return true;
}

void give_back_samplers(const sampler_loan *loan, tkd_status *status) {
    const params_object *params = loan->params;
    if (!loan->samplers)
        return;
    const tkd_params *given = params->given ? sets_in(params->given) : NULL;
    size_t is_split = set_count(params) != 1;
    for (size_t row = params->rows; given && row--;)
        if (loan->samplers[row])
            overlay(loan->samplers[row], &loan->own[row], &given[row * is_split]);
        else if (status)
            status[row] = loan->refusals[row];
    set_busy(params, false);
    PyMem_Free(loan->steps);
}

/* ---- Methods ---- */

static tkd_status create_from(const params_object *params, size_t row, tkd_sampler **made) {
    if (row >= set_count(params))
        return TKD_ERR_ROW_INDEX;
    tkd_params options = sets_in(params->memory)[row];
    options.counts = NULL;
    options.counts_count = 0;
    tkd_status status = tkd_sampler_create(&options, made);
    if (status != TKD_OK || options.step)
        return status;
    options = tkd_sampler_params(*made);
    options.step = 0; /* the package has applied its own default */
    return tkd_sampler_set_with_state(*made, &options);
}

static int start_sampler(PyObject *self, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *source;
    Py_ssize_t row = 0;
    tkd_sampler **made = &((sampler_object *)self)->sampler, *original;
    tkd_status status;
    if (!PyArg_ParseTuple(arguments, "O|n", &source, &row) ||
        !succeeded(*made ? TKD_ERR_SAMPLER : TKD_OK))
        return -1;
    if (PyBytes_Check(source))
        status = tkd_sampler_load(PyBytes_AsString(source), (size_t)PyBytes_Size(source), made);
    else if (PyObject_TypeCheck(source, params_type))
        status = create_from((params_object *)source, (size_t)row, made);
    else if ((original = sampler_of(source)))
        status = tkd_sampler_clone(original, made);
    else
        return -1;
    return succeeded(status) ? 0 : -1;
}

static PyObject *give_tokens(PyObject *self, PyObject *tokens,
                             tkd_status (*function)(tkd_sampler *, const int32_t *, size_t)) {
    array_view ids;
    tkd_sampler *sampler = own_array(tokens, &ids) ? sampler_of(self) : NULL;
    if (!sampler)
        return NULL;
    return outcome_of(function(sampler, (const int32_t *)ids.data, size_of(&ids, ids.axes)));
}

static PyObject *accept_tokens(PyObject *self, PyObject *tokens) {
    return give_tokens(self, tokens, tkd_sampler_accept);
}

static PyObject *force_tokens(PyObject *self, PyObject *tokens) {
    return give_tokens(self, tokens, tkd_sampler_force);
}

static PyObject *finished(PyObject *self, PyObject *unused) {
    (void)unused;
    const tkd_sampler *sampler = sampler_of(self);
    return sampler ? PyLong_FromLong(tkd_sampler_finished(sampler)) : NULL;
}

static PyObject *roll_back(PyObject *self, PyObject *given) {
    size_t count = PyLong_AsSize_t(given);
    tkd_sampler *sampler = PyErr_Occurred() ? NULL : sampler_of(self);
    return sampler ? outcome_of(tkd_sampler_rollback(sampler, count)) : NULL;
}

static PyObject *change(PyObject *self, PyObject *given) {
    const params_object *params = (const params_object *)given;
    tkd_sampler *sampler = is_a(given, params_type) ? sampler_of(self) : NULL;
    if (!sampler)
        return NULL;
    const tkd_params *set = sets_in(params->memory);
    if (!params->samplers)
        return outcome_of(tkd_sampler_constrain(sampler, set));
    return outcome_of(params->given ? overlay(sampler, set, sets_in(params->given)) : TKD_OK);
}

static PyObject *take_step(PyObject *self, PyObject *arguments) {
    const params_object *params;
    Py_ssize_t row;
    bool is_read = PyArg_ParseTuple(arguments, "O!n", params_type, &params, &row);
    tkd_sampler *sampler = is_read ? sampler_of(self) : NULL;
    size_t set = sampler && set_count(params) != 1 ? (size_t)row : 0;
    if (!sampler || !succeeded(set < set_count(params) ? TKD_OK : TKD_ERR_ROW_INDEX))
        return NULL;
    tkd_params step = sets_in(params->memory)[set];
    if (params->given) {
        const tkd_params *given = &sets_in(params->given)[set];
        if (!succeeded(overlay(sampler, &step, given)))
            return NULL;
        step = overlaid(step, &default_params, given);
    }
    step.uniforms = NULL;
    return outcome_of(tkd_sampler_constrain(sampler, &step));
}

static PyObject *count_draw(PyObject *self, PyObject *unused) {
    (void)unused;
    tkd_sampler *sampler = sampler_of(self);
    return sampler ? outcome_of(tkd_sampler_count_draw(sampler)) : NULL;
}

static PyObject *next_params(PyObject *self, PyObject *unused) {
    (void)unused;
    const tkd_sampler *sampler = sampler_of(self);
    tkd_params params = tkd_sampler_params(sampler);
    return sampler ? PyByteArray_FromStringAndSize((const char *)&params, sizeof params) : NULL;
}

static PyObject *tokens(PyObject *self, PyObject *unused) {
    (void)unused;
    const tkd_sampler *sampler = sampler_of(self);
    tkd_params params = tkd_sampler_params(sampler);
    return sampler ? tokens_of(params.prompt, params.output) : NULL;
}

static PyObject *save(PyObject *self, PyObject *unused) {
    (void)unused;
    const tkd_sampler *sampler = sampler_of(self);
    size_t size = tkd_sampler_saved_size(sampler);
    PyObject *bytes = sampler ? PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size) : NULL;
    if (bytes && !succeeded(tkd_sampler_save(sampler, PyBytes_AsString(bytes), size)))
        Py_CLEAR(bytes);
    return bytes;
}

static PyObject *get_integer(PyObject *self, void *closure) {
    const struct_field *field = closure;
    const tkd_sampler *sampler = sampler_of(self);
    if (!sampler)
        return NULL;
    tkd_params params = tkd_sampler_params(sampler);
    const char *value = (const char *)&params + field->offset;
    return PyLong_FromUnsignedLongLong(field->size == 4 ? *(const uint32_t *)value
                                                        : *(const uint64_t *)value);
}

static int set_integer(PyObject *self, PyObject *given, void *closure) {
    const struct_field *field = closure;
    uint64_t value = PyLong_AsUnsignedLongLongMask(given ? given : Py_None);
    uint32_t word = (uint32_t)value;
    tkd_sampler *sampler = PyErr_Occurred() ? NULL : sampler_of(self);
    if (!sampler)
        return -1;
    tkd_params params = tkd_sampler_params(sampler);
    memcpy((char *)&params + field->offset, field->size == 4 ? (void *)&word : &value, field->size);
    return succeeded(tkd_sampler_set_with_state(sampler, &params)) ? 0 : -1;
}

static void free_sampler(PyObject *self) {
    tkd_sampler_destroy(((sampler_object *)self)->sampler);
    free_object(self);
}

LOCKED_INIT(start_sampler)
LOCKED_METHOD(accept_tokens)
LOCKED_METHOD(force_tokens)
LOCKED_METHOD(finished)
LOCKED_METHOD(roll_back)
LOCKED_METHOD(change)
LOCKED_METHOD(tokens)
LOCKED_METHOD(take_step)
LOCKED_METHOD(count_draw)
LOCKED_METHOD(next_params)
LOCKED_METHOD(save)
LOCKED(PyObject *, get_integer, (PyObject * self, void *field), self, field)
LOCKED(int, set_integer, (PyObject * self, PyObject *given, void *field), self, given, field)

#define INTEGER(name, field, setter)                                                               \
    {                                                                                              \
        name, locked_get_integer, setter, NULL, &(struct_field) {                                  \
            name, offsetof(tkd_params, field), sizeof default_params.field                         \
        }                                                                                          \
    }

static PyGetSetDef sampler_integers[] = {
    INTEGER("step", step, locked_set_integer),
    INTEGER("stream", stream, locked_set_integer),
    INTEGER("seed", seed, NULL),
    INTEGER("watermark_key", watermark_key, locked_set_integer),
    INTEGER("rules", rules, NULL),
    INTEGER("query_count", query.count, NULL),
    INTEGER("output_count", output.count, NULL),
    {NULL, NULL, NULL, NULL, NULL}};

static PyMethodDef sampler_methods[] = {{"accept", locked_accept_tokens, METH_O, NULL},
                                        {"force", locked_force_tokens, METH_O, NULL},
                                        {"finished", locked_finished, METH_NOARGS, NULL},
                                        {"rollback", locked_roll_back, METH_O, NULL},
                                        {"change", locked_change, METH_O, NULL},
                                        {"tokens", locked_tokens, METH_NOARGS, NULL},
                                        {"take_step", locked_take_step, METH_VARARGS, NULL},
                                        {"count_draw", locked_count_draw, METH_NOARGS, NULL},
                                        {"params", locked_next_params, METH_NOARGS, NULL},
                                        {"save", locked_save, METH_NOARGS, NULL},
                                        {NULL, NULL, 0, NULL}};

PyType_Spec sampler_spec = {"tokendraw._native.Sampler", sizeof(sampler_object), 0, TYPE_FLAGS,
                            (PyType_Slot[]){{Py_tp_init, locked_start_sampler},
                                            {Py_tp_dealloc, free_sampler},
                                            {Py_tp_methods, sampler_methods},
                                            {Py_tp_getset, sampler_integers},
                                            {0, NULL}}};
