/* The data of a .npy file: every array in it, joined into one. */
#include "npy.h"

#include "tokendraw.h"

#include <errno.h>
#include <stdlib.h>

static uint32_t dtype_of(const npy_header *head) {
    return head->item_size == 2 ? TKD_F16 : TKD_F32;
}

static size_t stored_bytes(const npy_header *head) {
    return head->rows * head->vocab * head->item_size;
}

static size_t loaded_bytes(const npy_logits *logits) {
    return logits->rows * logits->vocab * (logits->dtype == TKD_F16 ? 2 : 4);
}

/* ---- From one array to the next ---- */

/* Counts an array's rows in, if it can join the arrays before it. */
static bool add_rows(const npy_header *head, npy_logits *logits) {
    if (head->vocab != logits->vocab)
        return npy_fail(logits, "the last axis has %zu entries, but the first array's has %zu",
                        head->vocab, logits->vocab);
    if (dtype_of(head) != logits->dtype)
        return npy_fail(logits, "float16 is mixed with wider floats; save every array as float32");
    if (head->rows > TKD_MAX_ROWS - logits->rows)
        return npy_fail(logits, "the arrays have more than %d rows in all", TKD_MAX_ROWS);
    logits->rows += head->rows;
    if ((uint64_t)logits->rows * logits->vocab > NPY_MAX_LOGITS)
        return npy_fail(logits, "the arrays are too large for this machine");
    return true;
}

static bool fail_as_short(const npy_header *head, size_t held, npy_logits *logits) {
    return npy_fail(logits, "the header promises %zu bytes of data, but the file holds %zu",
                    stored_bytes(head), held);
}

/* Puts the number of the array at fault before the error. */
static bool fail_in_array(size_t number, npy_logits *logits) {
    char cause[sizeof logits->error];
    memcpy(cause, logits->error, sizeof cause);
    return number > 1 && npy_fail(logits, "array %zu: %s", number, cause);
}

/* Walks the headers alone, so that a fault in any array is found before memory is taken. */
static bool survey(npy_reader *reader, off_t end, npy_logits *logits) {
    npy_header head = reader->first;
    for (size_t number = 1;; number++) {
        off_t left = end - ftello(reader->file);
        if ((uint64_t)left < stored_bytes(&head)) {
            fail_as_short(&head, (size_t)left, logits);
            return fail_in_array(number, logits);
        }
        if (fseeko(reader->file, (off_t)stored_bytes(&head), SEEK_CUR) != 0)
            return npy_fail(logits, "%s", strerror(errno));
        npy_found next = npy_read_next_header(reader->file, &head, logits);
        if (next == NPY_END || next == NPY_OTHER_BYTES)
            return true;
        if (next == NPY_FAULT || !add_rows(&head, logits))
            return fail_in_array(number + 1, logits);
    }
}

bool npy_begin(FILE *file, npy_reader *reader, npy_logits *logits) {
    *reader = (npy_reader){.file = file};
    *logits = (npy_logits){0};
    if (!npy_read_first_header(file, &reader->first, logits))
        return false;
    logits->dtype = dtype_of(&reader->first);
    logits->vocab = reader->first.vocab;
    logits->rows = reader->first.rows;
    off_t start = may_seek(file) ? ftello(file) : -1;
    if (start < 0 || fseeko(file, 0, SEEK_END) != 0)
        return true; /* a pipe */
    off_t end = ftello(file);
    if (fseeko(file, start, SEEK_SET) != 0)
        return npy_fail(logits, "%s", strerror(errno));
    if (!survey(reader, end, logits))
        return false;
    reader->knows_rows = true;
    return fseeko(file, start, SEEK_SET) == 0 || npy_fail(logits, "%s", strerror(errno));
}

/* ---- The data ---- */

typedef struct {
    unsigned char *bytes;
    size_t size, room;
} buffer;

static bool reserve(buffer *into, size_t room, npy_logits *logits) {
    unsigned char *grown = realloc(into->bytes, room + 1);
    if (!grown)
        return npy_fail(logits, "out of memory for %zu bytes of logits; split the file by rows",
                        room);
    into->bytes = grown;
    into->room = room;
    return true;
}

