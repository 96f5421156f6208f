/* How much of a thread's stack to copy, going by its earlier walks. The main loop writes these figures while
 * a CPU worker reads them. A mix of old and new ones costs a sample at worst. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { EXTRA_RANGES = 8 };

struct address_range {
    uint64_t start, end;
};

struct stack_extent {
    _Atomic uint64_t low, top;    /* what walks have passed through of the stack that the last one ended on */
    _Atomic uint64_t recent_size; /* the most that recent walks needed of one stack */
    _Atomic uint64_t extra[EXTRA_RANGES][2]; /* the latest ranges that a walk had to read beside its copy */
    atomic_uint extra_count;
};

/* Whether sp is in a stack that has been walked, so that its top is known and not guessed. */
bool stack_extent_knows(const struct stack_extent *extent, uint64_t sp);
/* Where a copy from sp up should end. */
uint64_t stack_extent_end(const struct stack_extent *extent, uint64_t sp);

/* `last` is the part of its outermost stack that a walk passed through, and `size` the most of any stack. */
void stack_extent_learn(struct stack_extent *extent, struct address_range last, uint64_t size, bool is_whole);
/* After a walk that left its copy, having passed through `size` of one stack. */
void stack_extent_grow(struct stack_extent *extent, uint64_t size);
void stack_extent_add_extra(struct stack_extent *extent, struct address_range range);
