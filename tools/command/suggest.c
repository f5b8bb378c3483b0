#include "suggest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#define NAME_ROOM 40

/* Drops leading dashes, an =value, capitals and the difference between _ and -. */
static size_t normalize(const char *name, char plain[NAME_ROOM]) {
    size_t length = 0;
    for (name += strspn(name, "-"); *name && *name != '=' && length + 1 < NAME_ROOM; name++)
        plain[length++] = (char)(*name == '_' ? '-' : tolower((unsigned char)*name));
    plain[length] = '\0';
    return length;
}

/* Levenshtein's distance, keeping one row of the table. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[NAME_ROOM], length = strlen(b);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (*a != b[j - 1]);
            size_t add_or_drop = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replace < add_or_drop ? replace : add_or_drop;
        }
    }
    return row[length];
}

/* Lower is nearer, and SIZE_MAX is unrelated. */
static size_t remoteness(const char *typed_name, const char *known_name) {
    char typed[NAME_ROOM] = "", known[NAME_ROOM] = "";
    size_t typed_length = normalize(typed_name, typed), known_length = normalize(known_name, known);
    size_t shorter = typed_length < known_length ? typed_length : known_length;
    size_t longer = typed_length + known_length - shorter;
    size_t distance = edit_distance(typed, known);
    bool same_start = shorter >= 3 && strncmp(typed, known, shorter) == 0;
    /* An abbreviation beats any misspelling: "temp" means "temperature", not the nearer "step". */
    if (same_start && typed_length <= known_length)
        return distance;
    bool alike = distance < shorter && distance <= (longer + 2) / 3;
    return same_start || alike ? NAME_ROOM + distance : SIZE_MAX;
}

const char *nearest_name(const char *typed, const char *const *names, size_t count) {
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t score = remoteness(typed, names[i]);
        if (score < least) {
            least = score;
            nearest = names[i];
        }
    }
    return nearest;
}
