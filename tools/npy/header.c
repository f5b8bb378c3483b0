/* The header of one array: a signature, a version, a length and a Python dict literal. */
#include "header.h"

#include "tokendraw.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#define MAX_HEADER (1 << 20)
#define SIGNATURE "\x93NUMPY"
#define SIGNATURE_SIZE (sizeof SIGNATURE - 1)

bool npy_fail(npy_logits *logits, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(logits->error, sizeof logits->error, format, values);
    va_end(values);
    return false;
}

static bool host_is_big_endian(void) {
    const uint16_t one = 1;
    return *(const unsigned char *)&one == 0;
}

static bool accept(const char **at, const char *text) {
    while (isspace((unsigned char)**at))
        ++*at;
    if (strncmp(*at, text, strlen(text)) != 0)
        return false;
    *at += strlen(text);
    return true;
}

static bool parse_string(const char **at, char *text, size_t room) {
    if (!accept(at, "'") && !accept(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end)
        return false;
    size_t length = 0;
    for (; *at < end; ++*at)
        if (length + 1 < room)
            text[length++] = isprint((unsigned char)**at) ? **at : '?';
    text[length] = '\0';
    ++*at;
    return true;
}

static bool parse_shape(const char **at, npy_header *head) {
    head->axes = 0;
    head->has_shape = true;
    if (!accept(at, "("))
        return false;
    while (!accept(at, ")")) {
        if (!isdigit((unsigned char)**at) || head->axes == NPY_MAX_AXES)
            return false;
        char *end;
        head->shape[head->axes++] = strtoull(*at, &end, 10); /* saturates */
        *at = end;
        accept(at, "L"); /* written by Python 2 */
        if (!accept(at, ","))
            return accept(at, ")");
    }
    return true;
}

static bool parse_dtype(const char **at, npy_header *head, npy_logits *logits) {
    char name[24] = "";
    if (!parse_string(at, name, sizeof name))
        return npy_fail(logits, "the array has a structured dtype; logits must be plain floats");
    const char *kind = name + (*name && strchr("<>=|", *name));
    if (strcmp(kind, "V2") == 0)
        return npy_fail(
            logits,
            "dtype '%s' is how NumPy saves bfloat16. Convert it with numpy.save('logits.npy', "
            "(numpy.load(FILE).view('u2').astype('u4') << 16).view('f4'))",
            name);
    if (strcmp(kind, "f2") != 0 && strcmp(kind, "f4") != 0 && strcmp(kind, "f8") != 0)
        return npy_fail(logits, "dtype '%s' is not float16, float32 or float64; save it as float32",
                        name);
    head->item_size = (size_t)(kind[1] - '0');
    head->big_endian = *name == '>' || (*name != '<' && host_is_big_endian());
    head->swapped = head->big_endian != host_is_big_endian();
    return true;
}

static bool parse_header(const char *at, npy_header *head, npy_logits *logits) {
    bool well_formed = accept(&at, "{");
    while (well_formed && !accept(&at, "}")) {
        char key[24];
        if (!parse_string(&at, key, sizeof key) || !accept(&at, ":")) {
            well_formed = false;
        } else if (strcmp(key, "descr") == 0) {
            if (!parse_dtype(&at, head, logits))
                return false;
        } else if (strcmp(key, "fortran_order") == 0) {
            head->fortran_order = accept(&at, "True");
            well_formed = head->has_order = head->fortran_order || accept(&at, "False");
        } else {
            well_formed = strcmp(key, "shape") == 0 && parse_shape(&at, head);
        }
        accept(&at, ",");
    }
    if (!well_formed || !head->item_size || !head->has_order || !head->has_shape)
        return npy_fail(logits, "the header is not a dict of descr, fortran_order and shape");
    return true;
}

static bool read_after_signature(FILE *file, npy_header *head, npy_logits *logits) {
    unsigned char version[2], size[4] = {0};
    if (fread(version, 2, 1, file) != 1)
        return npy_fail(logits, "the file ends inside its header");
    if (version[0] < 1 || version[0] > 3)
        return npy_fail(logits, "format version %d.%d is unknown", version[0], version[1]);
    if (fread(size, version[0] == 1 ? 2 : 4, 1, file) != 1)
        return npy_fail(logits, "the file ends inside its header");
    size_t length = size[0] | (size_t)size[1] << 8 | (size_t)size[2] << 16 | (size_t)size[3] << 24;
    if (length > MAX_HEADER)
        return npy_fail(logits, "the header claims to be %zu bytes long", length);
    char *text = calloc(length + 1, 1);
    if (!text)
        return npy_fail(logits, "out of memory");
    bool parsed = fread(text, 1, length, file) == length
                      ? parse_header(text, head, logits)
                      : npy_fail(logits, "the file ends inside its header");
    free(text);
    return parsed;
}

static bool measure(npy_header *head, npy_logits *logits) {
    if (head->axes == 0)
        return npy_fail(logits, "the array is a single number; logits need at least one axis");
    uint64_t vocab = head->shape[head->axes - 1], rows = 1;
    if (vocab < 1 || vocab > TKD_MAX_VOCAB)
        return npy_fail(logits, "the last axis has %llu entries; a vocabulary has from 1 to %d",
                        (unsigned long long)vocab, TKD_MAX_VOCAB);
    for (size_t axis = 0; axis + 1 < head->axes; axis++) {
        if (head->shape[axis] > TKD_MAX_ROWS || (rows *= head->shape[axis]) > TKD_MAX_ROWS)
            return npy_fail(logits, "the array has more than %d rows", TKD_MAX_ROWS);
    }
    if (rows * vocab > NPY_MAX_LOGITS)
        return npy_fail(logits, "the array is too large for this machine");
    head->rows = (size_t)rows;
    head->vocab = (size_t)vocab;
    return true;
}

npy_found npy_read_next_header(FILE *file, npy_header *head, npy_logits *logits) {
    *head = (npy_header){0};
    unsigned char start[SIGNATURE_SIZE];
    size_t size = fread(start, 1, SIGNATURE_SIZE, file);
    if (ferror(file)) {
        npy_fail(logits, "%s",
                 errno == EISDIR ? "this is a directory: name a .npy file in it" : strerror(errno));
        return NPY_FAULT;
    }
    if (!size)
        return NPY_END;
    /* Part of a signature counts as an array that was cut short. */
    if (memcmp(start, SIGNATURE, size) != 0)
        return NPY_OTHER_BYTES;
    return read_after_signature(file, head, logits) && measure(head, logits) ? NPY_ARRAY
                                                                             : NPY_FAULT;
}

bool npy_read_first_header(FILE *file, npy_header *head, npy_logits *logits) {
    npy_found found = npy_read_next_header(file, head, logits);
    if (found == NPY_END)
        return npy_fail(logits, "the file is empty");
    if (found == NPY_OTHER_BYTES)
        return npy_fail(logits, "not a .npy file: load the logits in Python, and write them with "
                                "numpy.save('logits.npy', array)");
    return found == NPY_ARRAY;
}
