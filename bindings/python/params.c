/* Params: a batch's tkd_params, each called a set. It takes only plain values, which are those that
 * Params.set lists in _native.pyi. The package converts any other value to a plain one. */
#include "native.h"

#define ALL_ROWS (-1)

typedef enum { FAILED = -1, NOT_PLAIN, TAKEN } outcome; /* FAILED has raised */

/* ---- The sets ---- */

static PyObject *repeated(PyObject *memory, size_t times) {
    return PySequence_Repeat(memory, (Py_ssize_t)times);
}

/* Replaces the set that all rows share with a copy for each row. */
static bool split(params_object *params) {
    if (set_count(params) == params->rows)
        return true;
    PyObject *memory = repeated(params->memory, params->rows);
    PyObject *given = memory && params->given ? repeated(params->given, params->rows) : NULL;
    if (!memory || (params->given && !given)) {
        Py_XDECREF(memory);
        return false;
    }
    Py_DECREF(params->memory);
    Py_XDECREF(params->given);
    params->memory = memory;
    params->given = given;
    tkd_params *sets = sets_in(memory);
    for (size_t row = 0; !params->samplers && row < params->rows; row++)
        sets[row].stream = (uint32_t)row; /* as the library does for a shared set */
    return true;
}

static bool track_given(params_object *params) {
    if (params->given || !params->samplers)
        return true;
    Py_ssize_t bytes = PyByteArray_Size(params->memory);
    params->given = PyByteArray_FromStringAndSize(NULL, bytes);
    if (params->given && bytes)
        memset(sets_in(params->given), 0, (size_t)bytes);
    return params->given != NULL;
}

typedef struct {
    tkd_params *sets, *given; /* `given` is NULL unless the write replaces a sampler's own value */
    size_t count;
} target;

/* Finds the sets that a write goes to: one row's, or every set for ALL_ROWS. */
static bool aim(params_object *params, Py_ssize_t row, bool is_list, target *found) {
    bool replaces = params->samplers && (!is_list || params->replaces_lists);
    if (row != ALL_ROWS && (size_t)row >= params->rows) {
        PyErr_Format(PyExc_IndexError, "there is no row %zd", row);
        return false;
    }
    if ((row != ALL_ROWS && !split(params)) || (replaces && !track_given(params)))
        return false;
    size_t first = row == ALL_ROWS ? 0 : (size_t)row;
    *found =
        (target){sets_in(params->memory) + first, replaces ? sets_in(params->given) + first : NULL,
                 row == ALL_ROWS ? set_count(params) : 1};
    return true;
}

static bool aim_at_each(params_object *params, bool is_list, target *found) {
    return split(params) && aim(params, ALL_ROWS, is_list, found);
}

static target set_of(target all, size_t row) {
    return (target){all.sets + row, all.given ? all.given + row : NULL, 1};
}

static void write_field(target to, size_t offset, const void *value, size_t size) {
    for (size_t i = 0; i < to.count; i++) {
        memcpy((char *)&to.sets[i] + offset, value, size);
        if (to.given)
            memset((char *)&to.given[i] + offset, 0xff, size);
    }
}

/* Whether the first axes of an array are those of the batch, and `more` follow. */
static bool has_row_axes(const params_object *params, const array_view *view, int more) {
    Py_ssize_t shape[MOST_AXES];
    int axes = read_sizes(params->shape, shape);
    return axes > 0 && view->axes == axes + more &&
           memcmp(view->shape, shape, (size_t)axes * sizeof *shape) == 0;
}

/* ---- Numbers ---- */

typedef struct {
    char kind; /* 'f', 'i' or 'u' */
    union {
        double real;
        int64_t integer;
        uint64_t natural;
    };
} number;

static bool read_number(PyObject *value, number *read) {
    int overflow;
    if (PyFloat_CheckExact(value)) {
        *read = (number){'f', .real = PyFloat_AsDouble(value)};
        return true;
    }
    if (!PyLong_CheckExact(value))
        return false;
    *read = (number){'i', .integer = PyLong_AsLongLongAndOverflow(value, &overflow)};
    if (!overflow)
        return true;
    *read = (number){'u', .natural = PyLong_AsUnsignedLongLong(value)};
    bool fits = !PyErr_Occurred();
    PyErr_Clear();
    return fits;
}

