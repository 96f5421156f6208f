#include "diagnose/wait_internals.h"

#include "base/text.h"
#include "symbols/symbols.h"

#include <string.h>

bool is_wait_helper(const char *name)
{
    static const char *const prefixes[] = {/* glibc */
                                           "__futex_", "__lll_", "do_futex_wait", "__syscall_cancel",
                                           "__internal_syscall_cancel",
                                           /* musl */
                                           "__syscall_cp", "__cp_", "__timedwait", NULL};
    return name &&
           (text_starts_with_any(name, prefixes) || strcmp(name, "sccp") == 0 || strcmp(name, "__wait") == 0);
}

bool wait_level_is_internal(const struct wait_levels *levels, size_t level)
{
    const char *name = levels->at[level].name;
    if (!name)
        return levels->in_system_library;
    /* musl makes each plain wait through its timed form. */
    if (is_thread_library_function(name))
        return strstr(name, "timed") != NULL;
    return is_wait_helper(name) || text_starts_with(name, levels->in_system_library ? "_" : "__");
}

bool is_thread_library_function(const char *name)
{
    /* Not all of "pthread_": programs often call a thread's function pthread_worker or the like. */
    static const char *const prefixes[] = {
        "pthread_mutex_", "pthread_cond_",     "pthread_rwlock_",   "pthread_barrier_", "pthread_spin_",
        "pthread_join",   "pthread_timedjoin", "pthread_clockjoin", "pthread_once",     "pthread_create",
        "pthread_exit",   "sem_wait",          "sem_timedwait",     "sem_clockwait",    NULL};
    return name && text_starts_with_any(name, prefixes);
}

/* These call only the program. They are next to a wait where main() or a handler ended in a tail call. */
static bool calls_program(const char *name)
{
    return name && (text_starts_with(name, "__libc_start_") || strcmp(name, SIGNAL_FRAME_NAME) == 0);
}

static bool is_called_by_library(const struct wait_levels *levels, size_t level)
{
    return levels->at[level + 1].module == levels->at[level].module &&
           !calls_program(levels->at[level + 1].name) &&
           (levels->in_system_library || is_wait_helper(levels->at[level].name) ||
            wait_level_is_internal(levels, level + 1) ||
            is_thread_library_function(levels->at[level + 1].name));
}

bool wait_level_is_in_library(const struct wait_levels *levels, size_t level)
{
    return levels->in_system_library || level > 0 || is_thread_library_function(levels->at[level].name);
}

size_t wait_public_level(const struct wait_levels *levels)
{
    for (size_t level = 0; level < levels->count; level++)
        if (!wait_level_is_internal(levels, level) ||
            (level + 1 < levels->count && !is_called_by_library(levels, level)))
            return level;
    /* A thread of the library's own, which has made no public call. */
    return 0;
}
