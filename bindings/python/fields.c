/* The public structs, field by field, so that Python holds no copy of their layout. */
#include "native.h"

tkd_params default_params;

#define AT(field) offsetof(tkd_params, field)

/* The fields of tkd_params that tkd_option_at does not describe. */
static const params_field other_fields[] = {
    {"rules", FIELD_UINT32, AT(rules), 0},
    {"stream", FIELD_UINT32, AT(stream), 0},
    {"seed", FIELD_UINT64, AT(seed), 0},
    {"step", FIELD_UINT64, AT(step), 0},
    {"draw", FIELD_UINT64, AT(draw), 0},
    {"watermark_key", FIELD_UINT64, AT(watermark_key), 0},
    {"order", FIELD_ORDER, AT(order), 0},
    {"prompt", FIELD_IDS, AT(prompt.ids), AT(prompt.count)},
    {"output", FIELD_IDS, AT(output.ids), AT(output.count)},
    {"allowed", FIELD_IDS, AT(allowed.ids), AT(allowed.count)},
    {"banned", FIELD_IDS, AT(banned.ids), AT(banned.count)},
    {"query", FIELD_IDS, AT(query.ids), AT(query.count)},
    {"stop_ids", FIELD_IDS, AT(stop_ids.ids), AT(stop_ids.count)},
    {"forced_output", FIELD_IDS, AT(forced_output.ids), AT(forced_output.count)},
    {"thinking_start", FIELD_IDS, AT(thinking_start.ids), AT(thinking_start.count)},
    {"thinking_end", FIELD_IDS, AT(thinking_end.ids), AT(thinking_end.count)},
    {"thinking_message", FIELD_IDS, AT(thinking_message.ids), AT(thinking_message.count)},
    {"bitmask", FIELD_WORDS, AT(bitmask), AT(bitmask_words)},
    {"counts", FIELD_WORDS, AT(counts), AT(counts_count)},
    {"bad_words", FIELD_WORDS, AT(bad_words.ids), 0},
    {"bad_words_lengths", FIELD_WORDS, AT(bad_words.lengths), AT(bad_words.count)},
    {"dry_breakers", FIELD_WORDS, AT(dry_breakers.ids), 0},
    {"dry_breakers_lengths", FIELD_WORDS, AT(dry_breakers.lengths), AT(dry_breakers.count)},
    {"stop_sequences", FIELD_WORDS, AT(stop_sequences.ids), 0},
    {"stop_sequences_lengths", FIELD_WORDS, AT(stop_sequences.lengths), AT(stop_sequences.count)},
    {"bias", FIELD_PAIRS, AT(bias), AT(bias_count)},
    {"uniforms", FIELD_PAIRS, AT(uniforms), 0},
};

