#include "npy.h"

#include "tokendraw.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#define MAX_AXES 64
#define MAX_HEADER (1 << 20)

typedef struct {
    size_t item_size;
    bool big_endian, fortran_order, has_order, has_shape;
    size_t axes;
    uint64_t shape[MAX_AXES];
} header;

__attribute__((format(printf, 2, 3))) static bool fail(npy_logits *logits, const char *format,
                                                       ...) {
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

/* ---- The header: a Python dict literal ---- */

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

static bool parse_shape(const char **at, header *head) {
    head->axes = 0;
    head->has_shape = true;
    if (!accept(at, "("))
        return false;
    while (!accept(at, ")")) {
        if (!isdigit((unsigned char)**at) || head->axes == MAX_AXES)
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

static bool parse_dtype(const char **at, header *head, npy_logits *logits) {
    char name[24];
    if (!parse_string(at, name, sizeof name))
        return fail(logits, "the array has a structured dtype; logits must be plain floats");
    const char *kind = name + (*name && strchr("<>=|", *name));
    if (strcmp(kind, "f2") != 0 && strcmp(kind, "f4") != 0 && strcmp(kind, "f8") != 0)
        return fail(logits, "dtype '%s' is not float16, float32 or float64; save it as float32",
                    name);
    head->item_size = (size_t)(kind[1] - '0');
    head->big_endian = *name == '>' || (*name != '<' && host_is_big_endian());
    return true;
}

static bool parse_header(const char *at, header *head, npy_logits *logits) {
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
        return fail(logits, "the header is not a dict of descr, fortran_order and shape");
    return true;
}

static bool read_header(FILE *file, header *head, npy_logits *logits) {
    unsigned char lead[12] = {0};
    size_t got = fread(lead, 1, 10, file);
    if (ferror(file))
        return fail(logits, "%s", strerror(errno));
    if (memcmp(lead, "PK", 2) == 0)
        return fail(logits, "this is a zip archive (.npz or .pt); save one array with numpy.save");
    if (memcmp(lead, "\x93NUMPY", 6) != 0)
        return fail(logits, got ? "not a .npy file" : "the file is empty");
    if (got == 10 && (lead[6] < 1 || lead[6] > 3))
        return fail(logits, "format version %d.%d is unknown", lead[6], lead[7]);
    if (got < 10 || (lead[6] > 1 && fread(lead + 10, 1, 2, file) != 2))
        return fail(logits, "the file ends inside its header");
    size_t length =
        lead[8] | (size_t)lead[9] << 8 | (size_t)lead[10] << 16 | (size_t)lead[11] << 24;
    if (length > MAX_HEADER)
        return fail(logits, "the header claims to be %zu bytes long", length);
    char *text = calloc(length + 1, 1);
    if (!text)
        return fail(logits, "out of memory");
    bool parsed = fread(text, 1, length, file) == length
                      ? parse_header(text, head, logits)
                      : fail(logits, "the file ends inside its header");
    free(text);
    return parsed;
}

static bool measure(const header *head, npy_logits *logits) {
    if (head->axes == 0)
        return fail(logits, "the array is a single number; logits need at least one axis");
    uint64_t vocab = head->shape[head->axes - 1], rows = 1;
    if (vocab < 1 || vocab > TKD_MAX_VOCAB)
        return fail(logits, "the last axis has %llu entries; a vocabulary has from 1 to %d",
                    (unsigned long long)vocab, TKD_MAX_VOCAB);
    for (size_t axis = 0; axis + 1 < head->axes; axis++) {
        if (head->shape[axis] > TKD_MAX_ROWS || (rows *= head->shape[axis]) > TKD_MAX_ROWS)
            return fail(logits, "the array has more than %d rows", TKD_MAX_ROWS);
    }
    if (rows * vocab > PTRDIFF_MAX / sizeof(double))
        return fail(logits, "the array is too large for this machine");
    logits->rows = (size_t)rows;
    logits->vocab = (size_t)vocab;
    return true;
}

/* ---- The data ---- */

/* -1 for a pipe. */
static off_t bytes_left(FILE *file) {
    off_t here = ftello(file);
    if (here < 0 || fseeko(file, 0, SEEK_END) != 0)
        return -1;
    off_t end = ftello(file);
    return fseeko(file, here, SEEK_SET) == 0 ? end - here : 0;
}

/* The buffer grows with what arrives, so that a false header on a pipe allocates little. */
static unsigned char *read_data(FILE *file, size_t wanted, npy_logits *logits) {
    off_t left = bytes_left(file);
    bool is_short = left >= 0 && (uint64_t)left < wanted;
    size_t got = is_short ? (size_t)left : 0;
    unsigned char *data = NULL;
    while (!is_short) {
        size_t room = left >= 0 || 2 * got + 65536 > wanted ? wanted : 2 * got + 65536;
        unsigned char *grown = realloc(data, room + 1);
        if (!grown) {
            free(data);
            fail(logits, "out of memory");
            return NULL;
        }
        data = grown;
        got += fread(data + got, 1, room - got, file);
        if (got == wanted)
            return data;
        is_short = got < room;
    }
    free(data);
    fail(logits, "the header promises %zu bytes of data, but the file holds %zu", wanted, got);
    return NULL;
}

/* Where a row starts in a Fortran-order file, in which the first axis varies fastest. */
static size_t fortran_start(const header *head, size_t row) {
    size_t start = 0;
    for (size_t axis = head->axes - 1; axis-- > 0;) {
        size_t size = (size_t)head->shape[axis];
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty axis leaves no rows. */
        start = start * size + row % size;
        row /= size;
    }
    return start;
}

static void convert(const header *head, const unsigned char *from, void *data, size_t at) {
    uint64_t bits = 0;
    for (size_t i = 0; i < head->item_size; i++)
        bits = bits << 8 | from[head->big_endian ? i : head->item_size - 1 - i];
    if (head->item_size == 2) {
        ((uint16_t *)data)[at] = (uint16_t)bits;
    } else if (head->item_size == 4) {
        uint32_t single = (uint32_t)bits;
        memcpy((float *)data + at, &single, sizeof single);
    } else {
        double value;
        memcpy(&value, &bits, sizeof value);
        ((float *)data)[at] = (float)value;
    }
}

bool npy_read(FILE *file, npy_logits *logits) {
    header head = {0};
    *logits = (npy_logits){0};
    if (!read_header(file, &head, logits) || !measure(&head, logits))
        return false;
    size_t rows = logits->rows, vocab = logits->vocab;
    unsigned char *stored = read_data(file, rows * vocab * head.item_size, logits);
    if (!stored)
        return false;
    logits->dtype = head.item_size == 2 ? TKD_F16 : TKD_F32;
    if (head.item_size < 8 && !head.fortran_order && head.big_endian == host_is_big_endian()) {
        logits->data = stored;
        return true;
    }
    logits->data = malloc(rows * vocab * (head.item_size == 2 ? 2 : 4) + 1);
    for (size_t row = 0; logits->data && row < rows; row++) {
        size_t start = head.fortran_order ? fortran_start(&head, row) : row * vocab;
        size_t step = head.fortran_order ? rows : 1;
        for (size_t id = 0; id < vocab; id++)
            convert(&head, stored + (start + id * step) * head.item_size, logits->data,
                    row * vocab + id);
    }
    free(stored);
    return logits->data || fail(logits, "out of memory");
}

bool npy_load(const char *path, npy_logits *logits) {
    if (strcmp(path, "-") == 0)
        return npy_read(stdin, logits);
    *logits = (npy_logits){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail(logits, "%s", strerror(errno));
    bool loaded = npy_read(file, logits);
    fclose(file);
    return loaded;
}
