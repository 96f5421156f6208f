#include "aggregate/selection/wait_frames.h"

#include "aggregate/selection/kernel_frames.h"
#include "aggregate/selection/system_code.h"
#include "base/memory.h"
#include "diagnose/wait_internals.h"

static const char *real_name(const struct profile *profile, const struct location *location)
{
    if (location->place_count == 0)
        return NULL;
    const struct profile_function *function =
        &profile->functions[location->places[location->place_count - 1].function];
    return function->named ? function->name : NULL;
}

/* The other states are also those of a page fault, or of a stop, at any instruction. */
static bool is_in_call(enum state state)
{
    return state == STATE_LOCK || state == STATE_CONDITION || state == STATE_IO || state == STATE_POLL ||
           state == STATE_SLEEP || state == STATE_CHILD || state == STATE_GIL || state == STATE_SAFEPOINT;
}

bool *find_wait_locations(const struct profile *profile)
{
    bool *waits = allocate(profile->location_count, sizeof *waits);
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const char *name = real_name(profile, &profile->locations[id]);
        waits[id] = name && *name == '_' && is_wait_helper(name);
    }
    for (uint32_t id = 0; id < profile->tally_count; id++) {
        const struct tally *tally = &profile->tallies[id];
        if (!is_in_call(tally->state))
            continue;
        struct stack stack = stack_user_part(profile, &profile->stacks[tally->stack]);
        if (stack.depth > 0)
            waits[stack.locations[0]] = true;
    }
    return waits;
}

struct stack_position find_public_call(const struct profile *profile, const bool *wait_locations,
                                       const struct stack *stack)
{
    if (stack->depth == 0 || !wait_locations[stack->locations[0]])
        return (struct stack_position){0};
    uint32_t module = profile->locations[stack->locations[0]].module;
    struct wait_levels levels = {.count = MIN(stack->depth, WAIT_LEVELS),
                                 .in_system_library =
                                     module != NO_ID && module_is_system(&profile->modules[module])};
    for (size_t i = 0; i < levels.count; i++) {
        const struct location *location = &profile->locations[stack->locations[i]];
        levels.at[i].name = real_name(profile, location);
        levels.at[i].module = location->module;
    }
    uint32_t level = wait_public_level(&levels),
             places = profile->locations[stack->locations[level]].place_count;
    /* What was inlined in the library's function is internal too. */
    return (struct stack_position){level,
                                   places > 0 && wait_level_is_in_library(&levels, level) ? places - 1 : 0};
}