/* NOLINTBEGIN(bugprone-sizeof-expression): the size of a pointer is what is meant. */
#define FIELD(type, name)                                                                          \
    { #name, offsetof(type, name), sizeof(((type *)0)->name) }
#define BATCH(name) FIELD(tkd_batch, name)
#define OUTPUT(name) FIELD(tkd_outputs, name)
#define DRAFTS(name) FIELD(tkd_drafts, name)
#define BEAMS(name) FIELD(tkd_beams, name)

/* clang-format off */
const struct_field batch_fields[] = {
    BATCH(dtype), BATCH(logits), BATCH(rows), BATCH(vocab), BATCH(stride), BATCH(params), BATCH(params_count),
    BATCH(row_indices), BATCH(row_index_count), BATCH(row_pointers), {NULL, 0, 0}};

const struct_field outputs_fields[] = {
    OUTPUT(tokens), OUTPUT(status), OUTPUT(draws), OUTPUT(logprobs), OUTPUT(ranks), OUTPUT(top_n),
    OUTPUT(top_ids), OUTPUT(top_logprobs), OUTPUT(top_wanted), OUTPUT(query_width),
    OUTPUT(query_logprobs), OUTPUT(kept_width), OUTPUT(kept_ids), OUTPUT(kept_probs),
    OUTPUT(kept_counts), OUTPUT(probs), OUTPUT(mirostat_mu), OUTPUT(adaptive_mean), OUTPUT(entropy),
    OUTPUT(finished), OUTPUT(gradient), OUTPUT(gradient_width), OUTPUT(logprob_weights),
    OUTPUT(entropy_weights), {NULL, 0, 0}};

const struct_field drafts_fields[] = {
    DRAFTS(requests), DRAFTS(lengths), DRAFTS(tokens), DRAFTS(probs), DRAFTS(draft_vocab),
    DRAFTS(bitmasks), DRAFTS(bitmask_words), DRAFTS(parents), DRAFTS(accepted), DRAFTS(next_tokens),
    DRAFTS(status), DRAFTS(path), DRAFTS(finished), {NULL, 0, 0}};

const struct_field beams_fields[] = {
    BEAMS(beams), BEAMS(width), BEAMS(scores), BEAMS(next_beams), BEAMS(next_tokens),
    BEAMS(next_scores), BEAMS(status), {NULL, 0, 0}};
/* clang-format on */
/* NOLINTEND(bugprone-sizeof-expression) */

/* ---- tkd_params ---- */

static params_field all_fields[sizeof(tkd_params) / sizeof(int32_t)];
static PyObject *field_indices; /* by name */

const params_field *field_named(PyObject *name) {
    PyObject *index = PyDict_GetItem(field_indices, name);
    return index ? &all_fields[PyLong_AsSize_t(index)] : NULL;
}

/* Takes over the reference to `value`, which may be NULL. */
static bool put(PyObject *dict, const char *name, PyObject *value) {
    bool is_put = value && PyDict_SetItemString(dict, name, value) == 0;
    Py_XDECREF(value);
    return is_put;
}

static bool add_field(PyObject *layout, params_field field) {
    static const char *const dtypes[] = {"f4", "f8", "i4", "u4", "u8", "S16", "P", "P", "P"};
    Py_ssize_t index = PyDict_Size(field_indices);
    all_fields[index] = field;
    return put(field_indices, field.name, PyLong_FromSsize_t(index)) &&
           put(layout, field.name,
               Py_BuildValue("snn", dtypes[field.kind], (Py_ssize_t)field.offset,
                             (Py_ssize_t)field.count_offset));
}

bool add_fields(PyObject *module) {
    default_params = tkd_default_params();
    field_indices = PyDict_New();
    PyObject *layout = PyDict_New(), *numbers = PyDict_New();
    bool is_good = field_indices && layout && numbers;
    const tkd_option *option;
    for (size_t i = 0; is_good && (option = tkd_option_at(i)); i++)
        is_good =
            add_field(layout, (params_field){option->name, option->type, option->offset, 0}) &&
            put(numbers, option->name, Py_BuildValue("is", option->status, option->help));
    for (size_t i = 0; is_good && i < sizeof other_fields / sizeof *other_fields; i++)
        is_good = add_field(layout, other_fields[i]);
    is_good = is_good && PyModule_AddObjectRef(module, "PARAMS_LAYOUT", layout) == 0 &&
              PyModule_AddObjectRef(module, "NUMBERS", numbers) == 0;
    Py_XDECREF(layout);
    Py_XDECREF(numbers);
    return is_good;
}

/* ---- The other structs ---- */

static bool value_of(PyObject *object, wide_arrays *wide, uint64_t *value) {
    if (PyLong_Check(object)) {
        *value = PyLong_AsUnsignedLongLong(object);
        return !PyErr_Occurred();
    }
    array_view view;
    if (!own_array(object, &view))
        return false;
    *value = (uintptr_t)view.data;
    if (view.itemsize == sizeof(int64_t) &&
        wide->count < sizeof wide->arrays / sizeof *wide->arrays) {
        wide->arrays[wide->count].data = view.data;
        wide->arrays[wide->count++].count = size_of(&view, view.axes);
    }
    return true;
}

bool fill_struct(void *target, const struct_field *fields, PyObject *values, wide_arrays *wide) {
    PyObject *name, *object;
    if (!is_a(values, &PyDict_Type))
        return false;
    for (Py_ssize_t at = 0; PyDict_Next(values, &at, &name, &object);) {
        const struct_field *field = fields;
        while (field->name && PyUnicode_CompareWithASCIIString(name, field->name) != 0)
            field++;
        uint64_t value;
        if (!field->name)
            PyErr_SetObject(PyExc_KeyError, name);
        if (!field->name || !value_of(object, wide, &value))
            return false;
        uint32_t word = (uint32_t)value;
        memcpy((char *)target + field->offset, field->size == 4 ? (void *)&word : &value,
               field->size);
    }
    return true;
}

void widen(const wide_arrays *wide) {
    for (size_t i = 0; i < wide->count; i++)
        for (size_t at = wide->arrays[i].count; at--;) {
            int32_t narrow;
            memcpy(&narrow, wide->arrays[i].data + at * sizeof narrow, sizeof narrow);
            memcpy(wide->arrays[i].data + at * sizeof(int64_t), &(int64_t){narrow},
                   sizeof(int64_t));
        }
}
