/* Finds what a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* `struct spelling guess = {.typed = word};`, then offer each known word. */
struct spelling {
    const char *typed;
    const char *best; /* NULL while nothing is near */
    size_t distance;
};

void spelling_offer(struct spelling *guess, const char *known);
