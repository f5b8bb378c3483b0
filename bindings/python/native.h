/* tokendraw._native: the library's objects as Python types, on the stable ABI of Python 3.10.
 * _native.pyi describes each method. This module trusts the package to size the output arrays. */
#ifndef NATIVE_H
#define NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "tokendraw.h"

#include <stdbool.h>
#include <structmember.h>

#define FAST_METHOD(name, function)                                                                \
    { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL, NULL }
#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE)

/* On a free-threaded Python, these locks keep other threads out as the GIL would. LOCK_STATE is one
 * lock for every History and Sampler, since a call claims many at once. No call into the kernel
 * holds it. */
#ifdef Py_GIL_DISABLED
#define LOCK(object) Py_BEGIN_CRITICAL_SECTION(object)
#define UNLOCK() Py_END_CRITICAL_SECTION()
#else
#define LOCK(object) {
#define UNLOCK() }
#endif
#define LOCK_STATE() LOCK(sampler_type)

/* Defines locked_FUNCTION, which calls the function under LOCK_STATE. */
#define LOCKED(type, function, parameters, ...)                                                    \
    static type locked_##function parameters {                                                     \
        type result;                                                                               \
        LOCK_STATE();                                                                              \
        result = function(__VA_ARGS__);                                                            \
        UNLOCK();                                                                                  \
        return result;                                                                             \
    }
#define LOCKED_METHOD(function)                                                                    \
    LOCKED(PyObject *, function, (PyObject * self, PyObject * given), self, given)
#define LOCKED_INIT(function)                                                                      \
    LOCKED(int, function, (PyObject * self, PyObject * given, PyObject * named), self, given, named)

/* ---- module.c ---- */

extern PyTypeObject *array_type, *logits_type, *params_type, *history_type, *sampler_type,
    *context_type;
extern PyObject *array_struct_name;

/* Whether the status is TKD_OK. Raises the package's error for any other. */
bool succeeded(tkd_status status);
/* A method's result: None for TKD_OK, or else NULL with the package's error. */
PyObject *outcome_of(tkd_status status);
bool is_a(PyObject *object, PyTypeObject *type);           /* raises a TypeError if not */
bool has_arguments(Py_ssize_t count, Py_ssize_t expected); /* raises a TypeError if not */
/* Frees the object and releases its type. Every tp_dealloc ends with this. */
void free_object(PyObject *object);

/* ---- arrays.c ---- */

#define MOST_AXES 64

typedef struct {
    char *data;
    char kind; /* NumPy's letter */
    int itemsize, axes;
    Py_ssize_t shape[MOST_AXES], strides[MOST_AXES]; /* the strides are in bytes */
} array_view;

/* False, with no exception, for anything but an exact, aligned ndarray in native byte order. */
bool view_of(PyObject *object, array_view *view);
/* view_of for an array that the package has made, and so is dense. Raises where view_of fails. */
bool own_array(PyObject *object, array_view *view);
size_t size_of(const array_view *view, int axes);
/* Where an entry of the first `axes` axes starts, counted as if they were flat. */
char *entry_of(const array_view *view, int axes, size_t index);
/* Reads a shape or strides. Returns the number of axes, or -1 with an exception. */
int read_sizes(PyObject *tuple, Py_ssize_t sizes[MOST_AXES]);

/* ---- logits.c ---- */

typedef struct {
    PyObject_HEAD PyObject *owner, *indices; /* keep the batch's logits and indices alive */
    PyObject *shape;
    size_t width;    /* with any padding */
    tkd_batch batch; /* without parameters */
} logits_object;

extern PyType_Spec logits_spec;
PyObject *logits_of_array(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *logits_at(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* ---- fields.c ---- */

typedef enum {
    FIELD_FLOAT = TKD_OPTION_FLOAT,
    FIELD_DOUBLE = TKD_OPTION_DOUBLE,
    FIELD_INT32 = TKD_OPTION_INT32,
    FIELD_UINT32,
    FIELD_UINT64,
    FIELD_ORDER,
    FIELD_IDS,   /* a list that is copied, since C reads an id again after it has checked it */
    FIELD_WORDS, /* a list of 4-byte entries that is borrowed */
    FIELD_PAIRS  /* a list of 8-byte entries that is borrowed */
} field_kind;

typedef struct {
    const char *name;
    field_kind kind;
    size_t offset, count_offset; /* count_offset is 0 unless the field is a list with a count */
} params_field;

typedef struct {
    const char *name; /* NULL ends a table */
    size_t offset, size;
} struct_field;

extern const struct_field batch_fields[], outputs_fields[], drafts_fields[], beams_fields[];
extern tkd_params default_params;

/* A call's int64 outputs. The library writes int32 into the first half of each, for `widen`. */
typedef struct {
    struct {
        char *data;
        size_t count;
    } arrays[8];
    size_t count;
} wide_arrays;

/* Adds PARAMS_LAYOUT and NUMBERS to the module. */
bool add_fields(PyObject *module);
/* NULL, with no exception, if tkd_params has no such field. */
const params_field *field_named(PyObject *name);
/* Sets a struct's fields from a dict of integers and arrays. Notes the int64 arrays in `wide`. */
bool fill_struct(void *target, const struct_field *fields, PyObject *values, wide_arrays *wide);
void widen(const wide_arrays *wide);

/* ---- params.c ---- */

typedef struct {
    PyObject_HEAD PyObject *shape;
    size_t rows, vocab, padded_vocab;
    PyObject *memory; /* a bytearray of sets (tkd_params): one for all rows, or one for each */
    PyObject *kept;   /* a list of the objects that the sets point into, or NULL */

    /* A tuple, or NULL. With samplers, the sets hold only what differs from the samplers' own. */
    PyObject *samplers;
    bool replaces_lists;
    /* A bit mask over `memory`, of the values that replace a sampler's own; or NULL. */
    PyObject *given;
} params_object;

extern PyType_Spec params_spec;

static inline tkd_params *sets_in(PyObject *memory) {
    return (tkd_params *)PyByteArray_AsString(memory);
}
static inline size_t set_count(const params_object *params) {
    return (size_t)PyByteArray_Size(params->memory) / sizeof(tkd_params);
}

/* ---- history.c ---- */

typedef struct {
    PyObject_HEAD tkd_history *history;
} history_object;

extern PyType_Spec history_spec;
/* A tuple of two bytes objects, with the int32 ids of the prompt and of the output. */
PyObject *tokens_of(tkd_ids prompt, tkd_ids output);

/* ---- sampler.c ---- */

typedef struct {
    PyObject_HEAD tkd_sampler *sampler;
    bool is_busy; /* in a call that has released the GIL */
} sampler_object;

extern PyType_Spec sampler_spec;

/* The samplers that a call borrows. The step's options replace their own until it ends. */
typedef struct {
    const params_object *params;
    tkd_sampler **samplers;
    tkd_params *steps, *own; /* each row's step parameters and saved options, if params->given */
    tkd_status *refusals;    /* each sampler's status on taking the step's options */
} sampler_loan;

/* Points `batch` at the parameters. loan->samplers is NULL if they have no samplers. */
bool borrow_samplers(sampler_loan *loan, const params_object *params, tkd_batch *batch);
void give_back_samplers(const sampler_loan *loan, tkd_status *status);

/* ---- calls.c ---- */

extern PyType_Spec context_spec, split_spec;
PyObject *structs_of(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
