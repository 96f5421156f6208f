/* Tells the call that a program waits in, as pthread_cond_wait, from the C library's functions under it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No C library goes deeper than this below a public call. */
enum { WAIT_LEVELS = 8 };

/* The real functions at a stack's leaf end, leaf first. */
struct wait_levels {
    struct {
        const char *name; /* NULL where it has none */
        uint32_t module;
    } at[WAIT_LEVELS];
    size_t count;
    bool in_system_library; /* the leaf is; otherwise libc is linked statically, and known by names alone */
};

/* Whether it is one of the functions through which a C library makes its blocking calls. Nobody else calls
 * those. */
bool is_wait_helper(const char *name);
/* pthread_join and the like. */
bool is_thread_library_function(const char *name);
/* Whether a wait is to be listed by this level's caller, if that is the library's too. */
bool wait_level_is_internal(const struct wait_levels *levels, size_t level);
/* For the public level: whether it is known to be the library's, and not a system call of the program's own.
 */
bool wait_level_is_in_library(const struct wait_levels *levels, size_t level);
/* The innermost level that is public; or the library's outermost, where a tail call has left none. */
size_t wait_public_level(const struct wait_levels *levels);
