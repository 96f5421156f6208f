/* Moves a builder to a compacted copy of its profile. */
#include "aggregate/builder_state.h"

static void move_thread(struct pending_thread *pending, struct profile_copy *copy)
{
    struct time_attribution *attribution = &pending->attribution;
    pending->id = copy_thread(copy, pending->id);
    pending->stack = copy_stack(copy, pending->stack);
    for (size_t i = 0; i < attribution->count; i++)
        attribution->samples[i].stack = copy_stack(copy, attribution->samples[i].stack);
    for (struct unweighted_sample *last = attribution->last; last < attribution->last + TIME_KIND_COUNT;
         last++)
        if (last->ticks > 0)
            last->stack = copy_stack(copy, last->stack);
    for (size_t i = 0; i < pending->running.count; i++)
        pending->running.stacks[i] = copy_stack(copy, pending->running.stacks[i]);
    for (size_t i = 0; i < pending->counts.count; i++)
        pending->counts.samples[i].stack = copy_stack(copy, pending->counts.samples[i].stack);
    /* These are ids plus one, so that none is 0. */
    for (size_t i = 0; i < MAX_COUNTERS; i++)
        pending->counts.stacks[i] = copy_stack(copy, pending->counts.stacks[i] - 1) + 1;
}

static struct process_rows moved_rows(struct process_rows rows, struct profile_copy *copy)
{
    rows.id = copy_process(copy, rows.id);
    rows.unsampled = copy_thread(copy, rows.unsampled);
    rows.brief_threads = copy_thread(copy, rows.brief_threads);
    rows.between_ticks = copy_thread(copy, rows.between_ticks);
    return rows;
}

/* Keeps the names whose rows have been copied: programs may have new names for ever. */
static void move_brief_processes(struct profile_builder *builder, struct profile_copy *copy)
{
    struct intern_table names = {0};
    for (uint32_t id = 0; id < builder->brief_process_count; id++) {
        struct process_rows rows = builder->brief_processes[id];
        if (copy->processes[rows.id] == NO_ID)
            continue;
        uint32_t new_id = intern(&names, intern_key(&builder->brief_names, id),
                                 intern_key_size(&builder->brief_names, id), NULL);
        builder->brief_processes[new_id] = moved_rows(rows, copy);
    }
    intern_clear(&builder->brief_names);
    builder->brief_names = names;
    builder->brief_process_count = names.count;
}

void builder_move(struct profile_builder *builder, struct profile_copy *copy)
{
    for (uint32_t number = 0; number < builder->module_count; number++)
        builder->modules[number] = copy_module(copy, builder->modules[number]);
    for (uint32_t id = 0; id < builder->thread_count; id++)
        move_thread(&builder->threads[id], copy);
    for (uint32_t id = 0; id < builder->process_count; id++) {
        struct pending_process *pending = &builder->processes[id];
        struct underweight_samples *underweight = &pending->underweight;
        /* The first process may be given time after its end, when the run ends. */
        pending->own = pending->has_ended && id > 0 ? no_rows : moved_rows(pending->own, copy);
        for (size_t i = underweight->first; i < underweight->count; i++)
            underweight->items[i].stack = copy_stack(copy, underweight->items[i].stack);
    }
    move_brief_processes(builder, copy);
    if (builder->unseen_children_ns > 0)
        builder->unseen_children = copy_thread(copy, builder->unseen_children);
    builder->ended_thread_count = builder->ended_process_count = 0;
}
