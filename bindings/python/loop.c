#include "loop.h"

#include "histories.h"

typedef struct {
    int32_t *tokens;
    float *mirostat_mu, *adaptive_mean;
} drawn;

static tkd_status advance_rows(PyObject *params, PyObject *histories, drawn from) {
    tkd_params *rows = (tkd_params *)PyByteArray_AsString(params);
    for (Py_ssize_t row = 0, count = PyTuple_Size(histories); row < count; row++) {
        if (from.tokens[row] < 0)
            continue;
        tkd_history *history = history_to_change(PyTuple_GetItem(histories, row));
        tkd_status status = tkd_history_append(history, &from.tokens[row], 1);
        if (status != TKD_OK)
            return status;
        rows[row].step++;
        rows[row].mirostat_mu = from.mirostat_mu[row];
        rows[row].adaptive_mean = from.adaptive_mean[row];
    }
    return TKD_OK;
}

PyObject *advance(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *params, *histories;
    drawn from;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(arguments, "YO!y#y#y#", &params, &PyTuple_Type, &histories, &from.tokens,
                          &bytes, &from.mirostat_mu, &bytes, &from.adaptive_mean, &bytes))
        return NULL;
    tkd_status status = advance_rows(params, histories, from);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(status);
}

/* The call works on a copy of the parameters, which no other thread can change. */
static tkd_status sample_rows(tkd_context *context, const tkd_batch *batch, PyObject *histories,
                              drawn into) {
    tkd_outputs outputs = tkd_outputs_of(into.tokens, NULL);
    outputs.mirostat_mu = into.mirostat_mu;
    outputs.adaptive_mean = into.adaptive_mean;
    loan borrowed;
    tkd_status status = TKD_ERR_MEMORY;
    if (borrow_histories(&borrowed, histories, (tkd_params *)batch->params, false)) {
        PyThreadState *thread = PyEval_SaveThread();
        status = tkd_sample(context, batch, &outputs);
        PyEval_RestoreThread(thread);
    }
    give_back_histories(&borrowed);
    return status;
}

PyObject *step(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    uint64_t address;
    memory tokens;
    if (count != 4 || PyTuple_Size(arguments[3]) != 6)
        return PyErr_Format(PyExc_TypeError, "step takes a context, logits, tokens and a layout");
    if (!address_of(arguments[1], &address) || !memory_of(arguments[2], &tokens))
        return NULL;
    PyObject *layout = arguments[3];
    PyObject *params = PyTuple_GetItem(layout, 0), *histories = PyTuple_GetItem(layout, 1);
    size_t rows = (size_t)PyTuple_Size(histories);
    tkd_params *copy = PyMem_Malloc(rows * (sizeof *copy + sizeof(int32_t) + 2 * sizeof(float)));
    if (!copy)
        return PyErr_NoMemory();
    memcpy(copy, PyByteArray_AsString(params), rows * sizeof *copy);
    float *states = (float *)(copy + rows);
    drawn own = {(int32_t *)(states + 2 * rows), states, states + rows};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    tkd_batch batch = tkd_batch_of((const void *)(uintptr_t)address, rows,
                                   PyLong_AsSize_t(PyTuple_GetItem(layout, 3)), copy);
    batch.dtype = (uint32_t)PyLong_AsSize_t(PyTuple_GetItem(layout, 2));
    batch.stride = PyLong_AsSize_t(PyTuple_GetItem(layout, 4));
    batch.params_count = rows;

    tkd_context *context = PyCapsule_GetPointer(arguments[0], "tkd_context");
    bool is_good = sample_rows(context, &batch, histories, own) == TKD_OK;
    tkd_status status = is_good ? advance_rows(params, histories, own) : TKD_OK;
    for (size_t row = 0; is_good && row < rows; row++)
        ((int64_t *)tokens.start)[row] = own.tokens[row];
    PyMem_Free(copy);
    if (status != TKD_OK && !PyErr_Occurred())
        PyErr_SetString(PyExc_MemoryError, "a row's history cannot grow");
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_good);
}
