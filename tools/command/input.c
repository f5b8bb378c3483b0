#include "input.h"

#include "ranges.h"

#include <errno.h>

npy_logits load_logits(const options *given) {
    const char *path = given->file;
    FILE *file = strcmp(path, "-") == 0 ? binary_stdin() : fopen(path, "rb");
    if (!file)
        quit("%s: %s", path, strerror(errno));
    npy_reader reader;
    npy_logits logits;
    if (!npy_begin(file, &reader, &logits))
        quit("%s: %s", path, logits.error);
    require_vocab(given, logits.vocab);
    if (reader.knows_rows)
        require_rows(given, logits.rows);
    if (!npy_finish(&reader, &logits))
        quit("%s: %s", path, logits.error);
    fclose(file);
    free_at_exit(logits.data);
    require_rows(given, logits.rows);
    if (logits.has_trailing_bytes)
        fprintf(stderr,
                "tokendraw: %s: warning: the bytes after the last array are not .npy, and are "
                "ignored\n",
                path);
    return logits;
}
