#include "output/dump/selection.h"

#include "aggregate/selection/system_code.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/thread_sets.h"

static void remove_frames(struct dump_stack *stack, const bool *removed)
{
    size_t depth = 0, internal_count = 0;
    for (size_t level = 0; level < stack->depth; level++) {
        if (removed[level]) {
            dump_frame_clear(&stack->frames[level]);
            continue;
        }
        internal_count += level < stack->internal_count;
        stack->frames[depth++] = stack->frames[level];
    }
    stack->depth = depth;
    stack->internal_count = internal_count;
}

/* Asks through a profile of this one stack, so that dumps and reports agree on what is system code. */
static bool *find_system_frames(const struct dump_stack *stack)
{
    struct profile *profile = profile_create();
    SCOPED(intern_clear) struct intern_table paths = {0};
    SCOPED(free_memory) struct place *places = allocate(stack->depth, sizeof *places);
    for (size_t level = 0; level < stack->depth; level++) {
        const struct dump_frame *frame = &stack->frames[level];
        bool added;
        uint32_t module = intern(&paths, frame->module_path, strlen(frame->module_path), &added);
        if (added)
            profile_add_module(profile, (struct profile_module){frame->module_path, frame->module,
                                                                .kind = frame->module_kind});
        struct profile_function function = {module, frame->function, frame->full_name,
                                            .file = frame->declared_in};
        places[level] = (struct place){profile_add_function(profile, function), frame->line, frame->file};
        profile_set_places(profile, profile_add_location(profile, module, level, 0), &places[level], 1);
    }
    SCOPED(free_memory) bool *by_function = find_system_functions(profile);
    bool *system = allocate(stack->depth, sizeof *system);
    for (size_t level = 0; level < stack->depth; level++)
        system[level] = by_function[places[level].function];
    profile_destroy(profile);
    return system;
}

void dump_stack_keep_own_code(struct dump_stack *stack)
{
    SCOPED(free_memory) bool *system = find_system_frames(stack);
    if (memchr(system, false, stack->depth))
        remove_frames(stack, system);
}

static void note_names(const struct dump_selection *selection, const struct dump_stack *stack)
{
    for (size_t level = 0; level < stack->depth; level++) {
        filter_note_name(selection->filter, stack->frames[level].function);
        filter_note_name(selection->filter, stack->frames[level].full_name);
    }
}

static unsigned match_frame(const struct dump_selection *selection, const struct dump_frame *frame)
{
    return filter_match(selection->filter, frame->function) |
           (selection->filters->full_names ? filter_match(selection->filter, frame->full_name) : 0);
}

static bool keeps_stack(const struct dump_selection *selection, const struct dump_stack *stack)
{
    note_names(selection, stack);
    unsigned matches = 0;
    for (size_t level = 0; level < stack->depth; level++)
        matches |= match_frame(selection, &stack->frames[level]);
    return filter_keeps_matches(selection->filter, matches);
}

static void shape_stack(const struct dump_selection *selection, struct dump_stack *stack)
{
    const struct filters *filters = selection->filters;
    note_names(selection, stack);
    SCOPED(free_memory) bool *removed = allocate(stack->depth, sizeof *removed);
    for (size_t level = 0; level < stack->depth; level++)
        removed[level] = match_frame(selection, &stack->frames[level]) & MATCH_HIDE ||
                         (filters->no_inlines && stack->frames[level].inlined);
    remove_frames(stack, removed);
    if (filters->own_code)
        dump_stack_keep_own_code(stack);
    if (!filters->full_names)
        return;
    stack->internal_count = 0;
    for (size_t level = 0; level < stack->depth; level++) {
        free(stack->frames[level].function);
        stack->frames[level].function = text_copy(stack->frames[level].full_name);
    }
}

static bool keeps_process(const struct dump_selection *selection, const struct dump_thread *thread)
{
    return filter_keeps_process(selection->filter,
                                &(struct profile_process){thread->pid, .name = thread->process_name}) ||
           filter_keeps_title(selection->filter, thread->title);
}

static bool keeps_thread(const struct dump_selection *selection, const struct dump_thread *thread)
{
    return filter_keeps_thread_named(selection->filter, thread->tid, thread->name) &&
           keeps_process(selection, thread) && filter_keeps_state(selection->filter, thread->state) &&
           !(selection->filters->no_idle && dump_thread_is_idle(thread));
}

/* --focus and --ignore also see an interpreter's frames. */
static bool keeps_stack_of(const struct dump_selection *selection, const struct dump_thread *thread)
{
    if (!selection->filters->focus && !selection->filters->ignore)
        return true;
    SCOPED(dump_stack_clear)
    struct dump_stack stack = dump_stack_create(selection->diagnosis->session, thread, true);
    return keeps_stack(selection, &stack);
}

struct dump_selection dump_selection_create(const struct diagnosis *diagnosis, const struct filters *filters)
{
    struct error ignored;
    struct dump_selection selection = {diagnosis, filters, filter_create(filters, &ignored),
                                       .groups = allocate(diagnosis->group_count, sizeof *selection.groups)};
    for (size_t i = 0; i < diagnosis->group_count; i++) {
        const struct thread_group *whole = &diagnosis->groups[i];
        struct thread_group *kept = &selection.groups[i];
        for (size_t member = 0; member < whole->count; member++)
            if (keeps_thread(&selection, whole->threads[member]))
                thread_group_add(kept, whole->threads[member]);
        if (kept->count > 0 && !keeps_stack_of(&selection, kept->threads[0]))
            kept->count = 0;
        selection.thread_count += kept->count;
        selection.left_out += whole->count - kept->count;
    }
    return selection;
}

void dump_selection_clear(struct dump_selection *selection)
{
    for (size_t i = 0; i < selection->diagnosis->group_count; i++)
        thread_group_clear(&selection->groups[i]);
    free(selection->groups);
    filter_destroy(selection->filter);
}

struct dump_stack dump_selection_stack(const struct dump_selection *selection,
                                       const struct thread_group *group)
{
    struct dump_stack stack =
        dump_stack_create(selection->diagnosis->session, group->threads[0], selection->filters->native);
    shape_stack(selection, &stack);
    return stack;
}

static bool keeps_pid(const struct dump_selection *selection, pid_t pid)
{
    const struct diagnosis *diagnosis = selection->diagnosis;
    for (size_t i = 0; selection->filters->processes && i < diagnosis->thread_count; i++)
        if (diagnosis->threads[i]->pid == pid)
            return keeps_process(selection, diagnosis->threads[i]);
    return true;
}

bool dump_selection_admit(const struct dump_selection *selection, pid_t pid, struct dump_stack *stack)
{
    if (selection->filters->threads || selection->filters->states || !keeps_pid(selection, pid) ||
        !keeps_stack(selection, stack))
        return false;
    shape_stack(selection, stack);
    return true;
}
