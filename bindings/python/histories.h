/* The tkd_history behind a Python History. Each function here needs the GIL. */
#ifndef HISTORIES_H
#define HISTORIES_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "tokendraw.h"

#include <stdbool.h>

PyObject *new_history(PyObject *module, PyObject *arguments);
PyObject *change_history(PyObject *module, PyObject *arguments);
PyObject *history_tokens(PyObject *module, PyObject *capsule);

/* The histories that one call reads. They stay as they are until it gives them back. */
typedef struct {
    struct version **versions;
    size_t count;
} loan;

/* `capsules` is a tuple with a history or None for each of `params`. Give back even on failure. */
bool borrow_histories(loan *borrowed, PyObject *capsules, tkd_params *params);
void give_back_histories(const loan *borrowed);

#endif