static bool holds_numbers(const array_view *view) {
    return view->itemsize == 8 ? view->kind == 'f' || view->kind == 'i' || view->kind == 'u'
                               : view->itemsize == 4 && (view->kind == 'f' || view->kind == 'i');
}

static number number_at(const array_view *view, const char *entry) {
    number read = {view->kind, .natural = 0};
    if (view->itemsize == 8)
        memcpy(&read.natural, entry, sizeof read.natural);
    else if (view->kind == 'f')
        read.real = *(const float *)entry;
    else
        read.integer = *(const int32_t *)entry;
    return read;
}

/* A large value never wraps round into a valid one. */
static int32_t saturated(number value) {
    if (value.kind == 'u' || value.integer > 0)
        return value.natural < INT32_MAX ? (int32_t)value.natural : INT32_MAX;
    return value.integer >= INT32_MIN ? (int32_t)value.integer : -INT32_MAX;
}

static bool write_number(target to, const params_field *field, number value) {
    double real = value.kind == 'f'   ? value.real
                  : value.kind == 'i' ? (double)value.integer
                                      : (double)value.natural;
    if (field->kind == FIELD_FLOAT)
        write_field(to, field->offset, &(float){(float)real}, sizeof(float));
    else if (field->kind == FIELD_DOUBLE)
        write_field(to, field->offset, &real, sizeof real);
    else if (value.kind == 'f')
        return false;
    else if (field->kind == FIELD_INT32)
        write_field(to, field->offset, &(int32_t){saturated(value)}, sizeof(int32_t));
    else if (field->kind == FIELD_UINT32)
        write_field(to, field->offset, &(uint32_t){(uint32_t)value.natural}, sizeof(uint32_t));
    else
        write_field(to, field->offset, &value.natural, sizeof value.natural);
    return true;
}

static outcome set_each_number(params_object *params, const params_field *field, PyObject *values) {
    array_view view;
    bool is_list = PyList_CheckExact(values);
    if (is_list
            ? PyTuple_Size(params->shape) != 1 || (size_t)PyList_Size(values) != params->rows
            : !view_of(values, &view) || !holds_numbers(&view) || !has_row_axes(params, &view, 0))
        return NOT_PLAIN;
    target all;
    if (!aim_at_each(params, false, &all))
        return FAILED;
    for (size_t row = 0; row < params->rows; row++) {
        number value;
        if (!is_list)
            value = number_at(&view, entry_of(&view, view.axes, row));
        else if (!read_number(PyList_GetItem(values, (Py_ssize_t)row), &value))
            return NOT_PLAIN;
        if (!write_number(set_of(all, row), field, value))
            return NOT_PLAIN;
    }
    /* A row with its own seed does not depend on its position. */
    if (field->offset == offsetof(tkd_params, seed))
        write_field(all, offsetof(tkd_params, stream), &(uint32_t){0}, sizeof(uint32_t));
    return TAKEN;
}

static outcome set_number(params_object *params, const params_field *field, PyObject *value,
                          Py_ssize_t row) {
    number read;
    target to;
    if (!read_number(value, &read))
        return row == ALL_ROWS ? set_each_number(params, field, value) : NOT_PLAIN;
    if (!aim(params, row, false, &to))
        return FAILED;
    return write_number(to, field, read) ? TAKEN : NOT_PLAIN;
}

static outcome set_order(params_object *params, PyObject *steps, Py_ssize_t row) {
    uint8_t order[TKD_MAX_ORDER] = {0};
    target to;
    if (!PyBytes_Check(steps) || PyBytes_Size(steps) > TKD_MAX_ORDER)
        return NOT_PLAIN;
    memcpy(order, PyBytes_AsString(steps), (size_t)PyBytes_Size(steps));
    if (!aim(params, row, false, &to))
        return FAILED;
    write_field(to, offsetof(tkd_params, order), order, sizeof order);
    return TAKEN;
}

/* ---- Lists ---- */

static bool keep(params_object *params, PyObject *object) {
    params->kept = params->kept ? params->kept : PyList_New(0);
    return object && params->kept && PyList_Append(params->kept, object) == 0;
}

