/* Logits: the address, dtype and layout of a batch's rows. */
#include "native.h"

static bool can_read(const array_view *view) {
    int last = view->axes - 1;
    return last >= 0 && view->shape[last] >= 1 && view->shape[last] <= TKD_MAX_VOCAB &&
           size_of(view, last) <= TKD_MAX_ROWS &&
           (uintptr_t)view->data % (size_t)view->itemsize == 0 &&
           (view->strides[last] == view->itemsize || view->shape[last] == 1 ||
            !size_of(view, last));
}

/* The bytes from each row to the next, or 0 if the rows overlap, run backwards or lie unevenly. */
static Py_ssize_t spacing_of(const array_view *view) {
    Py_ssize_t row_bytes = view->shape[view->axes - 1] * view->itemsize, spacing = row_bytes,
               rows = 1;
    for (int axis = view->axes - 2; axis >= 0; rows *= view->shape[axis--])
        if (view->shape[axis] > 1 && rows == 1)
            spacing = view->strides[axis];
        else if (view->shape[axis] > 1 && view->strides[axis] != spacing * rows)
            return 0;
    return spacing >= row_bytes ? spacing : 0;
}

static PyObject *batch_shape(const array_view *view, int axes) {
    PyObject *shape = PyTuple_New(axes);
    for (int axis = 0; shape && axis < axes; axis++) {
        PyObject *size = PyLong_FromSsize_t(view->shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static bool lay_out_rows(tkd_batch *batch, const array_view *view) {
    Py_ssize_t spacing = spacing_of(view);
    batch->stride = spacing ? (size_t)(spacing / view->itemsize) : batch->vocab;
    if (spacing || !batch->rows)
        return true;
    const void **pointers = PyMem_Malloc(batch->rows * sizeof *pointers);
    for (size_t row = 0; pointers && row < batch->rows; row++)
        pointers[row] = entry_of(view, view->axes - 1, row);
    batch->row_pointers = pointers;
    return pointers || PyErr_NoMemory();
}

static PyObject *new_logits(PyObject *owner, const array_view *view, uint32_t dtype) {
    if (!can_read(view))
        Py_RETURN_NONE;
    logits_object *made = (logits_object *)PyType_GenericAlloc(logits_type, 0);
    if (!made)
        return NULL;
    int last = view->axes - 1;
    made->owner = Py_NewRef(owner);
    made->width = (size_t)view->shape[last];
    made->batch = tkd_batch_of(view->data, size_of(view, last), made->width, NULL);
    made->batch.dtype = dtype;
    made->shape = batch_shape(view, last);
    if (!made->shape || !lay_out_rows(&made->batch, view))
        Py_CLEAR(made);
    return (PyObject *)made;
}

PyObject *logits_of_array(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    array_view view;
    if (!has_arguments(count, 2))
        return NULL;
    bool is_bf16 = arguments[1] == Py_True;
    if (!view_of(arguments[0], &view) || (view.kind != 'f' && !is_bf16) ||
        (view.itemsize != 2 && view.itemsize != 4))
        Py_RETURN_NONE;
    return new_logits(arguments[0], &view,
                      is_bf16              ? TKD_BF16
                      : view.itemsize == 2 ? TKD_F16
                                           : TKD_F32);
}

PyObject *logits_at(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    array_view view;
    if (!has_arguments(count, 5))
        return NULL;
    view.data = PyLong_AsVoidPtr(arguments[1]);
    uint32_t dtype = (uint32_t)PyLong_AsUnsignedLong(arguments[2]);
    view.itemsize = dtype == TKD_F32 ? 4 : 2;
    view.axes = read_sizes(arguments[3], view.shape);
    if (view.axes < 0 || read_sizes(arguments[4], view.strides) != view.axes)
        return NULL;
    for (int axis = 0; axis < view.axes; axis++)
        view.strides[axis] *= view.itemsize;
    return new_logits(arguments[0], &view, dtype);
}

static PyObject *choose(PyObject *self, PyObject *indices) {
    logits_object *logits = (logits_object *)self;
    array_view view;
    PyObject *shape = own_array(indices, &view) ? batch_shape(&view, view.axes) : NULL;
    if (!shape)
        return NULL;
    Py_DECREF(logits->shape);
    Py_XDECREF(logits->indices);
    logits->shape = shape;
    logits->indices = Py_NewRef(indices);
    logits->batch.row_indices = (const int32_t *)view.data;
    logits->batch.row_index_count = size_of(&view, view.axes);
    Py_RETURN_NONE;
}

static void free_logits(PyObject *self) {
    logits_object *logits = (logits_object *)self;
    Py_XDECREF(logits->owner);
    Py_XDECREF(logits->indices);
    Py_XDECREF(logits->shape);
    PyMem_Free((void *)logits->batch.row_pointers);
    free_object(self);
}

static PyMethodDef logits_methods[] = {{"choose", choose, METH_O, NULL}, {NULL, NULL, 0, NULL}};

static PyMemberDef logits_members[] = {
    {"shape", T_OBJECT, offsetof(logits_object, shape), READONLY, NULL},
    {"indices", T_OBJECT, offsetof(logits_object, indices), READONLY, NULL},
    {"address", T_PYSSIZET, offsetof(logits_object, batch.logits), READONLY, NULL},
    {"rows", T_PYSSIZET, offsetof(logits_object, batch.rows), READONLY, NULL},
    {"width", T_PYSSIZET, offsetof(logits_object, width), READONLY, NULL},
    {"vocab", T_PYSSIZET, offsetof(logits_object, batch.vocab), 0, NULL},
    {"grammars", T_PYSSIZET, offsetof(logits_object, batch.grammars), 0, NULL},
    {NULL, 0, 0, 0, NULL}};

PyType_Spec logits_spec = {"tokendraw._native.Logits", sizeof(logits_object), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           (PyType_Slot[]){{Py_tp_dealloc, free_logits},
                                           {Py_tp_methods, logits_methods},
                                           {Py_tp_members, logits_members},
                                           {0, NULL}}};
