#include "unwind/unwind.h"

#include "base/memory.h"
#include "unwind/modules/address_space.h"

#include <stdlib.h>

enum {
    MAX_STACKS = 64, /* that one walk may pass through */
    MAX_SIGNAL_FRAME_BYTES = 1 << 16,
    MAX_FRAME_BYTES = 1 << 30,
    USUAL_STACK_BYTES = 8 << 20,
    STALE_STACK_BYTES = 1 << 20, /* below sp, where old frames lie that a corrupt fp may point to */
};

struct stack_range {
    uint64_t low, high;
};

struct walker {
    struct address_space *space;
    struct unwinder *unwinder;
    enum walk_source source;
    bool cached_only;
    struct walk walk;
    struct code_position position;
    uint64_t sp;
    struct region region; /* of the frame before, and so most likely of this one */
    bool fp_just_derived;
    struct stack_range *stacks; /* those passed through, MAX_STACKS at most */
    size_t last_stack;
};

struct unwinder *unwinder_create(const struct unwind_host *host)
{
    struct unwinder *unwinder = NEW(struct unwinder);
    unwinder->host = *host;
    unwinder->stepper = stepper_create(&unwinder->host);
    module_table_init(&unwinder->modules, &unwinder->host, unwinder->stepper);
    unwinder->frames = reallocate(NULL, MAX_STACK_DEPTH, sizeof *unwinder->frames);
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    module_table_clear(&unwinder->modules);
    stepper_destroy(unwinder->stepper);
    free(unwinder->frames);
    free(unwinder->visits);
    free(unwinder);
}

void unwinder_close_idle_modules(struct unwinder *unwinder)
{
    module_table_close_idle(&unwinder->modules);
}

/* Gives false, which stops the walk. */
static bool end_walk(struct walker *walker, enum walk_end end)
{
    /* A derived fp is trusted only if it leads to a true return address. */
    walker->walk.end = end == WALK_NO_RULE && walker->fp_just_derived ? WALK_NEEDS_REGISTER : end;
    return false;
}

static struct code_position module_position(const struct walker *walker)
{
    return (struct code_position){walker->position.pc - walker->region.bias, walker->position.is_return};
}

__attribute__((noinline)) static struct site site_without_file(const struct walker *walker)
{
    /* A library that cannot be read may keep no frame pointer, and following one would skip frames. */
    if (!walker->region.is_generated)
        return (struct site){.kind = SITE_NO_RULE};
    struct code code = {.read = address_space_read, .source = walker->space};
    return site_in_generated_code(&code, walker->position, walker->unwinder->stepper);
}

static bool enter_cached_region(struct walker *walker, uint64_t address)
{
    const struct region *region = &walker->region;
    if (!address_space_find_cached(walker->space, address, &walker->region))
        return end_walk(walker, WALK_NOT_CACHED);
    *APPEND(walker->unwinder->visits, walker->walk.visit_count) =
        (struct code_visit){address, region->bias, region->module};
    return true;
}

static bool enter_region(struct walker *walker, uint64_t address)
{
    if (walker->cached_only)
        return enter_cached_region(walker, address);
    if (!address_space_find(walker->space, address, walker->walk.depth == 0, &walker->region))
        return end_walk(walker, WALK_NO_RULE);
    if (walker->source != WALK_SNAPSHOT || !address_space_is_unsettled(walker->space, address))
        return true;
    walker->walk.met_unsettled_code = true;
    return address_space_snapshot_shows(walker->space, address) || end_walk(walker, WALK_NEEDS_MAPS);
}

static bool add_frame(struct walker *walker, struct site *site)
{
    struct region *region = &walker->region;
    uint64_t address = walker->position.pc - walker->position.is_return;
    if (address - region->start >= region->end - region->start && !enter_region(walker, address))
        return false;
    if (walker->cached_only && region->sites && !site_table_has(region->sites, module_position(walker))) {
        /* A leaf is a true frame, whatever its rule. */
        if (walker->walk.depth == 0)
            walker->unwinder->frames[walker->walk.depth++] =
                (struct frame){address - region->bias, region->module};
        return end_walk(walker, WALK_NOT_CACHED);
    }
    *site =
        region->sites ? site_table_find(region->sites, module_position(walker)) : site_without_file(walker);
    if (site->kind == SITE_NO_CALL)
        return end_walk(walker, WALK_NO_RULE);
    if (walker->walk.depth == MAX_STACK_DEPTH)
        return end_walk(walker, WALK_TOO_DEEP);
    walker->fp_just_derived = false;
    walker->unwinder->frames[walker->walk.depth++] = (struct frame){
        .address = (site->uncalled ? walker->position.pc : address) - region->bias, .module = region->module};
    return true;
}

static bool is_root(const struct walker *walker, const struct site *site)
{
    uint64_t result;
    return site->kind == SITE_ROOT ||
           (site->kind == SITE_CLONE_RETURN &&
            stepper_register(walker->unwinder->stepper, REGISTER_RESULT, &result) && result == 0);
}

