#include "base/snapshot.h"

#include "base/scope.h"

#include <string.h>

const struct memory_copy *snapshot_find(const struct snapshot *snapshot, uint64_t address, size_t size,
                                        size_t first)
{
    for (size_t i = 0; i < snapshot->copy_count; i++) {
        const struct memory_copy *copy = &snapshot->copies[(first + i) % snapshot->copy_count];
        if (address - copy->address < copy->size && copy->size - (address - copy->address) >= size)
            return copy;
    }
    return NULL;
}

size_t snapshot_size(const struct snapshot *snapshot)
{
    size_t size = snapshot->maps ? strlen(snapshot->maps) : 0;
    for (size_t i = 0; i < snapshot->copy_count; i++)
        size += snapshot->copies[i].size;
    return size + (snapshot->heap_frames ? snapshot->heap_frames->size : 0);
}

void snapshot_clear(struct snapshot *snapshot)
{
    while (snapshot->copy_count > 0)
        free(snapshot->copies[--snapshot->copy_count].bytes);
    free(TAKE(snapshot->copies));
    free(TAKE(snapshot->maps));
    if (snapshot->heap_frames)
        snapshot->heap_frames->destroy(snapshot->heap_frames);
    snapshot->heap_frames = NULL;
}