/* Memory that lasts as long as `params`. NULL, with an exception, on failure. */
static int32_t *room_for_ids(params_object *params, size_t count) {
    PyObject *room =
        PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)((count + 1) * sizeof(int32_t)));
    int32_t *ids = keep(params, room) ? (int32_t *)PyByteArray_AsString(room) : NULL;
    Py_XDECREF(room);
    return ids;
}

static void write_list(target to, const params_field *field, const void *entries, size_t count) {
    write_field(to, field->offset, &entries, sizeof entries);
    if (field->count_offset)
        write_field(to, field->count_offset, &count, sizeof count);
}

/* The length without any last entries of -1, for the lists that a padded output can fill. */
static size_t unpadded(const params_field *field, const int32_t *ids, size_t count) {
    bool can_be_padded = field->offset == offsetof(tkd_params, allowed) ||
                         field->offset == offsetof(tkd_params, banned) ||
                         field->offset == offsetof(tkd_params, query);
    while (can_be_padded && count && ids[count - 1] == -1)
        count--;
    return count;
}

static outcome set_list_of_ids(params_object *params, const params_field *field, PyObject *list,
                               Py_ssize_t row) {
    Py_ssize_t count = PyList_Size(list);
    if (count > TKD_MAX_LIST || (count && !PyLong_CheckExact(PyList_GetItem(list, 0))))
        return NOT_PLAIN;
    target to;
    int32_t *ids = aim(params, row, true, &to) ? room_for_ids(params, (size_t)count) : NULL;
    if (!ids)
        return FAILED;
    /* An allocation can start the garbage collector, whose finalizers may shorten the list. */
    count = count < PyList_Size(list) ? count : PyList_Size(list);
    for (Py_ssize_t i = 0; i < count; i++) {
        number id;
        if (!read_number(PyList_GetItem(list, i), &id) || id.kind == 'f')
            return NOT_PLAIN;
        ids[i] = saturated(id);
    }
    size_t used = unpadded(field, ids, (size_t)count);
    write_list(to, field, ids,
               used ? used : (size_t)count); /* [-1] may have meant the last token */
    return TAKEN;
}

static const void *copy_ids(params_object *params, const array_view *view, const char *start) {
    Py_ssize_t count = view->shape[view->axes - 1], stride = view->strides[view->axes - 1];
    int32_t *ids = room_for_ids(params, (size_t)count);
    if (ids && count && view->itemsize == sizeof *ids && stride == sizeof *ids)
        return memcpy(ids, start, (size_t)count * sizeof *ids);
    for (Py_ssize_t i = 0; ids && i < count; i++)
        ids[i] = saturated(number_at(view, start + i * stride));
    return ids;
}

static bool is_plain_list(const params_field *field, const array_view *view) {
    int last = view->axes - 1;
    if (last < 0 || (field->count_offset && view->shape[last] > TKD_MAX_LIST))
        return false;
    if (field->kind == FIELD_IDS)
        return holds_numbers(view) && view->kind != 'f';
    bool has_entries = field->kind == FIELD_PAIRS
                           ? view->itemsize == 8
                           : view->itemsize == 4 && (view->kind == 'i' || view->kind == 'u');
    return has_entries && (view->strides[last] == view->itemsize || view->shape[last] <= 1 ||
                           !size_of(view, last));
}

/* Unless `is_checked`, a bitmask that is not of the vocabulary's size is left to the package. */
static outcome set_list(params_object *params, const params_field *field, PyObject *value,
                        Py_ssize_t row, bool is_checked) {
    if (field->kind == FIELD_IDS && PyList_CheckExact(value))
        return set_list_of_ids(params, field, value, row);
    array_view view;
    if (!view_of(value, &view) || !is_plain_list(field, &view))
        return NOT_PLAIN;
    int last = view.axes - 1;
    size_t count = (size_t)view.shape[last];
    if ((last && (row != ALL_ROWS || !has_row_axes(params, &view, 1))) ||
        (!is_checked && field->kind == FIELD_WORDS &&
         (!count || count != (params->vocab + 31) / 32)))
        return NOT_PLAIN;
    target all;
    if (!(last ? aim_at_each(params, true, &all) : aim(params, row, true, &all)) ||
        !keep(params, value))
        return FAILED;
    const void *entries = NULL;
    const char *previous = NULL;
    for (size_t i = 0; i < (last ? params->rows : 1); i++) {
        const char *start = entry_of(&view, last, i);
        if (field->kind != FIELD_IDS)
            entries = start;
        else if ((!entries || start != previous) && !(entries = copy_ids(params, &view, start)))
            return FAILED;
        previous = start; /* rows of a broadcast array share a copy */
        write_list(last ? set_of(all, i) : all, field, entries, unpadded(field, entries, count));
    }
    return TAKEN;
}

