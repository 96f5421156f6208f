/* Remembers one record for each address of ours. A zeroed memo is empty. */
#pragma once

#include "base/intern.h"

struct memo {
    struct intern_table keys;
    void **records; /* in the order of their making */
    size_t count;
};

/* The record for `key`, which never moves. A new one is `size` zeroed bytes, and sets `*added`. */
void *memo_record(struct memo *memo, const void *key, size_t size, bool *added);
/* `clear`, unless NULL, is called on each record before that is freed. */
void memo_clear(struct memo *memo, void (*clear)(void *record));
