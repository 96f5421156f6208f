#include "aggregate/selection/interpreter_frames.h"

#include "runtime/runtime.h"

bool profile_has_interpreter(const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->module_count; id++)
        if (module_is_listed(profile->modules[id].kind))
            return true;
    return false;
}

bool label_is_listed(const struct selection *selection, uint32_t label)
{
    const struct profile *profile = selection->profile;
    uint32_t function = selection->labels[label].function;
    uint32_t module = function == NO_ID ? NO_ID : profile->functions[function].module;
    return module != NO_ID && module_is_listed(profile->modules[module].kind);
}

struct profile_stack {
    const struct profile *profile;
    const uint32_t *locations;
};

static struct shown_module module_at(const void *context, size_t level)
{
    const struct profile_stack *stack = context;
    uint32_t id = stack->profile->locations[stack->locations[level]].module;
    if (id == NO_ID)
        return (struct shown_module){.id = id, .path = ""};
    return (struct shown_module){id, stack->profile->modules[id].kind, stack->profile->modules[id].path};
}

static const char *function_at(const void *context, size_t level)
{
    const struct profile_stack *stack = context;
    const struct location *location = &stack->profile->locations[stack->locations[level]];
    uint32_t count = location->place_count;
    return count ? stack->profile->functions[location->places[count - 1].function].name : NULL;
}

bool *find_interpreter_frames(const struct profile *profile, const struct stack *stack)
{
    return runtime_find_hidden_frames(&(struct shown_stack){
        stack->depth, module_at, function_at, &(struct profile_stack){profile, stack->locations}});
}
