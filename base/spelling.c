#include "base/spelling.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LONGEST_WORD = 40 };

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The edit distance: how many letters must be added, dropped, changed or swapped. */
static size_t edits_between(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            size_t changed = edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]);
            edits[i][j] = MIN(changed, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                edits[i][j] = MIN(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[a_length][b_length];
}

void spelling_offer(struct spelling *guess, const char *known)
{
    size_t typed_length = strlen(guess->typed), known_length = strlen(known);
    if (typed_length > LONGEST_WORD || known_length > LONGEST_WORD)
        return;
    size_t distance = edits_between(guess->typed, typed_length, known, known_length);
    bool contains = typed_length >= 3 && (strcasestr(known, guess->typed) || strcasestr(guess->typed, known));
    if ((contains || distance * 3 <= known_length) && (!guess->best || distance < guess->distance)) {
        guess->best = known;
        guess->distance = distance;
    }
}
