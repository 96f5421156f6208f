#include "aggregate/stack_context.h"

#include "aggregate/profile.h"
#include "base/memory.h"
#include "base/scope.h"

static struct lock_id own_lock(struct profile *profile, struct lock_id lock)
{
    return lock.name ? (struct lock_id){profile_text(profile, lock.name), lock.address, lock.pid}
                     : (struct lock_id){0};
}

const struct stack_context *profile_add_context(struct profile *profile, const char *title,
                                                struct lock_id awaited, const struct lock_id *held,
                                                size_t held_count)
{
    bool has_title = title && *title;
    if (!has_title && !awaited.name && held_count == 0)
        return NULL;
    held_count = MIN(held_count, MOST_HELD_LOCKS);
    size_t size = sizeof(struct stack_context) + held_count * sizeof *held;
    SCOPED(free_memory) struct stack_context *context = allocate(1, size);
    context->title = has_title ? profile_text(profile, title) : NULL;
    context->awaited = own_lock(profile, awaited);
    context->held_count = held_count;
    for (size_t i = 0; i < held_count; i++)
        context->held[i] = own_lock(profile, held[i]);
    return intern_key(&profile->contexts, intern(&profile->contexts, context, size, NULL));
}

uint32_t profile_stack_in_context(struct profile *profile, uint32_t stack,
                                  const struct stack_context *context)
{
    struct stack changed = profile->stacks[stack];
    if (changed.context == context)
        return stack;
    changed.context = context;
    return profile_intern_stack(profile, changed);
}
