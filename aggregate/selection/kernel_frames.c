#include "aggregate/selection/kernel_frames.h"

#include "base/text.h"

static bool is_kernel(const struct profile *profile, uint32_t module)
{
    return module != NO_ID && profile->modules[module].kind == MODULE_KERNEL;
}

bool profile_has_kernel(const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->module_count; id++)
        if (is_kernel(profile, id))
            return true;
    return false;
}

bool function_is_kernel(const struct profile *profile, const struct profile_function *function)
{
    return is_kernel(profile, function->module);
}

bool label_is_kernel(const struct selection *selection, uint32_t label)
{
    uint32_t function = selection->labels[label].function;
    return function != NO_ID && is_kernel(selection->profile, selection->profile->functions[function].module);
}

struct stack stack_user_part(const struct profile *profile, const struct stack *stack)
{
    struct stack part = *stack;
    for (; part.depth > 0 && is_kernel(profile, profile->locations[*part.locations].module); part.depth--)
        part.locations++;
    return part;
}

struct path path_user_part(const struct selection *selection, const struct path *path)
{
    struct path part = *path;
    while (part.depth > 0 && label_is_kernel(selection, part.steps[part.depth - 1].label))
        part.depth--;
    return part.depth ? part : *path;
}

const char *path_kernel_wait(const struct selection *selection, const struct path *path)
{
    static const char *const scheduler[] = {
        "schedule", "__schedule", "io_schedule", "__switch_to", "finish_task_switch", "context_switch", NULL};
    const struct profile *profile = selection->profile;
    const struct stack *stack = &profile->stacks[path->stack];
    uint32_t depth = stack->depth - stack_user_part(profile, stack).depth;
    for (uint32_t level = 0; level < depth; level++) {
        const char *name =
            profile->functions[profile->locations[stack->locations[level]].places->function].name;
        if (!text_starts_with_any(name, scheduler))
            return name;
    }
    return NULL;
}
