/* A call reads a history without the GIL. A lock could be left held by Ctrl-C or by a fork, so
 * there is none: a change to a history that a call is reading goes to a copy. */
#include "histories.h"

#define CAPSULE "tkd_history"

typedef struct version {
    tkd_history *history;
    size_t holders; /* the capsule, and each row that has borrowed it */
    int32_t window; /* of the last attach */
    uint32_t window_rule;
} version;

static void let_go(version *held) {
    if (held && --held->holders == 0) {
        tkd_history_destroy(held->history);
        PyMem_Free(held);
    }
}

static void free_capsule(PyObject *capsule) { let_go(PyCapsule_GetPointer(capsule, CAPSULE)); }

/* Takes over `history`. NULL if there is no memory. */
static version *version_of(tkd_history *history) {
    version *made = history ? PyMem_Malloc(sizeof *made) : NULL;
    if (made)
        *made = (version){.history = history, .holders = 1};
    else
        tkd_history_destroy(history);
    return made;
}

static version *copy_of(const version *original) {
    tkd_history *copy;
    tkd_history_copy(original->history, &copy);
    return version_of(copy);
}

/* From a prompt's ids and the rules, or as a copy of another. Returns a capsule, or a status. */
PyObject *new_history(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *source;
    unsigned rules = 0;
    if (!PyArg_ParseTuple(arguments, "O|I", &source, &rules))
        return NULL;
    version *made;
    if (PyCapsule_IsValid(source, CAPSULE)) {
        made = copy_of(PyCapsule_GetPointer(source, CAPSULE));
    } else {
        memory prompt;
        if (!memory_of(source, &prompt))
            return NULL;
        tkd_history *history;
        tkd_status status = tkd_history_create_with_rules(
            prompt.start, (size_t)prompt.bytes / sizeof(int32_t), rules, &history);
        if (status != TKD_OK)
            return PyLong_FromLong(status);
        made = version_of(history);
    }
    PyObject *capsule = made ? PyCapsule_New(made, CAPSULE, free_capsule) : PyErr_NoMemory();
    if (!capsule)
        let_go(made);
    return capsule;
}

tkd_history *history_to_change(PyObject *capsule) {
    version *current = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!current || current->holders == 1)
        return current ? current->history : NULL;
    version *copy = copy_of(current);
    if (!copy) {
        PyErr_NoMemory();
        return NULL;
    }
    PyCapsule_SetPointer(capsule, copy);
    let_go(current);
    return copy->history;
}

/* Takes back some tokens, and then appends others. Returns a status. */
PyObject *change_history(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    Py_ssize_t taken_back;
    memory added;
    if (!PyArg_ParseTuple(arguments, "Ony#", &capsule, &taken_back, &added.start, &added.bytes))
        return NULL;
    tkd_history *history = history_to_change(capsule);
    tkd_status status = tkd_history_rollback(history, (size_t)taken_back);
    if (status == TKD_OK)
        status = tkd_history_append(history, added.start, (size_t)added.bytes / sizeof(int32_t));
    return history ? PyLong_FromLong(status) : NULL;
}

static PyObject *bytes_of(tkd_ids list) {
    return PyBytes_FromStringAndSize((const char *)list.ids,
                                     (Py_ssize_t)(list.count * sizeof *list.ids));
}

/* The bytes of the prompt and of the output. */
PyObject *history_tokens(PyObject *module, PyObject *capsule) {
    (void)module;
    const version *current = PyCapsule_GetPointer(capsule, CAPSULE);
    tkd_ids prompt, output;
    if (!current || tkd_history_tokens(current->history, &prompt, &output) != TKD_OK)
        return NULL;
    return Py_BuildValue("NN", bytes_of(prompt), bytes_of(output));
}

PyObject *output_length(PyObject *module, PyObject *capsule) {
    (void)module;
    const version *current = PyCapsule_GetPointer(capsule, CAPSULE);
    tkd_ids prompt, output;
    if (!current || tkd_history_tokens(current->history, &prompt, &output) != TKD_OK)
        return NULL;
    return PyLong_FromSize_t(output.count);
}

/* The counts are for one window. While they are on loan, a row with another counts for itself. */
static void lend(version *current, tkd_params *params) {
    uint32_t window_rule = params->rules & TKD_RULE_WINDOW_OF_64;
    if (current->holders++ == 1) {
        current->window = params->penalty_window;
        current->window_rule = window_rule;
    }
    if (current->window == params->penalty_window && current->window_rule == window_rule)
        tkd_history_attach(current->history, params);
    else
        tkd_history_tokens(current->history, &params->prompt, &params->output);
}

static bool has_penalties(const tkd_params *params) {
    return params->repetition_penalty != 1 || params->frequency_penalty != 0 ||
           params->presence_penalty != 0;
}

/* With counts, even none, a history is checked only if a step reads it. */
static void lend_uncounted(version *current, tkd_params *params) {
    static const tkd_count none;
    if (current->holders++ == 1)
        current->window = INT32_MIN; /* no row's */
    tkd_history_tokens(current->history, &params->prompt, &params->output);
    params->counts = &none;
}

bool borrow_histories(loan *borrowed, PyObject *capsules, tkd_params *params, bool always_counts) {
    Py_ssize_t rows = PyTuple_Size(capsules);
    *borrowed = (loan){NULL, 0};
    if (rows == 0)
        return true;
    borrowed->versions = PyMem_Calloc((size_t)rows, sizeof(void *));
    if (!borrowed->versions) {
        PyErr_NoMemory();
        return false;
    }
    for (Py_ssize_t row = 0; row < rows; row++) {
        PyObject *capsule = PyTuple_GetItem(capsules, row);
        if (capsule == Py_None)
            continue;
        version *current = PyCapsule_GetPointer(capsule, CAPSULE);
        if (!current)
            return false;
        if (always_counts || has_penalties(&params[row]))
            lend(current, &params[row]);
        else
            lend_uncounted(current, &params[row]);
        borrowed->versions[borrowed->count++] = current;
    }
    return true;
}

void give_back_histories(const loan *borrowed) {
    for (size_t i = 0; i < borrowed->count; i++)
        let_go(borrowed->versions[i]);
    PyMem_Free(borrowed->versions);
}
