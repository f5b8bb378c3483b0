/* tokendraw._native: the C calls, with the GIL released. It trusts the package to size the arrays.
 * A struct arrives as a dict from field names to integers, arrays or None. */
#include "histories.h"
#include "layouts.h"
#include "loop.h"
#include "splits.h"

static bool fill(void *target, const field *fields, PyObject *values) {
    PyObject *key, *object;
    for (Py_ssize_t at = 0; PyDict_Next(values, &at, &key, &object);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        const field *found = fields;
        while (name && found->name && strcmp(found->name, name) != 0)
            found++;
        uint64_t wide;
        if (!name || !address_of(object, &wide))
            return false;
        if (!found->name || (found->size == 4 && wide > UINT32_MAX)) {
            PyErr_Format(PyExc_ValueError, "%s is out of range", name);
            return false;
        }
        uint32_t narrow = (uint32_t)wide;
        memcpy((char *)target + found->offset, found->size == 4 ? (void *)&narrow : &wide,
               found->size);
    }
    return true;
}

/* `decoding` is a tkd_drafts, a tkd_beams or the tokens to score, for the calls that take one.
 * `rank` is for a call over slices. */
static PyObject *run(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    PyObject *capsule, *batch_values, *output_values, *decoding = NULL, *histories = NULL;
    PyObject *rank = NULL;
    if (!PyArg_ParseTuple(arguments, "sOO!O!|O!O!O!", &name, &capsule, &PyDict_Type, &batch_values,
                          &PyDict_Type, &output_values, &PyDict_Type, &decoding, &PyTuple_Type,
                          &histories, &PyTuple_Type, &rank))
        return NULL;
    tkd_context *context = PyCapsule_GetPointer(capsule, "tkd_context");
    tkd_batch batch = tkd_batch_of(NULL, 0, 0, NULL);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    tkd_drafts drafts = tkd_drafts_of(0, NULL, NULL);
    tkd_beams beams = tkd_beams_of(0, 0, NULL);
    drafts.outputs = PyDict_Size(output_values) ? &outputs : NULL;
    uint64_t scored = 0;
    bool scores = strcmp(name, "score") == 0;
    if (scores && !address_of(PyDict_GetItemString(decoding, "tokens"), &scored))
        return NULL;
    bool verifies = strcmp(name, "verify") == 0;
    if (!context || !fill(&batch, batch_fields, batch_values) ||
        !fill(&outputs, outputs_fields, output_values))
        return NULL;
    if (decoding && !scores &&
        !(verifies ? fill(&drafts, drafts_fields, decoding) : fill(&beams, beams_fields, decoding)))
        return NULL;
    loan borrowed = {NULL, 0};
    if (histories && !borrow_histories(&borrowed, histories, (tkd_params *)batch.params, true)) {
        give_back_histories(&borrowed);
        return NULL;
    }
    if (rank) {
        PyObject *outcome = sample_slices(rank, &batch, &outputs);
        give_back_histories(&borrowed);
        return outcome;
    }

    tkd_status status;
    PyThreadState *thread = PyEval_SaveThread();
    if (verifies)
        status = tkd_verify(context, &batch, &drafts);
    else if (scores) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        status = tkd_score(context, &batch, (const int32_t *)(uintptr_t)scored, &outputs);
    else if (strcmp(name, "beam_step") == 0)
        status = tkd_beam_step(context, &batch, &beams);
    else if (strcmp(name, "edit_logits") == 0)
        status = tkd_edit_logits(context, &batch, outputs.probs, outputs.status);
    else
        status = tkd_sample(context, &batch, &outputs);
    PyEval_RestoreThread(thread);
    give_back_histories(&borrowed);
    return PyLong_FromLong(status);
}

/* The bytes of a tkd_batch and of a tkd_outputs, for a call into libtokendraw-cuda. */
static PyObject *structs_of(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *batch_values, *output_values;
    tkd_batch batch = tkd_batch_of(NULL, 0, 0, NULL);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyDict_Type, &batch_values, &PyDict_Type,
                          &output_values) ||
        !fill(&batch, batch_fields, batch_values) || !fill(&outputs, outputs_fields, output_values))
        return NULL;
    return Py_BuildValue("y#y#", &batch, (Py_ssize_t)sizeof batch, &outputs,
                         (Py_ssize_t)sizeof outputs);
}

static PyObject *address(PyObject *module, PyObject *array) {
    (void)module;
    uint64_t value;
    return address_of(array, &value) ? PyLong_FromUnsignedLongLong(value) : NULL;
}

/* ---- Contexts. The constructor returns a capsule, or a status on failure. ---- */

static void free_context(PyObject *capsule) {
    tkd_context_destroy(PyCapsule_GetPointer(capsule, "tkd_context"));
}

static PyObject *new_context(PyObject *module, PyObject *arguments) {
    (void)module;
    tkd_config config = tkd_default_config();
    if (!PyArg_ParseTuple(arguments, "zI", &config.backend, &config.threads))
        return NULL;
    tkd_context *context;
    tkd_status status = tkd_context_create(&config, &context);
    return status ? PyLong_FromLong(status) : PyCapsule_New(context, "tkd_context", free_context);
}

/* ---- Names and constants ---- */

static PyObject *backend_name(PyObject *module, PyObject *index) {
    (void)module;
    size_t number = PyLong_AsSize_t(index);
    return PyErr_Occurred() ? NULL : Py_BuildValue("z", tkd_backend_name(number));
}

static PyObject *status_message(PyObject *module, PyObject *arguments) {
    (void)module;
    int status;
    return PyArg_ParseTuple(arguments, "i", &status)
               ? PyUnicode_FromString(tkd_status_message(status))
               : NULL;
}

