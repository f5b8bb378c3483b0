/* Context and Split: the library's calls, with the GIL released. */
#include "native.h"

typedef struct {
    tkd_context *context;
    tkd_batch batch;
    tkd_outputs outputs;
    wide_arrays wide;
    sampler_loan loan;
} call;

typedef struct {
    PyObject_HEAD tkd_context *context;
} context_object;

/* Reads the three arguments that every call starts with: Logits, Params and a dict of outputs. */
static bool read_call(call *current, PyObject *context, PyObject *const *arguments) {
    current->context = ((context_object *)context)->context;
    current->outputs = tkd_outputs_of(NULL, NULL);
    current->wide.count = 0;
    if (!is_a(arguments[0], logits_type) || !is_a(arguments[1], params_type))
        return false;
    current->batch = ((logits_object *)arguments[0])->batch;
    return fill_struct(&current->outputs, outputs_fields, arguments[2], &current->wide);
}

static PyObject *outcome_of_call(const call *current, tkd_status outcome) {
    widen(&current->wide);
    return outcome == TKD_ERR_ROWS || succeeded(outcome) ? PyBool_FromLong(outcome == TKD_OK)
                                                         : NULL;
}

/* Calls `function` without the GIL. `status` is NULL, or has an entry for each row of `params`. */
static PyObject *run(call *current, PyObject *params, tkd_status *status,
                     tkd_status (*function)(const call *, const void *), const void *argument) {
    bool is_borrowed;
    LOCK_STATE();
    is_borrowed = borrow_samplers(&current->loan, (params_object *)params, &current->batch);
    UNLOCK();
    if (!is_borrowed)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tkd_status outcome = function(current, argument);
    PyEval_RestoreThread(thread);
    LOCK_STATE();
    give_back_samplers(&current->loan, status);
    UNLOCK();
    return outcome_of_call(current, outcome);
}

/* ---- Context ---- */

static tkd_status call_sample(const call *current, const void *unused) {
    (void)unused;
    if (current->loan.samplers)
        return tkd_sample_next(current->context, &current->batch, current->loan.samplers,
                               &current->outputs);
    return tkd_sample(current->context, &current->batch, &current->outputs);
}

static tkd_status call_draw(const call *current, const void *unused) {
    (void)unused;
    return tkd_draw_next(current->context, &current->batch, current->loan.samplers,
                         &current->outputs);
}

static tkd_status call_edit(const call *current, const void *unused) {
    (void)unused;
    return tkd_edit_logits(current->context, &current->batch, current->outputs.probs,
                           current->outputs.status);
}

static tkd_status call_score(const call *current, const void *tokens) {
    return tkd_score(current->context, &current->batch, tokens, &current->outputs);
}

typedef struct {
    const int32_t *tokens;
    tkd_ids lengths;
    tkd_sampler **samplers;
} replayed;

static tkd_status call_replay(const call *current, const void *argument) {
    const replayed *given = argument;
    return tkd_replay(current->context, &current->batch, given->samplers, given->lengths,
                      given->tokens, &current->outputs);
}

typedef struct {
    size_t row;
    tkd_fault *fault;
} failed_row;

static tkd_status call_why_no_token(const call *current, const void *argument) {
    const failed_row *asked = argument;
    tkd_why_no_token(current->context, &current->batch, current->loan.samplers, asked->row,
                     asked->fault);
    return TKD_OK;
}

static tkd_status call_verify(const call *current, const void *drafts) {
    if (current->loan.samplers)
        return tkd_verify_next(current->context, &current->batch, current->loan.samplers, drafts);
    return tkd_verify(current->context, &current->batch, drafts);
}

static tkd_status call_beam_step(const call *current, const void *beams) {
    return tkd_beam_step(current->context, &current->batch, beams);
}

static PyObject *run_on_rows(PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                             tkd_status (*function)(const call *, const void *)) {
    call current;
    if (!has_arguments(count, 3) || !read_call(&current, self, arguments))
        return NULL;
    return run(&current, arguments[1], current.outputs.status, function, NULL);
}

static PyObject *sample(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return run_on_rows(self, arguments, count, call_sample);
}

static PyObject *draw(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return run_on_rows(self, arguments, count, call_draw);
}

static PyObject *edit_logits(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return run_on_rows(self, arguments, count, call_edit);
}

