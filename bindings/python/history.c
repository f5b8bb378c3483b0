/* History: a tkd_history. A call reads a copy, so the kernel runs without a lock on it. */
#include "native.h"

static tkd_history *history_of(PyObject *self) { return ((history_object *)self)->history; }

static int start_history(PyObject *self, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *source;
    unsigned rules;
    array_view prompt;
    tkd_history **made = &((history_object *)self)->history;
    if (!PyArg_ParseTuple(arguments, "OI", &source, &rules))
        return -1;
    if (Py_TYPE(source) == history_type)
        return succeeded(tkd_history_copy(history_of(source), made)) ? 0 : -1;
    if (!own_array(source, &prompt))
        return -1;
    tkd_status status = tkd_history_create_with_rules((const int32_t *)prompt.data,
                                                      size_of(&prompt, prompt.axes), rules, made);
    return succeeded(status) ? 0 : -1;
}

static PyObject *append(PyObject *self, PyObject *tokens) {
    array_view ids;
    if (!own_array(tokens, &ids))
        return NULL;
    return outcome_of(
        tkd_history_append(history_of(self), (const int32_t *)ids.data, size_of(&ids, ids.axes)));
}

static PyObject *roll_back(PyObject *self, PyObject *given) {
    size_t count = PyLong_AsSize_t(given);
    return PyErr_Occurred() ? NULL : outcome_of(tkd_history_rollback(history_of(self), count));
}

static PyObject *bytes_of(tkd_ids list) {
    return PyBytes_FromStringAndSize((const char *)list.ids,
                                     (Py_ssize_t)(list.count * sizeof *list.ids));
}

PyObject *tokens_of(tkd_ids prompt, tkd_ids output) {
    PyObject *first = bytes_of(prompt), *second = bytes_of(output);
    return Py_BuildValue("NN", first, second);
}

static PyObject *tokens(PyObject *self, PyObject *unused) {
    (void)unused;
    tkd_ids prompt, output;
    return succeeded(tkd_history_tokens(history_of(self), &prompt, &output))
               ? tokens_of(prompt, output)
               : NULL;
}

static void free_history(PyObject *self) {
    tkd_history_destroy(history_of(self));
    free_object(self);
}

LOCKED_INIT(start_history)
LOCKED_METHOD(append)
LOCKED_METHOD(roll_back)
LOCKED_METHOD(tokens)

static PyMethodDef history_methods[] = {{"append", locked_append, METH_O, NULL},
                                        {"rollback", locked_roll_back, METH_O, NULL},
                                        {"tokens", locked_tokens, METH_NOARGS, NULL},
                                        {NULL, NULL, 0, NULL}};

PyType_Spec history_spec = {"tokendraw._native.History", sizeof(history_object), 0,
                            Py_TPFLAGS_DEFAULT,
                            (PyType_Slot[]){{Py_tp_init, locked_start_history},
                                            {Py_tp_dealloc, free_history},
                                            {Py_tp_methods, history_methods},
                                            {0, NULL}}};
