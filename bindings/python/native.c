/* tokendraw._native: the C calls, with the GIL released. It trusts the package to size the arrays.
 * A struct arrives as a dict from field names to integers, arrays or None. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "layouts.h"

#include <stdbool.h>

static bool address_of(PyObject *object, uint64_t *address) {
    if (PyLong_Check(object)) {
        *address = PyLong_AsUnsignedLongLong(object);
        return !PyErr_Occurred();
    }
    Py_buffer view = {0};
    if (object != Py_None && PyObject_GetBuffer(object, &view, PyBUF_STRIDES) < 0)
        return false;
    *address = (uintptr_t)view.buf;
    PyBuffer_Release(&view); /* the caller keeps the array alive */
    return true;
}

static bool fill(void *target, const field *fields, PyObject *values) {
    PyObject *key, *object;
    for (Py_ssize_t at = 0; PyDict_Next(values, &at, &key, &object);) {
        const char *name = PyUnicode_AsUTF8(key);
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

static PyObject *run(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    PyObject *capsule, *batch_values, *values;
    if (!PyArg_ParseTuple(arguments, "sOO!O!", &name, &capsule, &PyDict_Type, &batch_values,
                          &PyDict_Type, &values))
        return NULL;
    tkd_context *context = PyCapsule_GetPointer(capsule, "tkd_context");
    tkd_batch batch = tkd_batch_of(NULL, 0, 0, NULL);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    tkd_drafts drafts = tkd_drafts_of(0, NULL, NULL);
    tkd_beams beams = tkd_beams_of(0, 0, NULL);
    bool verifies = strcmp(name, "verify") == 0, steps = strcmp(name, "beam_step") == 0;
    if (!context || !fill(&batch, batch_fields, batch_values) ||
        !(verifies ? fill(&drafts, drafts_fields, values)
          : steps  ? fill(&beams, beams_fields, values)
                   : fill(&outputs, outputs_fields, values)))
        return NULL;

    tkd_status status;
    PyThreadState *thread = PyEval_SaveThread();
    if (verifies)
        status = tkd_verify(context, &batch, &drafts);
    else if (steps)
        status = tkd_beam_step(context, &batch, &beams);
    else if (strcmp(name, "edit_logits") == 0)
        status = tkd_edit_logits(context, &batch, outputs.probs, outputs.status);
    else
        status = tkd_sample(context, &batch, &outputs);
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(status);
}

static PyObject *address(PyObject *module, PyObject *array) {
    (void)module;
    uint64_t value;
    return address_of(array, &value) ? PyLong_FromUnsignedLongLong(value) : NULL;
}

/* ---- Contexts and histories. A constructor returns a capsule, or a status on failure. ---- */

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

static void free_history(PyObject *capsule) {
    tkd_history_destroy(PyCapsule_GetPointer(capsule, "tkd_history"));
}

/* From a prompt's ids and the rules, or as a copy of another history. */
static PyObject *new_history(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *source;
    unsigned rules = 0;
    if (!PyArg_ParseTuple(arguments, "O|I", &source, &rules))
        return NULL;
    tkd_history *history;
    tkd_status status;
    if (PyCapsule_IsValid(source, "tkd_history")) {
        status = tkd_history_copy(PyCapsule_GetPointer(source, "tkd_history"), &history);
    } else {
        Py_buffer prompt;
        if (PyObject_GetBuffer(source, &prompt, PyBUF_SIMPLE) < 0)
            return NULL;
        status = tkd_history_create_with_rules(prompt.buf, (size_t)prompt.len / sizeof(int32_t),
                                               rules, &history);
        PyBuffer_Release(&prompt);
    }
    return status ? PyLong_FromLong(status) : PyCapsule_New(history, "tkd_history", free_history);
}

static PyObject *change_history(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    PyObject *capsule;
    Py_buffer data;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "sOy*n", &name, &capsule, &data, &count))
        return NULL;
    tkd_history *history = PyCapsule_GetPointer(capsule, "tkd_history");
    tkd_status status;
    if (strcmp(name, "append") == 0)
        status = tkd_history_append(history, data.buf, (size_t)count);
    else if (strcmp(name, "rollback") == 0)
        status = tkd_history_rollback(history, (size_t)count);
    else
        status = tkd_history_attach(history, (tkd_params *)data.buf + count);
    PyBuffer_Release(&data);
    return history ? PyLong_FromLong(status) : NULL;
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

static bool add_constants(PyObject *module) {
    PyObject *layout = PyDict_New(), *rules = PyDict_New();
    for (const field *each = params_fields; each->name; each++)
        layout =
            with_entry(layout, each->name,
                       Py_BuildValue("Nn", PyUnicode_FromFormat("%c%zu", each->kind, each->size),
                                     (Py_ssize_t)each->offset));
    for (const constant *each = rule_constants; each->name; each++)
        rules = with_entry(rules, each->name, PyLong_FromUnsignedLong(each->value));
    tkd_params defaults = tkd_default_params();
    return add(module, "PARAMS_LAYOUT", layout) && add(module, "RULES", rules) &&
           add(module, "DEFAULT_PARAMS",
               PyBytes_FromStringAndSize((const char *)&defaults, sizeof defaults)) &&
           add(module, "VERSION", PyUnicode_FromString(tkd_version())) &&
           add(module, "ERR_ROWS", PyLong_FromLong(TKD_ERR_ROWS)) &&
           add(module, "ERR_MEMORY", PyLong_FromLong(TKD_ERR_MEMORY)) &&
           add(module, "MAX_VOCAB", PyLong_FromLong(TKD_MAX_VOCAB)) &&
           add(module, "MAX_ROWS", PyLong_FromLong(TKD_MAX_ROWS)) &&
           add(module, "MAX_DRAWS", PyLong_FromLong(TKD_MAX_DRAWS)) &&
           add(module, "MAX_BEAMS", PyLong_FromLong(TKD_MAX_BEAMS)) &&
           add(module, "MAX_THREADS", PyLong_FromLong(TKD_MAX_THREADS));
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {{"run", run, METH_VARARGS, NULL},
                                    {"address", address, METH_O, NULL},
                                    {"new_context", new_context, METH_VARARGS, NULL},
                                    {"new_history", new_history, METH_VARARGS, NULL},
                                    {"change_history", change_history, METH_VARARGS, NULL},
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