/* ---- Methods ---- */

static outcome set_field(params_object *params, PyObject *name, PyObject *value, Py_ssize_t row,
                         bool is_checked) {
    const params_field *field = field_named(name);
    if (!field)
        return NOT_PLAIN;
    if (field->kind == FIELD_ORDER)
        return set_order(params, value, row);
    outcome done;
    LOCK(value); /* a list's entries are borrowed */
    done = field->kind > FIELD_ORDER ? set_list(params, field, value, row, is_checked)
                                     : set_number(params, field, value, row);
    UNLOCK();
    return done;
}

static bool read_row(PyObject *given, Py_ssize_t *row) {
    *row = given == Py_None ? ALL_ROWS : PyLong_AsSsize_t(given);
    return !PyErr_Occurred();
}

static PyObject *set(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    Py_ssize_t row = ALL_ROWS;
    if (count != 2 && !(has_arguments(count, 3) && read_row(arguments[2], &row)))
        return NULL;
    outcome done = set_field((params_object *)self, arguments[0], arguments[1], row, true);
    return done == FAILED ? NULL : PyBool_FromLong(done);
}

static PyObject *update(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 2) || !is_a(arguments[0], &PyDict_Type) ||
        !is_a(arguments[1], &PyDict_Type))
        return NULL;
    PyObject *rest = PyList_New(0), *name, *value;
    for (Py_ssize_t at = 0; rest && PyDict_Next(arguments[0], &at, &name, &value);) {
        PyObject *field = PyDict_GetItem(arguments[1], name);
        outcome done = !field ? NOT_PLAIN
                       : value == Py_None
                           ? TAKEN
                           : set_field((params_object *)self, field, value, ALL_ROWS, false);
        if (done == FAILED || (done == NOT_PLAIN && PyList_Append(rest, name) < 0))
            Py_CLEAR(rest);
    }
    return rest;
}

static PyObject *change_rules(PyObject *self, PyObject *arguments) {
    unsigned cleared, added;
    PyObject *given_row;
    Py_ssize_t row;
    target to;
    if (!PyArg_ParseTuple(arguments, "IIO", &cleared, &added, &given_row) ||
        !read_row(given_row, &row) || !aim((params_object *)self, row, false, &to))
        return NULL;
    for (size_t i = 0; i < to.count; i++) {
        to.sets[i].rules = (to.sets[i].rules & ~cleared) | added;
        if (to.given)
            to.given[i].rules |= cleared | added;
    }
    Py_RETURN_NONE;
}

/* Points the sets at a history and keeps a copy of it, so no later change can reach the call. */
static PyObject *attach(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    params_object *params = (params_object *)self;
    Py_ssize_t row;
    target to;
    if (!has_arguments(count, 2) || !is_a(arguments[0], history_type) ||
        !read_row(arguments[1], &row) || !aim(params, row, true, &to))
        return NULL;
    tkd_history *history = ((history_object *)arguments[0])->history;
    for (size_t i = 0; i < to.count; i++) {
        if (to.sets[i].prompt.count)
            Py_RETURN_FALSE;
        history_object *copy = (history_object *)PyType_GenericAlloc(history_type, 0);
        bool is_kept = keep(params, (PyObject *)copy);
        Py_XDECREF((PyObject *)copy);
        if (!is_kept || !succeeded(tkd_history_attach(history, &to.sets[i])) ||
            !succeeded(tkd_history_copy(history, &copy->history)))
            return NULL;
    }
    Py_RETURN_TRUE;
}

