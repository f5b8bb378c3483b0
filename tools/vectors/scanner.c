#include "scanner.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool is_separator(char letter) { return letter == ' ' || letter == ':' || letter == '\r'; }

/* Moves past the next word, and returns its length. */
static size_t skip_word(scanner *line) {
    while (line->at < line->end && is_separator(*line->at))
        line->at++;
    const char *start = line->at;
    while (line->at < line->end && !is_separator(*line->at))
        line->at++;
    return (size_t)(line->at - start);
}

size_t words_left(scanner line) {
    size_t count = 0;
    while (skip_word(&line))
        count++;
    return count;
}

bool scan_line(line_source *source, scanner *line) {
    while (source->at < source->end) {
        const char *newline = memchr(source->at, '\n', (size_t)(source->end - source->at));
        *line = (scanner){source->at, newline ? newline : source->end, false};
        source->at = newline ? newline + 1 : source->end;
        source->line_number++;
        if (words_left(*line) && *line->at != '#')
            return true;
    }
    return false;
}

scanned_word scan_word(scanner *line) {
    scanned_word word = {""};
    size_t length = skip_word(line);
    if (length == 0 || length >= sizeof word.text)
        line->faulty = true;
    else
        memcpy(word.text, line->at - length, length);
    return word;
}

bool scan_keyword(scanner *line, const char *keyword) {
    scanner ahead = *line;
    if (strcmp(scan_word(&ahead).text, keyword) != 0)
        return false;
    *line = ahead;
    return true;
}

uint32_t scan_choice(scanner *line, const char *const *names) {
    scanned_word word = scan_word(line);
    for (uint32_t i = 0; names[i]; i++)
        if (strcmp(word.text, names[i]) == 0)
            return i;
    line->faulty = true;
    return 0;
}

uint64_t scan_unsigned(scanner *line, uint64_t most) {
    scanned_word word = scan_word(line);
    char *rest;
    errno = 0;
    uint64_t value = strtoull(word.text, &rest, 10);
    line->faulty |= *rest || errno || word.text[0] == '-' || value > most;
    return line->faulty ? 0 : value;
}

uint32_t scan_32_bits(scanner *line) {
    scanned_word word = scan_word(line);
    char *rest;
    long long value = strtoll(word.text, &rest, 10);
    line->faulty |= *rest || value < INT32_MIN || value > UINT32_MAX;
    return (uint32_t)value;
}

float scan_float(scanner *line) {
    scanned_word word = scan_word(line);
    char *rest;
    float value = strtof(word.text, &rest);
    line->faulty |= *rest != '\0';
    return value;
}

double scan_double(scanner *line) {
    scanned_word word = scan_word(line);
    char *rest;
    double value = strtod(word.text, &rest);
    line->faulty |= *rest != '\0';
    return value;
}