static bool derive_fp(struct walker *walker)
{
    int64_t offset;
    if (!walker->region.sites || walker->cached_only ||
        !site_table_fp_offset(walker->region.sites, module_position(walker), &offset))
        return false;
    stepper_supply_fp(walker->unwinder->stepper, walker->sp + (uint64_t)offset);
    walker->fp_just_derived = true;
    return true;
}

/* A walk climbs each stack once, so it cannot loop. */
static bool climb(struct walker *walker, const struct site *site, uint64_t sp)
{
    struct stack_range *stack = &walker->stacks[walker->last_stack];
    if (sp - walker->sp < (site->other_stack ? MAX_SIGNAL_FRAME_BYTES : MAX_FRAME_BYTES)) {
        stack->high = sp;
        return sp > walker->sp || !walker->position.is_return;
    }
    if (walker->last_stack + 1 == MAX_STACKS || (!site->other_stack && stack->low - sp < STALE_STACK_BYTES))
        return false;
    for (size_t i = 0; i <= walker->last_stack; i++)
        if (sp >= walker->stacks[i].low && sp <= walker->stacks[i].high)
            return false;
    walker->stacks[++walker->last_stack] = (struct stack_range){sp, sp};
    return true;
}

static bool leave_frame(struct walker *walker, const struct site *site)
{
    if (is_root(walker, site))
        return end_walk(walker, WALK_ROOT);
    if (!site->rule)
        return end_walk(walker, WALK_NO_RULE);
    struct step step;
    enum step_outcome outcome = stepper_step(walker->unwinder->stepper, site->rule, &step);
    if (outcome == STEP_NEEDS_FP && derive_fp(walker))
        outcome = stepper_step(walker->unwinder->stepper, site->rule, &step);
    if (outcome != STEP_DONE)
        return end_walk(walker, outcome == STEP_LEFT_COPY ? WALK_LEFT_COPY
                                : outcome == STEP_FAILED  ? WALK_NO_RULE
                                                          : WALK_NEEDS_REGISTER);
    /* Only a frame that has called nothing can have its return address in a register. */
    if ((walker->position.is_return && !step.read_stack) || !climb(walker, site, step.sp))
        return end_walk(walker, WALK_NO_RULE);
    walker->position = (struct code_position){.pc = step.pc, .is_return = !site->interrupts};
    walker->sp = step.sp;
    return true;
}

static struct walk walk_once(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                             enum walk_source source, bool cached_only)
{
    struct unwinder *unwinder = address_space_unwinder(space);
    uint64_t pc = snapshot->registers.pc, sp = snapshot->registers.sp;
    struct stack_range stacks[MAX_STACKS];
    stacks[0] = (struct stack_range){sp, sp};
    struct walker walker = {.space = space,
                            .unwinder = unwinder,
                            .source = source,
                            .cached_only = cached_only,
                            .walk = {.frames = unwinder->frames, .end = WALK_NO_RULE},
                            .position = {.pc = pc},
                            .sp = sp,
                            .stacks = stacks};
    address_space_begin_walk(space, tid, source == WALK_SNAPSHOT && !cached_only ? snapshot : NULL);
    struct site site;
    if (stepper_begin(unwinder->stepper, tid, snapshot, source))
        while (add_frame(&walker, &site) && leave_frame(&walker, &site))
            continue;
    if (walker.walk.end != WALK_ROOT && !cached_only)
        address_space_doubt(space, pc);
    walker.walk.stack_low = stacks[walker.last_stack].low;
    walker.walk.stack_top = stacks[walker.last_stack].high;
    for (size_t i = 0; i <= walker.last_stack; i++)
        walker.walk.largest_stack_size = MAX(walker.walk.largest_stack_size, stacks[i].high - stacks[i].low);
    walker.walk.visits = unwinder->visits;
    return walker.walk;
}

/* A snapshot from before an exec gives itself away by its stack, which has gone. It may well fit the new
 * code, if both programs have fixed addresses. Where the stack has one too, nothing tells. */
static bool may_predate_exec(const struct address_space *space, const struct walk *walk, uint64_t sp)
{
    if (address_space_changed_after_snapshot(space))
        return FIXED_STACK_TOP - sp < USUAL_STACK_BYTES || address_space_lacks(space, sp);
    return walk->end != WALK_ROOT && address_space_lacks(space, sp);
}

/* The mappings of a process that has ended cannot be checked. A walk that does not fit them may be of a
 * program that it became later. */
static bool may_follow_exec(const struct address_space *space, const struct walk *walk)
{
    return walk->end != WALK_ROOT && address_space_has_ended(space);
}

struct walk unwind_stack(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                         enum walk_source source)
{
    struct walk walk = walk_once(space, tid, snapshot, source, false);
    /* A thread that stands still is in the new code. A snapshot may be from before the change, or after. */
    if (source != WALK_SNAPSHOT && address_space_was_replaced(space))
        walk = walk_once(space, tid, snapshot, source, false);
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
