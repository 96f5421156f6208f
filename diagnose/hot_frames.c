#include "diagnose/hot_frames.h"

#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/interpreter_frames.h"

#include <string.h>

void kept_stacks_add(struct kept_stacks *kept, const struct frame *frames, size_t depth)
{
    depth = MIN(depth, LEVELS_KEPT);
    if (kept->count < SAMPLES_KEPT)
        *APPEND(kept->stacks, kept->count) =
            (struct kept_stack){duplicate(frames, depth * sizeof *frames), depth};
}

void kept_stacks_clear(struct kept_stacks *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        free(kept->stacks[i].frames);
    free(kept->stacks);
    *kept = (struct kept_stacks){0};
}

/* Generated code without names has no known bounds, and so counts as one function. */
static uint32_t function_id(const struct session *session, struct intern_table *functions, struct frame frame)
{
    const struct session_module *module = &session->modules[frame.module];
    const char *name = module->kind == MODULE_ANONYMOUS || module_is_listed(module->kind)
                           ? NULL
                           : symbols_function_name(module->symbols, frame.address);
    if (!name) {
        struct symbol_answer answer = symbols_lookup_frame(module->symbols, frame);
        struct symbol_function function = answer.places[answer.place_count - 1].function;
        name = function.named || module->kind != MODULE_ANONYMOUS ? function.name : "";
    }
    return intern(functions, name, strlen(name), NULL);
}

struct function_tally {
    size_t samples, last_sample; /* that have it; the latter counts from 1 */
    size_t votes;                /* samples in which it is the innermost of those that most have */
};

struct hot_frames find_hot_frames(const struct session *session, const struct kept_stacks *kept)
{
    SCOPED(intern_clear) struct intern_table functions = {0};
    SCOPED(free_memory) uint32_t(*ids)[LEVELS_KEPT] = allocate(kept->count, sizeof *ids);
    SCOPED(free_memory) struct function_tally *tallies = allocate(kept->count * LEVELS_KEPT, sizeof *tallies);
    for (size_t i = 0; i < kept->count; i++) {
        const struct kept_stack *stack = &kept->stacks[i];
        SCOPED(free_memory) bool *hidden = session_interpreter_frames(session, stack->frames, stack->depth);
        for (size_t level = 0; level < stack->depth; level++) {
            ids[i][level] = function_id(session, &functions, stack->frames[level]);
            struct function_tally *tally = &tallies[ids[i][level]];
            if (hidden && hidden[level])
                continue;
            tally->samples += tally->last_sample != i + 1;
            tally->last_sample = i + 1;
        }
    }
    struct hot_frames hot = {0};
    size_t most_votes = 0;
    for (size_t i = 0; i < kept->count; i++) {
        const struct kept_stack *stack = &kept->stacks[i];
        size_t level = 0;
        while (level < stack->depth && 2 * tallies[ids[i][level]].samples <= kept->count)
            level++;
        struct function_tally *tally = level < stack->depth ? &tallies[ids[i][level]] : NULL;
        if (tally && ++tally->votes > most_votes) {
            most_votes = tally->votes;
            hot = (struct hot_frames){stack->frames + level, stack->depth - level, tally->samples};
        }
    }
    return hot;
}
