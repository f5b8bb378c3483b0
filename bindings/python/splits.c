#include "splits.h"

#define CAPSULE "tkd_split"

static void free_split(PyObject *capsule) {
    tkd_split_destroy(PyCapsule_GetPointer(capsule, CAPSULE));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

PyObject *new_split(PyObject *module, PyObject *context) {
    (void)module;
    tkd_context *inner = PyCapsule_GetPointer(context, "tkd_context");
    if (!inner)
        return NULL;
    tkd_split *split;
    tkd_status status = tkd_split_create(inner, &split);
    if (status != TKD_OK)
        return PyLong_FromLong(status);
    PyObject *capsule = PyCapsule_New(split, CAPSULE, free_split);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(context)); /* which must outlive it */
    else
        tkd_split_destroy(split);
    return capsule;
}

/* NULL, with an exception, unless it is a tuple of bytes. */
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

/* False if the exchange raised. */
static bool play_round(tkd_split *split, const tkd_slice *slice, PyObject *exchange,
                       tkd_status *status) {
    tkd_message own;
    PyThreadState *thread = PyEval_SaveThread();
    tkd_split_write(split, slice, &own);
    PyEval_RestoreThread(thread);
    PyObject *received = PyObject_CallFunction(exchange, "y#", own.bytes, (Py_ssize_t)own.length);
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

PyObject *sample_slices(PyObject *rank, const tkd_batch *batch, const tkd_outputs *outputs) {
    PyObject *capsule, *exchange;
    unsigned first_id, count;
    unsigned long long tag;
    if (!PyArg_ParseTuple(rank, "OIIKO", &capsule, &first_id, &count, &tag, &exchange))
        return NULL;
    tkd_split *split = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!split)
        return NULL;
    tkd_slice slice = tkd_slice_of(batch->logits, first_id, count);
    slice.stride = batch->stride;
    PyThreadState *thread = PyEval_SaveThread();
    tkd_split_begin(split, batch, outputs, tag);
    PyEval_RestoreThread(thread);
    tkd_status status = TKD_AGAIN;
    while (status == TKD_AGAIN)
        if (!play_round(split, &slice, exchange, &status))
            return NULL;
    return PyLong_FromLong(status);
}
