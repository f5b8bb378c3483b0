/* The lines, words and numbers of a file of test vectors. */
#ifndef VECTORS_SCANNER_H
#define VECTORS_SCANNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What is left of one line. A fault sticks, so that a caller checks once, at the line's end. */
typedef struct {
    const char *at, *end;
    bool faulty;
} scanner;

typedef struct {
    char text[64];
} scanned_word;

typedef struct {
    const char *at, *end;
    size_t line_number;
} line_source;

/* Skips comments and empty lines. False at the end of the text. */
bool scan_line(line_source *source, scanner *line);

size_t words_left(scanner line);
/* Takes the next word only if it is this one. */
bool scan_keyword(scanner *line, const char *keyword);
scanned_word scan_word(scanner *line);
/* The next word's index in `names`, which end with NULL. */
uint32_t scan_choice(scanner *line, const char *const *names);
uint64_t scan_unsigned(scanner *line, uint64_t most);
/* The bits of an int32_t or a uint32_t. */
uint32_t scan_32_bits(scanner *line);
float scan_float(scanner *line);
double scan_double(scanner *line);

#endif
