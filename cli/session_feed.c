#include "cli/session_feed.h"

#include "aggregate/idle_threads.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/classify_wait.h"
#include "diagnose/public_call.h"

static void add_module(const struct session_feed *feed, uint32_t id)
{
    const struct session_module *module = &feed->session->modules[id];
    builder_add_module(feed->builder, id,
                       (struct profile_module){.path = module->path,
                                               .name = path_base_name(module->path),
                                               .build_id = symbols_build_id(module->symbols),
                                               .kind = module->kind});
}

void feed_modules(const struct session_feed *feed)
{
    for (uint32_t id = builder_module_count(feed->builder); id < feed->session->module_count; id++)
        add_module(feed, id);
}

void feed_module_replacement(const struct session_feed *feed, uint32_t module)
{
    feed_modules(feed);
    add_module(feed, module);
}

/* They are named as they come, since no module's symbols know them. */
static void name_kernel_frames(const struct session_feed *feed, const struct session_thread *thread)
{
    struct profile *profile = feed->profile;
    for (size_t i = 0; i < thread->kernel_depth; i++) {
        struct frame frame = thread->kernel_frames[i];
        uint32_t module = builder_module_id(feed->builder, frame.module);
        uint32_t id = profile_add_location(profile, module, frame.address, frame.version);
        if (profile->locations[id].place_count > 0)
            continue;
        const char *name = kernel_function_name(feed->session->kernel, frame);
        struct profile_function function = {module, name, name, .named = frame.version != 0};
        profile_set_places(profile, id, &(struct place){.function = profile_add_function(profile, function)},
                           1);
        profile->locations[id].start = frame.address;
        profile->locations[id].end = frame.address + 1;
    }
}

/* The thread's whole stack, where that differs from its `frames`; or NULL. */
static struct frame *complete_stack(const struct session_feed *feed, const struct session_thread *thread,
                                    size_t *depth)
{
    SCOPED(free_memory)
    struct frame *restored = restore_public_call(feed->session, &thread->last.call, thread->frames, depth);
    if (thread->kernel_depth == 0)
        return TAKE(restored);
    name_kernel_frames(feed, thread);
    struct frame *whole = reallocate(NULL, thread->kernel_depth + *depth, sizeof *whole);
    memcpy(mempcpy(whole, thread->kernel_frames, thread->kernel_depth * sizeof *whole),
           restored ?: thread->frames, *depth * sizeof *whole);
    *depth += thread->kernel_depth;
    return whole;
}

void feed_observation(const struct session_feed *feed, const struct session_thread *observed)
{
    static const enum sampling_method methods[] = {[SOURCE_STOP] = SAMPLED_BY_STOPS,
                                                   [SOURCE_PERF_CLOCK] = SAMPLED_BY_PERF,
                                                   [SOURCE_COUNTER] = SAMPLED_BY_PERF};
    const struct observation *last = &observed->last;
    enum state state = state_of(feed->session, observed);
    const struct stack_context *context =
        context_feed_observe(feed->contexts, feed->session, observed, state);
    if (last->activity == ACTIVITY_UNKNOWN) {
        builder_miss_sample(feed->builder, last->thread, last->tick);
        return;
    }
    feed_modules(feed);
    struct source_sample sample = {
        .thread = last->thread,
        .tick = last->tick,
        .ticks = last->ticks,
        .run_ns = last->run_ns,
        .skipped_ticks = last->skipped_ticks,
        .state = state,
        .in_system_call = last->call.number != NO_SYSCALL,
        .in_fault = last->in_fault,
        .method = methods[last->source],
        .misses_kernel = last->misses_kernel,
        .remote = last->remote,
        .is_punctual = last->is_punctual,
        .depth = observed->depth,
        .truncated = last->truncated,
        .holds_gil = last->holds_gil,
        .context = context,
        .same_stack = last->same_stack,
    };
    SCOPED(free_memory)
    struct frame *whole = sample.same_stack ? NULL : complete_stack(feed, observed, &sample.depth);
    sample.frames = whole ?: observed->frames;
    if (last->source == SOURCE_COUNTER)
        builder_add_count(feed->builder, &sample, &last->counted);
    else
        builder_add_sample(feed->builder, &sample);
}

