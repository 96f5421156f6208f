/* What a sample knows of its thread besides the frames. A profile's stack carries it, so that it is summed,
 * filtered and recorded with that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct profile;

/* Two are the same lock if their bytes are equal. */
struct lock_id {
    const char *name; /* "mutex accounts_lock"; NULL for no lock */
    uint64_t address;
    uint64_t pid; /* of the process that has it there; 0 for a lock on a file */
};

enum { MOST_HELD_LOCKS = 64 };

/* Equal ones of a profile are equal pointers. */
struct stack_context {
    const char *title; /* of its process; or NULL */
    struct lock_id awaited;
    uint64_t held_count;
    struct lock_id held[]; /* those that it holds while another thread waits for them */
};

/* The profile's own, with its copies of the texts. Leaves out the locks beyond MOST_HELD_LOCKS. NULL where it
 * would be empty. */
const struct stack_context *profile_add_context(struct profile *profile, const char *title,
                                                struct lock_id awaited, const struct lock_id *held,
                                                size_t held_count);
/* The same frames with another context. */
uint32_t profile_stack_in_context(struct profile *profile, uint32_t stack,
                                  const struct stack_context *context);

static inline bool lock_id_equal(struct lock_id a, struct lock_id b)
{
    return a.name == b.name && a.address == b.address && a.pid == b.pid;
}

/* Never NULL. */
static inline const struct stack_context *context_or_none(const struct stack_context *context)
{
    static const struct stack_context none;
    return context ?: &none;
}
