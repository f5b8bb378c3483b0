/* An array's memory, through the stable ABI of Python 3.10, which lacks the buffer protocol. */
#ifndef ARRAYS_H
#define ARRAYS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

typedef struct {
    void *start;
    Py_ssize_t bytes;
} memory;

/* For a bytearray, bytes, or a contiguous NumPy array. The caller keeps it alive. */
static inline bool memory_of(PyObject *object, memory *found) {
    if (!PyByteArray_Check(object))
        return PyArg_Parse(object, "y#", &found->start, &found->bytes);
    *found = (memory){PyByteArray_AsString(object), PyByteArray_Size(object)};
    return true;
}

/* The same, or an integer, or 0 for None. */
static inline bool address_of(PyObject *object, uint64_t *address) {
    if (PyLong_Check(object)) {
        *address = PyLong_AsUnsignedLongLong(object);
        return !PyErr_Occurred();
    }
    memory found = {NULL, 0};
    if (object != Py_None && !memory_of(object, &found))
        return false;
    *address = (uintptr_t)found.start;
    return true;
}

#endif
