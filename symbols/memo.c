#include "symbols/memo.h"

#include "base/memory.h"

#include <stdlib.h>

void *memo_record(struct memo *memo, const void *key, size_t size, bool *added)
{
    uint32_t id = intern(&memo->keys, &key, sizeof key, added);
    if (*added)
        *APPEND(memo->records, memo->count) = allocate(1, size);
    return memo->records[id];
}

void memo_clear(struct memo *memo, void (*clear)(void *record))
{
    for (size_t i = 0; i < memo->count; i++) {
        if (clear)
            clear(memo->records[i]);
        free(memo->records[i]);
    }
    free(memo->records);
    intern_clear(&memo->keys);
    *memo = (struct memo){0};
}
