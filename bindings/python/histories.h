/* The tkd_history behind a Python History. Each function here needs the GIL. */
#ifndef HISTORIES_H
#define HISTORIES_H

#include "arrays.h"
#include "tokendraw.h"

PyObject *new_history(PyObject *module, PyObject *arguments);
PyObject *change_history(PyObject *module, PyObject *arguments);
PyObject *history_tokens(PyObject *module, PyObject *capsule);
PyObject *output_length(PyObject *module, PyObject *capsule);

/* One that no call is reading. NULL, with an exception, on failure. */
tkd_history *history_to_change(PyObject *capsule);

/* The histories that one call reads. They stay as they are until it gives them back. */
typedef struct {
    struct version **versions;
    size_t count;
} loan;

/* `capsules` is a tuple with a history or None for each of `params`. Give back even on failure.
 * Without `always_counts`, a row that has no penalty is spared its counts. */
bool borrow_histories(loan *borrowed, PyObject *capsules, tkd_params *params, bool always_counts);
void give_back_histories(const loan *borrowed);

#endif