static PyObject *score(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    call current;
    array_view tokens;
    if (!has_arguments(count, 4) || !read_call(&current, self, arguments) ||
        !own_array(arguments[3], &tokens))
        return NULL;
    return run(&current, arguments[1], NULL, call_score, tokens.data);
}

/* The samplers are the call's own, so no other thread can reach them, and they need no loan. */
static PyObject *replay(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    call current;
    array_view tokens, lengths;
    if (!has_arguments(count, 6) || !read_call(&current, self, arguments) ||
        !own_array(arguments[3], &tokens) || !own_array(arguments[4], &lengths))
        return NULL;
    size_t outputs = size_of(&lengths, lengths.axes), found = 0;
    replayed given = {(const int32_t *)tokens.data,
                      {(const int32_t *)lengths.data, outputs},
                      PyMem_Calloc(outputs, sizeof(void *))};
    if (!given.samplers)
        return PyErr_NoMemory();
    for (; found < outputs; found++) {
        PyObject *item = PyTuple_GetItem(arguments[5], (Py_ssize_t)found);
        if (!item || !is_a(item, sampler_type))
            break;
        given.samplers[found] = ((sampler_object *)item)->sampler;
    }
    PyObject *result =
        found == outputs ? run(&current, arguments[1], NULL, call_replay, &given) : NULL;
    PyMem_Free(given.samplers);
    return result;
}

static PyObject *why_no_token(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    call current;
    tkd_fault fault = {NULL, NULL};
    if (!has_arguments(count, 4) || !read_call(&current, self, arguments))
        return NULL;
    failed_row asked = {PyLong_AsSize_t(arguments[3]), &fault};
    PyObject *done =
        PyErr_Occurred() ? NULL : run(&current, arguments[1], NULL, call_why_no_token, &asked);
    if (!done)
        return NULL;
    Py_DECREF(done);
    return Py_BuildValue("z", fault.message);
}

static PyObject *verify(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    call current;
    tkd_drafts drafts = tkd_drafts_of(0, NULL, NULL);
    if (!has_arguments(count, 4) || !read_call(&current, self, arguments) ||
        !fill_struct(&drafts, drafts_fields, arguments[3], &current.wide))
        return NULL;
    drafts.outputs = PyDict_Size(arguments[2]) ? &current.outputs : NULL;
    return run(&current, arguments[1], drafts.status, call_verify, &drafts);
}

static PyObject *beam_step(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    call current;
    tkd_beams beams = tkd_beams_of(0, 0, NULL);
    if (!has_arguments(count, 4) || !read_call(&current, self, arguments) ||
        !fill_struct(&beams, beams_fields, arguments[3], &current.wide))
        return NULL;
    return run(&current, arguments[1], NULL, call_beam_step, &beams);
}

static int start_context(PyObject *self, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    tkd_config config = tkd_default_config();
    if (!PyArg_ParseTuple(arguments, "zI", &config.backend, &config.threads))
        return -1;
    return succeeded(tkd_context_create(&config, &((context_object *)self)->context)) ? 0 : -1;
}

static void free_context(PyObject *self) {
    tkd_context_destroy(((context_object *)self)->context);
    free_object(self);
}

static PyMethodDef context_methods[] = {FAST_METHOD("sample", sample),
                                        FAST_METHOD("draw", draw),
                                        FAST_METHOD("edit_logits", edit_logits),
                                        FAST_METHOD("score", score),
                                        FAST_METHOD("replay", replay),
                                        FAST_METHOD("why_no_token", why_no_token),
                                        FAST_METHOD("verify", verify),
                                        FAST_METHOD("beam_step", beam_step),
                                        {NULL, NULL, 0, NULL}};

PyType_Spec context_spec = {"tokendraw._native.Context", sizeof(context_object), 0,
                            Py_TPFLAGS_DEFAULT,
                            (PyType_Slot[]){{Py_tp_init, start_context},
                                            {Py_tp_dealloc, free_context},
                                            {Py_tp_methods, context_methods},
                                            {0, NULL}}};

/* ---- Split ---- */

typedef struct {
    PyObject_HEAD PyObject *context; /* must outlive the split */
    tkd_split *split;
} split_object;

