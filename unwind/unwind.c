#include "unwind/unwind.h"

#include "base/clock.h"
#include "base/memory.h"
#include "unwind/walk.h"

#include <stdlib.h>

enum { USUAL_STACK_BYTES = 8 << 20 };

struct unwinder *unwinder_create(const struct unwind_host *host)
{
    struct unwinder *unwinder = NEW(struct unwinder);
    unwinder->host = *host;
    unwinder->cursor = cursor_create();
    module_table_init(&unwinder->modules, &unwinder->host, unwinder->cursor);
    unwinder->frames = reallocate(NULL, MAX_STACK_DEPTH, sizeof *unwinder->frames);
    unwinder->frame_sps = reallocate(NULL, MAX_STACK_DEPTH, sizeof *unwinder->frame_sps);
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    module_table_clear(&unwinder->modules);
    cursor_destroy(unwinder->cursor);
    free(unwinder->frames);
    free(unwinder->frame_sps);
    free(unwinder->visits);
    free(unwinder);
}

uint32_t unwinder_take_module_id(struct unwinder *unwinder)
{
    return unwinder->modules.next_id++;
}

void unwinder_close_idle_modules(struct unwinder *unwinder)
{
    module_table_close_idle(&unwinder->modules);
}

uint32_t unwinder_add_listed_module(struct unwinder *unwinder, struct target_process *process,
                                    enum module_kind kind, const char *path)
{
    return module_table_add_fileless(&unwinder->modules, process, kind, path);
}

void unwinder_remove_listed_module(struct unwinder *unwinder, uint32_t module)
{
    module_table_remove_generated(&unwinder->modules, module);
}

/* A snapshot from before an exec can seem to fit the new program, if both have fixed addresses. The sign is
 * that its sp is no longer mapped. Without address randomization there is no sign, so it is dropped too. */
static bool may_predate_exec(const struct address_space *space, const struct walk *walk, uint64_t sp)
{
    if (address_space_changed_after_snapshot(space))
        return FIXED_STACK_TOP - sp < USUAL_STACK_BYTES || address_space_lacks(space, sp);
    return walk->end != WALK_ROOT && address_space_lacks(space, sp);
}

/* The mappings of a process that has ended cannot be read again. A snapshot that does not unwind with them
 * may be from after an exec that we did not see. */
static bool may_follow_exec(const struct address_space *space, const struct walk *walk)
{
    return walk->end != WALK_ROOT && address_space_has_ended(space);
}

/* A VM's walker goes by what it has cached, and checks all of that at once afterwards. */
static struct walk walk_checked(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                                enum walk_source source)
{
    enum { MOST_TRIES = 3 };
    struct vm_walker *vm = address_space_vm(space);
    if (!vm)
        return walk_once(space, tid, snapshot, source, false);
    enum vm_verdict verdict = VM_FRAMES_OUTDATED;
    struct walk walk;
    for (int tries = 0; tries < MOST_TRIES && verdict == VM_FRAMES_OUTDATED; tries++) {
        address_space_process(space)->tid = tid;
        vm->begin(vm, source == WALK_SNAPSHOT ? snapshot->taken_ns : monotonic_ns(), source == WALK_SNAPSHOT);
        walk = walk_once(space, tid, snapshot, source, false);
        verdict = vm->end(vm);
    }
    return verdict == VM_FRAMES_TRUE
               ? walk
               : (struct walk){walk.frames, walk.frame_sps, .end = WALK_STALE, .vm_may_have_changed = true};
}

struct walk unwind_stack(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                         enum walk_source source)
{
    struct walk walk = walk_checked(space, tid, snapshot, source);
    /* A module was replaced. A thread that is not running is in the new one, so its walk can be repeated. A
     * snapshot may be from before or after, and is dropped. */
    if (source != WALK_SNAPSHOT && address_space_was_replaced(space))
        walk = walk_checked(space, tid, snapshot, source);
    if ((walk.depth == 0 && walk.end != WALK_NEEDS_MAPS) || address_space_was_replaced(space) ||
        (source == WALK_SNAPSHOT &&
         (may_predate_exec(space, &walk, snapshot->registers.sp) || may_follow_exec(space, &walk)))) {
        walk.end = WALK_STALE;
        walk.depth = 0;
    }
    return walk;
}

struct walk unwind_cached(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                          enum walk_source source)
{
    return walk_once(space, tid, snapshot, source, true);
}

bool unwind_confirm(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                    const struct code_visit *visits, size_t visit_count)
{
    address_space_begin_walk(space, tid, snapshot);
    for (size_t i = 0; i < visit_count; i++) {
        struct region region;
        if (!address_space_find(space, visits[i].address, i == 0, &region) ||
            region.module != visits[i].module || region.bias != visits[i].bias ||
            address_space_is_unsettled(space, visits[i].address))
            return false;
    }
    return !address_space_was_replaced(space);
}
