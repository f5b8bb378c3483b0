/* The module: its types and constants, and what every type needs. */
#include "native.h"

PyTypeObject *array_type, *logits_type, *params_type, *history_type, *sampler_type, *context_type;
PyObject *array_struct_name;

bool succeeded(tkd_status status) {
    if (status == TKD_OK)
        return true;
    PyObject *errors = PyImport_ImportModule("tokendraw._errors");
    PyObject *error = errors ? PyObject_CallMethod(errors, "error_for", "i", status) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    return false;
}

PyObject *outcome_of(tkd_status status) { return succeeded(status) ? Py_NewRef(Py_None) : NULL; }

bool is_a(PyObject *object, PyTypeObject *type) {
    return PyObject_TypeCheck(object, type) ||
           PyErr_Format(PyExc_TypeError, "expected a %R, not a %R", type, Py_TYPE(object));
}

bool has_arguments(Py_ssize_t count, Py_ssize_t expected) {
    return count == expected || PyErr_Format(PyExc_TypeError, "expected %zd arguments", expected);
}

void free_object(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static PyObject *backend_name(PyObject *module, PyObject *index) {
    (void)module;
    size_t number = PyLong_AsSize_t(index);
    return PyErr_Occurred() ? NULL : Py_BuildValue("z", tkd_backend_name(number));
}

static PyObject *status_message(PyObject *module, PyObject *arguments) {
    (void)module;
    int status;
    return PyArg_ParseTuple(arguments, "i", &status)
               ? PyUnicode_FromString(tkd_status_message(status))
               : NULL;
}

static PyObject *preset_rules(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    uint32_t rules = 0;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    return tkd_preset_rules(name, &rules) == TKD_OK ? PyLong_FromUnsignedLong(rules)
                                                    : Py_NewRef(Py_None);
}

static PyObject *detect(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *given;
    unsigned long long key;
    int width;
    array_view tokens;
    if (!PyArg_ParseTuple(arguments, "OKi", &given, &key, &width) || !own_array(given, &tokens))
        return NULL;
    tkd_detection found;
    PyThreadState *thread = PyEval_SaveThread();
    tkd_status status = tkd_watermark_detect((const int32_t *)tokens.data,
                                             size_of(&tokens, tokens.axes), key, width, &found);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_BuildValue("ddK", found.p_value, found.score,
                                             (unsigned long long)found.scored_tokens)
                             : NULL;
}

/* ---- Constants ---- */

typedef struct {
    const char *name; /* NULL ends a table */
    long value;
} constant;

/* clang-format off */
#define RULE(name) {#name, TKD_RULE_##name}
#define STATUS(name) {#name, TKD_ERR_##name}
#define OWN(name) {#name, TKD_##name}

static const constant rules[] = {
    RULE(BIAS_AFTER_PENALTIES), RULE(REPETITION_BELOW_ONE), RULE(REPETITION_SKIPS_PROMPT),
    RULE(FREQUENCY_COUNTS_PROMPT), RULE(WINDOW_OF_64), RULE(TEMPERATURE_LAST),
    RULE(TOP_K_KEEPS_TIES), RULE(TOP_P_OF_WHOLE_ROW), RULE(TOP_P_EXCEEDS), RULE(MIN_P_FIRST),
    RULE(TYPICAL_FIRST), RULE(TYPICAL_EXCEEDS), RULE(RANK_COUNTS_TIES), RULE(LOGPROBS_PROCESSED),
    RULE(LOGPROBS_UNTRUNCATED), RULE(TOLERATE_NON_FINITE), RULE(SKIP_LOGPROBS),
    RULE(BAD_WORDS_SKIP_PROMPT), RULE(TOP_K_IGNORES_MIN_KEEP), RULE(HISTORY_HOLDS_ANY_ID),
    RULE(GREEDY_LOGPROBS_UNTRUNCATED), RULE(MASK_LOW_LOGITS), RULE(LOGPROBS_RAW), {NULL, 0}};

/* The statuses that the package gives or rewords. Those of numeric options are in NUMBERS. */
static const constant statuses[] = {
    STATUS(UNINITIALIZED), STATUS(MEMORY), STATUS(PRESET), STATUS(ROW_INDEX), STATUS(RULES),
    STATUS(UNIFORM), STATUS(PROMPT), STATUS(OUTPUT), STATUS(COUNTS), STATUS(BIAS), STATUS(ALLOWED),
    STATUS(BANNED), STATUS(BITMASK), STATUS(QUERY), STATUS(BAD_WORDS), STATUS(DRY), STATUS(DRAFT),
    STATUS(DRAFT_PROBS), STATUS(DRAFT_PARAMS), STATUS(BEAM_SCORE), STATUS(TOP_WANTED), STATUS(SEED),
    STATUS(ORDER), STATUS(DRAW), STATUS(ROW_POINTER), STATUS(NOT_ON_GPU), STATUS(CUDA),
    STATUS(SAMPLER), STATUS(SAMPLER_PARAMS), STATUS(STEP_PARAMS), STATUS(SAVE_SIZE), STATUS(NO_ROOM),
    STATUS(NO_TOKEN), STATUS(STOPS), STATUS(FORCED), STATUS(THINKING), STATUS(WATERMARK),
    STATUS(NO_KEY), STATUS(GRADIENT), {NULL, 0}};

static const constant limits_and_dtypes[] = {
    OWN(MAX_VOCAB), OWN(MAX_ROWS), OWN(MAX_LIST), OWN(MAX_BREAKERS), OWN(MAX_DRAFT), OWN(MAX_DRAWS),
    OWN(MAX_BEAMS), OWN(MAX_THREADS), OWN(F32), OWN(F16), OWN(BF16), OWN(WATERMARK_WIDTH),
    OWN(MAX_WATERMARK_WIDTH), {NULL, 0}};
/* clang-format on */

/* Takes over the reference to `value`, which may be NULL. */
static bool add(PyObject *module, const char *name, PyObject *value) {
    bool is_added = PyModule_AddObjectRef(module, name, value) == 0;
    Py_XDECREF(value);
    return is_added;
}

static PyObject *dict_of(const constant *constants) {
    PyObject *dict = PyDict_New();
    for (const constant *each = constants; dict && each->name; each++) {
        PyObject *value = PyLong_FromLong(each->value);
        if (!value || PyDict_SetItemString(dict, each->name, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

static bool add_constants(PyObject *module) {
    constant steps[TKD_MAX_ORDER + 1] = {{NULL, 0}};
    for (uint32_t step = 1, count = 0; step <= TKD_MAX_ORDER; step++)
        if (tkd_step_name(step))
            steps[count++] = (constant){tkd_step_name(step), (long)step};
    for (const constant *each = limits_and_dtypes; each->name; each++)
        if (PyModule_AddIntConstant(module, each->name, each->value) < 0)
            return false;
    return add(module, "STEPS", dict_of(steps)) && add(module, "RULES", dict_of(rules)) &&
           add(module, "STATUSES", dict_of(statuses)) &&
           add(module, "NO_WATERMARK", PyLong_FromUnsignedLongLong(TKD_NO_WATERMARK)) &&
           add(module, "KEY_NOT_SAVED", PyLong_FromUnsignedLongLong(TKD_KEY_NOT_SAVED)) &&
           add(module, "MATH", PyUnicode_FromString(tkd_math_name())) &&
           add(module, "VERSION", PyUnicode_FromString(tkd_version()));
}

/* The type lasts as long as the process. NULL on failure. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool add_types(PyObject *module) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    array_type = numpy ? (PyTypeObject *)PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    array_struct_name = array_type ? PyUnicode_InternFromString("__array_struct__") : NULL;
    return array_struct_name && (logits_type = add_type(module, &logits_spec)) &&
           (params_type = add_type(module, &params_spec)) &&
           (history_type = add_type(module, &history_spec)) &&
           (sampler_type = add_type(module, &sampler_spec)) &&
           (context_type = add_type(module, &context_spec)) && add_type(module, &split_spec);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {FAST_METHOD("logits_of_array", logits_of_array),
                                      FAST_METHOD("logits_at", logits_at),
                                      FAST_METHOD("structs_of", structs_of),
                                      {"detect", detect, METH_VARARGS, NULL},
                                      {"backend_name", backend_name, METH_O, NULL},
                                      {"status_message", status_message, METH_VARARGS, NULL},
                                      {"preset_rules", preset_rules, METH_VARARGS, NULL},
                                      {NULL, NULL, 0, NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tokendraw._native",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !(add_types(module) && add_fields(module) && add_constants(module)))
        Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0)
        Py_CLEAR(module);
#endif
    return module;
}
