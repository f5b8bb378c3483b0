#include "npy.h"

#include "npy_header.h"
#include "tokendraw.h"

#include <errno.h>
#include <stdlib.h>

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
            npy_fail(logits, "out of memory");
            return NULL;
        }
        data = grown;
        got += fread(data + got, 1, room - got, file);
        if (got == wanted)
            return data;
        is_short = got < room;
    }
    free(data);
    npy_fail(logits, "the header promises %zu bytes of data, but the file holds %zu", wanted, got);
    return NULL;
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

bool npy_read(FILE *file, npy_logits *logits) {
    npy_header head;
    *logits = (npy_logits){0};
    if (!npy_read_header(file, &head, logits))
        return false;
    size_t rows = logits->rows = head.rows, vocab = logits->vocab = head.vocab;
    unsigned char *stored = read_data(file, rows * vocab * head.item_size, logits);
    if (!stored)
        return false;
    logits->dtype = head.item_size == 2 ? TKD_F16 : TKD_F32;
    if (head.item_size < 8 && !head.fortran_order && !head.swapped) {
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
    return logits->data || npy_fail(logits, "out of memory");
}

bool npy_load(const char *path, npy_logits *logits) {
    if (strcmp(path, "-") == 0)
        return npy_read(stdin, logits);
    *logits = (npy_logits){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return npy_fail(logits, "%s", strerror(errno));
    bool loaded = npy_read(file, logits);
    fclose(file);
    return loaded;
}