static PyObject *count_steps(PyObject *self, PyObject *unused) {
    (void)unused;
    params_object *params = (params_object *)self;
    tkd_params *sets = sets_in(params->memory);
    for (size_t i = 0, count = set_count(params); i < count; i++)
        sets[i].step = sets[i].output.count;
    Py_RETURN_NONE;
}

/* Makes a row fail: the library refuses a tkd_params of size 0 before it reads anything else. */
static PyObject *withhold(PyObject *self, PyObject *given_row) {
    Py_ssize_t row;
    target to;
    if (!read_row(given_row, &row) || !aim((params_object *)self, row, true, &to))
        return NULL;
    for (size_t i = 0; i < to.count; i++)
        to.sets[i].size = 0;
    Py_RETURN_NONE;
}

static PyObject *split_sets(PyObject *self, PyObject *unused) {
    (void)unused;
    return split((params_object *)self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *use(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    params_object *params = (params_object *)self;
    PyObject *samplers = has_arguments(count, 2) ? PySequence_Tuple(arguments[0]) : NULL;
    if (!samplers)
        return NULL;
    Py_XDECREF(params->samplers);
    params->samplers = samplers;
    params->replaces_lists = arguments[1] == Py_True;
    Py_RETURN_NONE;
}

static int start_params(PyObject *self, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    params_object *params = (params_object *)self;
    array_view batch;
    if (!has_arguments(params->memory ? -1 : PyTuple_Size(arguments), 3))
        return -1;
    params->shape = Py_NewRef(PyTuple_GetItem(arguments, 0));
    params->vocab = PyLong_AsSize_t(PyTuple_GetItem(arguments, 1));
    params->padded_vocab = PyLong_AsSize_t(PyTuple_GetItem(arguments, 2));
    batch.axes = read_sizes(params->shape, batch.shape);
    if (batch.axes < 0)
        return -1;
    params->rows = size_of(&batch, batch.axes);
    params->memory =
        PyByteArray_FromStringAndSize((const char *)&default_params, sizeof default_params);
    return params->memory ? 0 : -1;
}

static void free_params(PyObject *self) {
    params_object *params = (params_object *)self;
    Py_XDECREF(params->shape);
    Py_XDECREF(params->memory);
    Py_XDECREF(params->kept);
    Py_XDECREF(params->samplers);
    Py_XDECREF(params->given);
    free_object(self);
}

LOCKED(PyObject *, attach, (PyObject * self, PyObject *const *given, Py_ssize_t count), self, given,
       count)

static PyMethodDef params_methods[] = {FAST_METHOD("set", set),
                                       FAST_METHOD("update", update),
                                       FAST_METHOD("attach", locked_attach),
                                       FAST_METHOD("use", use),
                                       {"change_rules", change_rules, METH_VARARGS, NULL},
                                       {"count_steps", count_steps, METH_NOARGS, NULL},
                                       {"withhold", withhold, METH_O, NULL},
                                       {"split", split_sets, METH_NOARGS, NULL},
                                       {NULL, NULL, 0, NULL}};

static PyMemberDef params_members[] = {
    {"shape", T_OBJECT, offsetof(params_object, shape), READONLY, NULL},
    {"memory", T_OBJECT, offsetof(params_object, memory), READONLY, NULL},
    {"samplers", T_OBJECT, offsetof(params_object, samplers), READONLY, NULL},
    {"rows", T_PYSSIZET, offsetof(params_object, rows), READONLY, NULL},
    {"vocab", T_PYSSIZET, offsetof(params_object, vocab), READONLY, NULL},
    {"padded_vocab", T_PYSSIZET, offsetof(params_object, padded_vocab), READONLY, NULL},
    {NULL, 0, 0, 0, NULL}};

PyType_Spec params_spec = {"tokendraw._native.Params", sizeof(params_object), 0, TYPE_FLAGS,
                           (PyType_Slot[]){{Py_tp_init, start_params},
                                           {Py_tp_dealloc, free_params},
                                           {Py_tp_methods, params_methods},
                                           {Py_tp_members, params_members},
                                           {0, NULL}}};
