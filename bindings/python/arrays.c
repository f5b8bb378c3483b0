/* Reads NumPy's arrays through __array_struct__: the stable ABI of 3.10 has no buffer protocol. */
#include "native.h"

typedef struct {
    int two, axes;
    char kind;
    int itemsize, flags;
    Py_ssize_t *shape, *strides;
    void *data;
} array_interface;

enum { IS_ALIGNED = 0x100, IS_NOT_SWAPPED = 0x200 };

bool view_of(PyObject *object, array_view *view) {
    if (Py_TYPE(object) != array_type)
        return false;
    PyObject *capsule = PyObject_GetAttr(object, array_struct_name);
    const array_interface *array = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    bool is_plain = array && array->axes <= MOST_AXES && array->flags & IS_ALIGNED &&
                    array->flags & IS_NOT_SWAPPED;
    if (is_plain) {
        view->data = array->data;
        view->kind = array->kind;
        view->itemsize = array->itemsize;
        view->axes = array->axes;
        for (int axis = 0; axis < array->axes; axis++) {
            view->shape[axis] = array->shape[axis];
            view->strides[axis] = array->strides[axis];
        }
    }
    if (!array)
        PyErr_Clear();
    Py_XDECREF(capsule);
    return is_plain;
}

bool own_array(PyObject *object, array_view *view) {
    if (view_of(object, view))
        return true;
    PyErr_SetString(PyExc_TypeError, "tokendraw._native needs a plain ndarray");
    return false;
}

size_t size_of(const array_view *view, int axes) {
    size_t size = 1;
    for (int axis = 0; axis < axes; axis++)
        size *= (size_t)view->shape[axis];
    return size;
}

char *entry_of(const array_view *view, int axes, size_t index) {
    Py_ssize_t offset = 0, left = (Py_ssize_t)index;
    for (int axis = axes - 1; axis > 0; left /= view->shape[axis--])
        offset += left % view->shape[axis] * view->strides[axis];
    return view->data + offset + (axes ? left * view->strides[0] : 0);
}

int read_sizes(PyObject *tuple, Py_ssize_t sizes[MOST_AXES]) {
    Py_ssize_t axes = PyTuple_Size(tuple);
    if (axes > MOST_AXES)
        PyErr_SetString(PyExc_ValueError, "there are too many axes");
    for (Py_ssize_t axis = 0; axis < axes && axis < MOST_AXES; axis++)
        sizes[axis] = PyLong_AsSsize_t(PyTuple_GetItem(tuple, axis));
    return PyErr_Occurred() ? -1 : (int)axes;
}