/* Appends an array's bytes as they are. The buffer grows with what arrives, so that a false header
 * on a pipe allocates little. It grows to at least twice the size of the earlier arrays, so that
 * many small arrays take linear time. */
static bool append_stored(FILE *file, const npy_header *head, buffer *into, npy_logits *logits) {
    size_t start = into->size, end = start + stored_bytes(head);
    while (into->size < end) {
        size_t doubled = 2 * into->size + 65536, enough = end + start;
        if (into->size == into->room && !reserve(into, doubled < enough ? doubled : enough, logits))
            return false;
        size_t wanted = (into->room < end ? into->room : end) - into->size;
        size_t got = fread(into->bytes + into->size, 1, wanted, file);
        into->size += got;
        if (got < wanted)
            return ferror(file) ? npy_fail(logits, "%s", strerror(errno))
                                : fail_as_short(head, into->size - start, logits);
    }
    return true;
}

/* Where a row starts in a Fortran-order file, in which the first axis varies fastest. */
static size_t fortran_start(const npy_header *head, size_t row) {
    size_t start = 0;
    for (size_t axis = head->axes - 1; axis-- > 0;) {
        size_t size = (size_t)head->shape[axis];
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty axis leaves no rows. */
        start = start * size + row % size;
        row /= size;
    }
    return start;
}

static void convert(const npy_header *head, const unsigned char *from, void *data, size_t at) {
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

static void convert_array(const npy_header *head, const unsigned char *stored, void *data) {
    size_t step = head->fortran_order ? head->rows : 1;
    for (size_t row = 0; row < head->rows; row++) {
        size_t start = head->fortran_order ? fortran_start(head, row) : row * head->vocab;
        for (size_t id = 0; id < head->vocab; id++)
            convert(head, stored + (start + id * step) * head->item_size, data,
                    row * head->vocab + id);
    }
}

/* `logits` already counts this array's rows. */
static bool append_array(FILE *file, const npy_header *head, buffer *into, npy_logits *logits) {
    if (head->item_size < 8 && !head->fortran_order && !head->swapped)
        return append_stored(file, head, into, logits);
    buffer stored = {0};
    size_t end = loaded_bytes(logits);
    bool appended = append_stored(file, head, &stored, logits) &&
                    (end <= into->room || reserve(into, end + into->size, logits));
    if (appended && stored.bytes) {
        convert_array(head, stored.bytes, into->bytes + into->size);
        into->size = end;
    }
    free(stored.bytes);
    return appended;
}

static bool append_all(const npy_reader *reader, buffer *into, npy_logits *logits) {
    npy_header head = reader->first;
    logits->rows = 0;
    for (size_t number = 1;; number++) {
        if (!add_rows(&head, logits) || !append_array(reader->file, &head, into, logits))
            return fail_in_array(number, logits);
        npy_found next = npy_read_next_header(reader->file, &head, logits);
        if (next == NPY_FAULT)
            return fail_in_array(number + 1, logits);
        if (next != NPY_ARRAY) {
            logits->has_trailing_bytes = next == NPY_OTHER_BYTES;
            return true;
        }
    }
}

bool npy_finish(const npy_reader *reader, npy_logits *logits) {
    buffer all = {0};
    if (!reserve(&all, reader->knows_rows ? loaded_bytes(logits) : 0, logits) ||
        !append_all(reader, &all, logits)) {
        free(all.bytes);
        return false;
    }
    logits->data = all.bytes;
    return true;
}

bool npy_read(FILE *file, npy_logits *logits) {
    npy_reader reader;
    return npy_begin(file, &reader, logits) && npy_finish(&reader, logits);
}

bool npy_load(const char *path, npy_logits *logits) {
    *logits = (npy_logits){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return npy_fail(logits, "%s", strerror(errno));
    bool loaded = npy_read(file, logits);
    fclose(file);
    return loaded;
}