static PyObject *preset_rules(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    uint32_t rules = 0;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    tkd_status status = tkd_preset_rules(name, &rules);
    return Py_BuildValue("iI", status, rules);
}

/* Both take over the reference to `value`, which may be NULL. */
static bool add(PyObject *module, const char *name, PyObject *value) {
    bool added = PyModule_AddObjectRef(module, name, value) == 0;
    Py_XDECREF(value);
    return added;
}

static PyObject *with_entry(PyObject *dict, const char *name, PyObject *value) {
    if (dict && (!value || PyDict_SetItemString(dict, name, value) < 0))
        Py_CLEAR(dict);
    Py_XDECREF(value);
    return dict;
}

static PyObject *dict_of(const constant *constants) {
    PyObject *dict = PyDict_New();
    for (const constant *each = constants; each->name; each++)
        dict = with_entry(dict, each->name, PyLong_FromUnsignedLong(each->value));
    return dict;
}

/* From a field's name to its NumPy type and its offset. */
static PyObject *params_layout(void) {
    static const char *const types[] = {
        [TKD_OPTION_FLOAT] = "f4", [TKD_OPTION_DOUBLE] = "f8", [TKD_OPTION_INT32] = "i4"};
    PyObject *layout = PyDict_New();
    for (const field *each = params_fields; each->name; each++)
        layout = with_entry(
            layout, each->name,
            Py_BuildValue("Nn",
                          PyUnicode_FromFormat("%c%zu", each->size > 8 ? 'S' : 'u', each->size),
                          (Py_ssize_t)each->offset));
    const tkd_option *option;
    for (size_t i = 0; (option = tkd_option_at(i)); i++)
        layout = with_entry(layout, option->name,
                            Py_BuildValue("sn", types[option->type], (Py_ssize_t)option->offset));
    return layout;
}

static PyObject *option_statuses(void) {
    PyObject *statuses = PyDict_New();
    const tkd_option *option;
    for (size_t i = 0; (option = tkd_option_at(i)); i++)
        statuses = with_entry(statuses, option->name, PyLong_FromLong(option->status));
    return statuses;
}

static PyObject *option_helps(void) {
    PyObject *helps = PyDict_New();
    const tkd_option *option;
    for (size_t i = 0; (option = tkd_option_at(i)); i++)
        helps = with_entry(helps, option->name, PyUnicode_FromString(option->help));
    return helps;
}

static PyObject *step_numbers(void) {
    PyObject *numbers = PyDict_New();
    for (uint32_t step = 1; step <= TKD_MAX_ORDER; step++)
        if (tkd_step_name(step))
            numbers = with_entry(numbers, tkd_step_name(step), PyLong_FromLong(step));
    return numbers;
}

static bool add_constants(PyObject *module) {
    tkd_params defaults = tkd_default_params();
    return add(module, "PARAMS_LAYOUT", params_layout()) &&
           add(module, "OPTION_STATUSES", option_statuses()) &&
           add(module, "OPTION_HELPS", option_helps()) &&
           add(module, "MATH", PyUnicode_FromString(tkd_math_name())) &&
           add(module, "STEPS", step_numbers()) && add(module, "RULES", dict_of(rule_constants)) &&
           add(module, "STATUSES", dict_of(status_constants)) &&
           add(module, "DEFAULT_PARAMS",
               PyBytes_FromStringAndSize((const char *)&defaults, sizeof defaults)) &&
           add(module, "VERSION", PyUnicode_FromString(tkd_version())) &&
           add(module, "ERR_ROWS", PyLong_FromLong(TKD_ERR_ROWS)) &&
           add(module, "ERR_MEMORY", PyLong_FromLong(TKD_ERR_MEMORY)) &&
           add(module, "MAX_VOCAB", PyLong_FromLong(TKD_MAX_VOCAB)) &&
           add(module, "MAX_ROWS", PyLong_FromLong(TKD_MAX_ROWS)) &&
           add(module, "MAX_LIST", PyLong_FromLong(TKD_MAX_LIST)) &&
           add(module, "MAX_BREAKERS", PyLong_FromLong(TKD_MAX_BREAKERS)) &&
           add(module, "MAX_DRAFT", PyLong_FromLong(TKD_MAX_DRAFT)) &&
           add(module, "MAX_DRAWS", PyLong_FromLong(TKD_MAX_DRAWS)) &&
           add(module, "MAX_BEAMS", PyLong_FromLong(TKD_MAX_BEAMS)) &&
           add(module, "MAX_THREADS", PyLong_FromLong(TKD_MAX_THREADS));
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {
        {"run", run, METH_VARARGS, NULL},
        {"structs_of", structs_of, METH_VARARGS, NULL},
        {"address", address, METH_O, NULL},
        {"new_context", new_context, METH_VARARGS, NULL},
        {"step", (PyCFunction)(void (*)(void))step, METH_FASTCALL, NULL},
        {"advance", advance, METH_VARARGS, NULL},
        {"new_split", new_split, METH_O, NULL},
        {"new_history", new_history, METH_VARARGS, NULL},
        {"change_history", change_history, METH_VARARGS, NULL},
        {"history_tokens", history_tokens, METH_O, NULL},
        {"output_length", output_length, METH_O, NULL},
        {"backend_name", backend_name, METH_O, NULL},
        {"status_message", status_message, METH_VARARGS, NULL},
        {"preset_rules", preset_rules, METH_VARARGS, NULL},
        {NULL, NULL, 0, NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tokendraw._native",
                                     .m_size = -1, .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && !add_constants(module))
        Py_CLEAR(module);
    return module;
}
