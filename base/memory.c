#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 8 };

static void *checked(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

void *duplicate(const void *memory, size_t size)
{
    void *copy = reallocate(NULL, size, 1);
    return size ? memcpy(copy, memory, size) : copy;
}

/* The capacity is the count's next power of two, so nobody has to store it. */
void *array_make_room(void *array, size_t count, size_t size)
{
    if (!array)
        return reallocate(NULL, FIRST_CAPACITY, size);
    if (count >= FIRST_CAPACITY && (count & (count - 1)) == 0)
        return reallocate(array, 2 * count, size);
    return array;
}

void sort(void *array, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(array, count, size, compare);
}
