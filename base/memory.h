/* Allocation that does not fail: running out of memory aborts. */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define UNUSED __attribute__((unused))

/* Zeroed, and never NULL. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
__attribute__((returns_nonnull)) void *duplicate(const void *memory, size_t size);

#define NEW(type) ((type *)allocate(1, sizeof(type)))

/* Adds an item to an array that only APPEND has allocated, and gives its address, uninitialised:
 * `*APPEND(rows, row_count) = row;`. The array may move. The count may be lowered at any time. */
#define APPEND(array, count) \
    ((array) = array_make_room((array), (count), sizeof(__typeof__(*(array)))), &(array)[(count)++])

/* The capacity is the count's next power of two, so nobody has to store it. */
__attribute__((returns_nonnull)) static inline void *array_make_room(void *array, size_t count, size_t size)
{
    enum { FIRST_CAPACITY = 8 };
    if (!array)
        return reallocate(NULL, FIRST_CAPACITY, size);
    if (count >= FIRST_CAPACITY && (count & (count - 1)) == 0)
        return reallocate(array, 2 * count, size);
    return array;
}

/* Binary search. `condition`, an expression in `index`, holds for the first few of `count` items and for no
 * later one. Gives how many those are. */
#define COUNT_LEADING(index, count, condition)                                                 \
    ({                                                                                         \
        size_t low_ = 0;                                                                       \
        for (size_t high_ = (count); low_ < high_;) {                                          \
            size_t index = low_ + (high_ - low_) / 2; /* NOLINT(bugprone-macro-parentheses) */ \
            if (condition)                                                                     \
                low_ = (index) + 1;                                                            \
            else                                                                               \
                high_ = (index);                                                               \
        }                                                                                      \
        low_;                                                                                  \
    })

/* For qsort comparators: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* qsort, which may not be handed the null pointer of an empty array. */
void sort(void *array, size_t count, size_t size, int (*compare)(const void *, const void *));
