#include "diagnose/public_call.h"

#include "base/memory.h"
#include "diagnose/classify_wait.h"
#include "diagnose/wait_internals.h"

#include <string.h>
#include <sys/syscall.h>

/* Asks for no more names than wait_public_level() will look at. */
static struct wait_levels read_levels(const struct session *session, const struct frame *frames, size_t depth)
{
    if (depth == 0)
        return (struct wait_levels){0};
    const struct session_module *module = &session->modules[frames->module];
    struct wait_levels levels = {.in_system_library = is_runtime_module(module->path)};
    for (size_t i = 0; i < MIN(depth, WAIT_LEVELS); i++) {
        levels.at[levels.count++].module = frames[i].module;
        if (frames[i].module != frames->module)
            break;
        levels.at[i].name = symbols_function_name(module->symbols, frames[i].address);
        if (!wait_level_is_internal(&levels, i))
            break;
    }
    return levels;
}

size_t find_public_frame(const struct session *session, const struct frame *frames, size_t depth)
{
    struct wait_levels levels = read_levels(session, frames, depth);
    size_t level = wait_public_level(&levels);
    return wait_level_is_in_library(&levels, level) ? level : SIZE_MAX;
}

struct frame *restore_public_call(const struct session *session, const struct syscall_entry *call,
                                  const struct frame *frames, size_t *depth)
{
    /* Every other call is made by its public function, or under it. */
    if (call->number != SYS_futex && call->number != SYS_restart_syscall)
        return NULL;
    struct wait_levels levels = read_levels(session, frames, *depth);
    size_t level = wait_public_level(&levels), caller = level + 1;
    if (caller >= levels.count || !wait_level_is_internal(&levels, level))
        return NULL;
    struct frame missing = frames[level];
    struct symbols *library = session->modules[missing.module].symbols,
                   *program = session->modules[frames[caller].module].symbols;
    const char *name = symbols_callee_name(program, frames[caller].address);
    if (!name || !symbols_function_address(library, name, &missing.address))
        return NULL;
    /* Compared by the names that are shown, since the program may have called an alias. */
    const char *called = symbols_function_name(library, missing.address), *present = levels.at[level].name;
    if (!called || (present && strcmp(called, present) == 0))
        return NULL;
    /* The program's own shutdown(), which ended in a tail call too, is not the library's. */
    if (program != library && symbols_function_address(program, name, &(uint64_t){0}))
        return NULL;
    struct frame *whole = reallocate(NULL, *depth + 1, sizeof *whole);
    memcpy(whole, frames, caller * sizeof *whole);
    whole[caller] = missing;
    memcpy(whole + caller + 1, frames + caller, (*depth - caller) * sizeof *whole);
    ++*depth;
    return whole;
}