/* Points at the bytes objects of a tuple. NULL, with an exception, for any other object. */
static tkd_message *messages_in(PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    tkd_message *messages = count < 0 ? NULL : PyMem_Calloc((size_t)count, sizeof *messages);
    if (!messages && count >= 0)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; messages && i < count; i++) {
        char *bytes;
        Py_ssize_t length;
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &bytes, &length) < 0) {
            PyMem_Free(messages);
            return NULL;
        }
        messages[i] = (tkd_message){bytes, (size_t)length};
    }
    return messages;
}

/* Sends this rank's message and reads every rank's. False if the exchange raised. */
static bool play_round(tkd_split *split, const tkd_slice *slice, PyObject *exchange,
                       tkd_status *status) {
    tkd_message sent;
    PyThreadState *thread = PyEval_SaveThread();
    tkd_split_write(split, slice, &sent);
    PyEval_RestoreThread(thread);
    PyObject *received = PyObject_CallFunction(exchange, "y#", sent.bytes, (Py_ssize_t)sent.length);
    tkd_message *messages = received ? messages_in(received) : NULL;
    bool has_messages = messages != NULL;
    if (has_messages) {
        size_t count = (size_t)PyTuple_Size(received);
        thread = PyEval_SaveThread();
        tkd_split_read(split, messages, count);
        *status = tkd_split_end_round(split);
        PyEval_RestoreThread(thread);
    }
    PyMem_Free(messages);
    Py_XDECREF(received);
    return has_messages;
}

static PyObject *sample_slices(PyObject *self, PyObject *arguments) {
    const split_object *rank = (const split_object *)self;
    PyObject *given[3], *exchange;
    unsigned first_id, columns;
    unsigned long long tag;
    call current;
    if (!PyArg_ParseTuple(arguments, "OOOIIKO", &given[0], &given[1], &given[2], &first_id,
                          &columns, &tag, &exchange) ||
        !read_call(&current, rank->context, given))
        return NULL;
    tkd_slice slice = tkd_slice_of(current.batch.logits, first_id, columns);
    slice.stride = current.batch.stride;
    slice.row_pointers = current.batch.row_pointers;
    const params_object *params = (const params_object *)given[1];
    current.batch.vocab = params->vocab;
    current.batch.params = sets_in(params->memory);
    current.batch.params_count = set_count(params);
    PyThreadState *thread = PyEval_SaveThread();
    tkd_split_begin(rank->split, &current.batch, &current.outputs, tag);
    PyEval_RestoreThread(thread);
    tkd_status status = TKD_AGAIN;
    while (status == TKD_AGAIN)
        if (!play_round(rank->split, &slice, exchange, &status))
            return NULL;
    return outcome_of_call(&current, status);
}

static int start_split(PyObject *self, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    split_object *rank = (split_object *)self;
    PyObject *context;
    if (!PyArg_ParseTuple(arguments, "O!", context_type, &context))
        return -1;
    rank->context = Py_NewRef(context);
    return succeeded(tkd_split_create(((context_object *)context)->context, &rank->split)) ? 0 : -1;
}

static void free_split(PyObject *self) {
    tkd_split_destroy(((split_object *)self)->split);
    Py_XDECREF(((split_object *)self)->context);
    free_object(self);
}

static PyMethodDef split_methods[] = {{"sample", sample_slices, METH_VARARGS, NULL},
                                      {NULL, NULL, 0, NULL}};

PyType_Spec split_spec = {"tokendraw._native.Split", sizeof(split_object), 0, Py_TPFLAGS_DEFAULT,
                          (PyType_Slot[]){{Py_tp_init, start_split},
                                          {Py_tp_dealloc, free_split},
                                          {Py_tp_methods, split_methods},
                                          {0, NULL}}};

/* ---- For libtokendraw-cuda ---- */

PyObject *structs_of(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    tkd_batch batch = tkd_batch_of(NULL, 0, 0, NULL);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    wide_arrays none = {.count = 0};
    if (!has_arguments(count, 2) || !fill_struct(&batch, batch_fields, arguments[0], &none) ||
        !fill_struct(&outputs, outputs_fields, arguments[1], &none))
        return NULL;
    return Py_BuildValue("y#y#", &batch, (Py_ssize_t)sizeof batch, &outputs,
                         (Py_ssize_t)sizeof outputs);
}