static struct source_process process_of(const struct session *session, uint32_t id)
{
    const struct session_process *process = &session->processes[id];
    return (struct source_process){
        .id = id,
        .pid = process->pid,
        .parent_pid = process->parent_pid,
        .name = process->name,
        .command_line = process->command_line,
        .cpu_ns = process->cpu_ns,
        .user_ns = process->user_ns,
        .system_ns = process->system_ns,
        .ended = process->ended,
    };
}

static void update_thread(const struct session_feed *feed, uint32_t id, bool run_ended)
{
    const struct session_thread *thread = &feed->session->threads[id];
    struct source_thread update = {
        .id = id,
        .tid = thread->tid,
        .name = thread->name,
        .process = process_of(feed->session, thread->process),
        .start_ns = thread->start_ns,
        .end_ns = thread->end_ns,
        .ended = thread->ended,
        .totals = thread->account,
    };
    builder_update_thread(feed->builder, &update, run_ended);
}

static void update_process(const struct session_feed *feed, uint32_t id, bool run_ended)
{
    struct source_process update = process_of(feed->session, id);
    builder_update_process(feed->builder, &update, run_ended);
}

void feed_thread_end(const struct session_feed *feed, uint32_t thread)
{
    context_feed_end_thread(feed->contexts, feed->session, thread);
    update_thread(feed, thread, false);
}

void feed_process_start(const struct session_feed *feed, uint32_t process)
{
    struct source_process started = process_of(feed->session, process);
    builder_begin_process(feed->builder, &started);
}

void feed_process_end(const struct session_feed *feed, uint32_t process)
{
    update_process(feed, process, false);
}

static void update_run(struct run *run, const struct session *session)
{
    static const enum run_mode modes[] = {
        [MODE_REALTIME] = RUN_REALTIME, [MODE_SHORT_SLICE] = RUN_SHORT_SLICE, [MODE_PINNED] = RUN_PINNED,
        [MODE_REMOTE] = RUN_REMOTE,     [MODE_FREEZE] = RUN_FREEZE,           [MODE_NO_STOP] = RUN_NO_STOP,
    };
    const struct checkpoint *checkpoint = &session->checkpoint;
    run->start_realtime_ns = session->start_realtime_ns;
    run->duration_ns = checkpoint->time_ns;
    run->ticks = checkpoint->ticks;
    run->missed_ticks = checkpoint->missed_ticks;
    run->stops = checkpoint->stops;
    run->pause_ns = checkpoint->pause_ns;
    run->repaired_calls = checkpoint->repaired_calls;
    run->disturbed_calls = checkpoint->disturbed_calls;
    run->lost_samples = checkpoint->lost_samples;
    run->throttlings = checkpoint->throttlings;
    run->mode = modes[checkpoint->mode];
    run->slowed = checkpoint->slowed;
}

static void add_counter_totals(const struct session_feed *feed)
{
    const struct session *session = feed->session;
    bool is_alone = session->process_count == 1 && !session->checkpoint.unseen_children_ns;
    struct source_process only = is_alone ? process_of(session, 0) : (struct source_process){0};
    builder_add_counter_totals(feed->builder, is_alone ? &only : NULL, session->checkpoint.counter_totals);
}

void feed_checkpoint(const struct session_feed *feed, bool run_ended)
{
    const struct session *session = feed->session;
    feed_modules(feed);
    update_run(&feed->profile->run, session);
    context_feed_settle(feed->contexts, session);
    for (uint32_t id = 0; id < session->thread_count; id++)
        if (!session->threads[id].ended)
            update_thread(feed, id, run_ended);
    for (uint32_t id = 0; id < session->process_count; id++)
        if (!session->processes[id].ended)
            update_process(feed, id, run_ended);
    if (run_ended && session->checkpoint.command_rest_ns && session->process_count) {
        struct source_process first = process_of(session, 0);
        builder_add_unsampled(feed->builder, &first, session->checkpoint.command_rest_ns);
    }
    builder_update_unseen_children(feed->builder, session->checkpoint.unseen_children_ns);
    if (run_ended)
        add_counter_totals(feed);
    mark_busy_threads(feed->profile);
}
