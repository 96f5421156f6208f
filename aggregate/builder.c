#include "aggregate/builder.h"

#include "aggregate/builder_state.h"
#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* Keeps the profile small where threads or processes keep coming and going. Once MANY_ENDED have ended,
 * further ones share rows for as long as they have lived less than BRIEF_NS. */
enum { MANY_ENDED = 2000 };
#define BRIEF_NS (10 * NS_PER_S)

static const struct pending_thread new_thread = {.id = NO_ID, .stack = NO_ID};

struct profile_builder *builder_create(struct profile *profile, sample_receiver *receive, void *context)
{
    struct profile_builder *builder = NEW(struct profile_builder);
    *builder = (struct profile_builder){.profile = profile, .receive = receive, .context = context};
    return builder;
}

void builder_destroy(struct profile_builder *builder)
{
    for (uint32_t id = 0; id < builder->thread_count; id++) {
        attribution_clear(&builder->threads[id].attribution);
        free(builder->threads[id].counts.samples);
    }
    for (uint32_t id = 0; id < builder->process_count; id++)
        underweight_clear(&builder->processes[id].underweight);
    free(builder->threads);
    free(builder->processes);
    free(builder->modules);
    free(builder->locations);
    free(builder->brief_processes);
    intern_clear(&builder->brief_names);
    free(builder);
}

void builder_add_module(struct profile_builder *builder, uint32_t number, struct profile_module module)
{
    if (number == builder->module_count)
        (void)APPEND(builder->modules, builder->module_count);
    builder->modules[number] = profile_add_module(builder->profile, module);
}

uint32_t builder_module_count(const struct profile_builder *builder)
{
    return builder->module_count;
}

uint32_t builder_module_id(const struct profile_builder *builder, uint32_t number)
{
    return builder->modules[number];
}

uint32_t builder_module_number(const struct profile_builder *builder, uint32_t id)
{
    if (id < builder->module_count && builder->modules[id] == id)
        return id;
    for (uint32_t number = 0; number < builder->module_count; number++)
        if (builder->modules[number] == id)
            return number;
    return NO_ID;
}

static struct pending_thread *thread_at(struct profile_builder *builder, uint32_t id)
{
    while (builder->thread_count <= id)
        *APPEND(builder->threads, builder->thread_count) = new_thread;
    return &builder->threads[id];
}

static uint32_t stack_of(struct profile_builder *builder, const struct source_sample *sample)
{
    if (sample->depth == 0 && !sample->truncated)
        return profile_unsampled_stack(builder->profile);
    builder->locations = reallocate(builder->locations, sample->depth, sizeof *builder->locations);
    for (size_t i = 0; i < sample->depth; i++)
        builder->locations[i] =
            profile_add_location(builder->profile, builder->modules[sample->frames[i].module],
                                 sample->frames[i].address, sample->frames[i].version);
    return profile_intern_stack(builder->profile,
                                (struct stack){builder->locations, (uint32_t)sample->depth, sample->truncated,
                                               sample->holds_gil, sample->context});
}

static enum time_kind kind_of(enum state state, bool in_kernel)
{
    if (state == STATE_RUNNING)
        return in_kernel ? TIME_KERNEL : TIME_USER;
    return state == STATE_RUNNABLE ? TIME_QUEUED : TIME_BLOCKED;
}

void builder_add_sample(struct profile_builder *builder, const struct source_sample *sample)
{
    struct pending_thread *pending = thread_at(builder, sample->thread);
    if (!sample->same_stack) {
        pending->stack = stack_of(builder, sample);
        pending->in_fault = sample->in_fault;
    } else if (pending->stack != NO_ID && kind_of(sample->state, false) == TIME_BLOCKED) {
        pending->stack = profile_stack_in_context(builder->profile, pending->stack, sample->context);
    }
    enum time_kind kind = kind_of(sample->state, sample->in_system_call || pending->in_fault);
    pending->methods |= sample->method;
    if (sample->state == STATE_RUNNING) {
        pending->ran_two_ticks |= sample->tick > 0 && pending->running_tick == sample->tick;
        pending->running_tick = sample->tick + 1;
        bool stands_for_period = sample->is_punctual && !sample->remote && sample->depth > 0;
        running_stacks_add(&pending->running, stands_for_period ? pending->stack : NO_ID, sample->ticks);
    }
    attribution_add(&pending->attribution,
                    (struct unweighted_sample){
                        .tick = sample->tick,
                        .ticks = sample->ticks,
                        .stack = pending->stack,
                        .state = sample->state,
                        .kind = kind,
                        .remote = sample->remote,
                        .skipped_ticks = kind == TIME_BLOCKED ? 0 : sample->skipped_ticks,
                        .run_ns = sample->run_ns,
                        .is_from_perf = sample->method == SAMPLED_BY_PERF,
                        .misses_kernel = sample->misses_kernel,
                        .in_call = sample->in_system_call,
                        .in_fault = pending->in_fault,
                        .lacks_stack = !sample->same_stack && sample->depth == 0,
                    });
}

void builder_add_count(struct profile_builder *builder, const struct source_sample *sample,
                       const struct counted_events *counted)
{
    struct pending_thread *pending = thread_at(builder, sample->thread);
    uint32_t stack = sample->depth || sample->truncated ? stack_of(builder, sample) : NO_ID;
    counter_attribution_add(&pending->counts, builder->profile, counted,
                            sample->tick * run_period_ns(&builder->profile->run), stack);
    builder->counted[counted->counter] += counted->count;
    pending->methods |= stack == NO_ID ? 0 : SAMPLED_BY_PERF;
}

void builder_miss_sample(struct profile_builder *builder, uint32_t thread, uint64_t tick)
{
    attribution_end_wait(&thread_at(builder, thread)->attribution, tick);
}

void builder_replace_stacks(struct profile_builder *builder, uint32_t thread, uint64_t tick,
                            stack_replacer *replace, void *context)
{
    struct pending_thread *pending = thread_at(builder, thread);
    attribution_replace_stacks(&pending->attribution, tick, replace, context);
    if (pending->stack != NO_ID)
        pending->stack = replace(context, pending->stack);
}

static void emit(void *context, const struct sample *sample)
{
    struct profile_builder *builder = context;
    profile_count(builder->profile, sample);
    builder->receive(builder->context, sample);
}

/* For a row that several threads share. Their samples overlap, so they keep only the time at which they were
 * counted. */
static void emit_without_span(void *context, const struct sample *sample)
{
    struct profile_builder *builder = context;
    struct sample timeless = *sample;
    timeless.time_ns = MAX(builder->latest_ns, builder->profile->run.duration_ns);
    timeless.span_ns = 0;
    emit(builder, &timeless);
}

/* Adds the row if `id` is still NO_ID. */
static uint32_t shared_thread(struct profile *profile, uint32_t *id, uint32_t process, const char *name)
{
    if (*id == NO_ID)
        *id = profile_add_thread(profile,
                                 (struct profile_thread){.process = process, .name = name, .ran = true});
    return *id;
}

static struct process_rows *own_rows(struct profile_builder *builder, const struct source_process *process)
{
    struct process_rows *own = &builder->processes[process->id].own;
    if (own->id == NO_ID)
        own->id = profile_add_process(
            builder->profile, (struct profile_process){process->pid, process->parent_pid, process->name,
                                                       .command_line = process->command_line});
    return own;
}

/* Brief processes share rows by name, so that the profile still tells the programs apart. */
static struct process_rows *rows_of(struct profile_builder *builder, const struct source_process *process)
{
    const struct pending_process *pending = &builder->processes[process->id];
    if (pending->own.id != NO_ID || builder->profile->run.duration_ns >= pending->began_ns + BRIEF_NS)
        return own_rows(builder, process);
    bool added;
    uint32_t id = intern(&builder->brief_names, process->name, strlen(process->name), &added);
    if (added) {
        *APPEND(builder->brief_processes, builder->brief_process_count) = no_rows;
        builder->brief_processes[id].id = profile_add_process(
            builder->profile,
            (struct profile_process){.name = process->name, .command_line = "[brief processes]"});
    }
    return &builder->brief_processes[id];
}

void builder_begin_process(struct profile_builder *builder, const struct source_process *process)
{
    if (process->id == builder->process_count)
        (void)APPEND(builder->processes, builder->process_count);
    builder->processes[process->id] =
        (struct pending_process){.own = no_rows, .began_ns = builder->profile->run.duration_ns};
    if (builder->ended_process_count <= MANY_ENDED)
        own_rows(builder, process);
}

static void add_counters(struct profile_thread *thread, const struct thread_totals *totals)
{
    thread->minor_faults += totals->minor_faults;
    thread->major_faults += totals->major_faults;
    thread->voluntary_switches += totals->voluntary_switches;
    thread->involuntary_switches += totals->involuntary_switches;
}

/* Brings the thread's row up to date, and directs `request` to that row. */
static void update_row(struct profile_builder *builder, struct pending_thread *pending,
                       const struct source_thread *thread, struct attribution_request *request)
{
    struct profile *profile = builder->profile;
    bool brief = thread->start_ns > 0 && request->end_ns < thread->start_ns + BRIEF_NS;
    if (pending->id == NO_ID && brief && builder->ended_thread_count > MANY_ENDED) {
        struct process_rows *rows = rows_of(builder, &thread->process);
        request->thread = shared_thread(profile, &rows->brief_threads, rows->id, BRIEF_THREADS);
        request->emit = emit_without_span;
        profile->threads[request->thread].methods |= pending->methods;
        if (request->final)
            add_counters(&profile->threads[request->thread], &thread->totals);
        return;
    }
    if (pending->id == NO_ID)
        pending->id = profile_add_thread(profile, (struct profile_thread){0});
    request->thread = pending->id;
    profile->threads[pending->id] =
        (struct profile_thread){.tid = thread->tid,
                                .process = own_rows(builder, &thread->process)->id,
                                .name = profile_text(profile, thread->name),
                                .ran = pending->ran_two_ticks,
                                .methods = pending->methods};
    add_counters(&profile->threads[pending->id], &thread->totals);
}

static void add_cpu_time(struct profile_builder *builder, uint32_t thread, uint32_t stack, uint64_t cpu_ns)
{
    emit_without_span(builder, &(struct sample){.thread = thread,
                                                .stack = stack,
                                                .state = STATE_RUNNING,
                                                .weight = {.wall_ns = cpu_ns, .cpu_ns = cpu_ns}});
}

/* Gives CPU time without a sample to those of the process's short-lived threads. Returns how much they took.
 */
static uint64_t add_to_underweight(struct profile_builder *builder, const struct source_process *process,
                                   uint64_t cpu_ns)
{
    struct profile *profile = builder->profile;
    struct underweight_samples *samples = &builder->processes[process->id].underweight;
    uint64_t left_ns = cpu_ns, given_ns;
    for (uint32_t stack; (given_ns = underweight_fill(samples, left_ns, profile->run.duration_ns, &stack));
         left_ns -= given_ns) {
        struct process_rows *rows = rows_of(builder, process);
        uint32_t thread = shared_thread(profile, &rows->between_ticks, rows->id, BETWEEN_TICKS);
        profile->threads[thread].methods = SAMPLED_BY_STOPS;
        add_cpu_time(builder, thread, stack, given_ns);
    }
    return cpu_ns - left_ns;
}

/* The last update of a short-lived thread that no tick met running. */
struct unmet_thread {
    struct profile_builder *builder;
    const struct source_process *process;
    sample_receiver *emit;
};

static void emit_for_unmet(void *context, const struct sample *sample)
{
    const struct unmet_thread *thread = context;
    struct sample rest = *sample;
    struct weight *weight = &rest.weight;
    uint64_t given_ns =
        weight->samples ? 0 : add_to_underweight(thread->builder, thread->process, weight->cpu_ns);
    weight->system_ns -= fraction(weight->system_ns, given_ns, weight->cpu_ns);
    weight->cpu_ns -= given_ns;
    weight->wall_ns -= given_ns;
    if (weight->samples || weight->wall_ns)
        thread->emit(thread->builder, &rest);
}

/* Returns whether the samples' system time is only an estimate. */
static bool weigh(struct profile_builder *builder, struct pending_thread *pending,
                  const struct source_thread *thread, struct attribution_request request)
{
    uint64_t cpu_ns = thread->totals.run_ns;
    struct unmet_thread unmet = {builder, &thread->process, request.emit};
    if (thread->ended && thread->start_ns > 0 && cpu_ns < MOST_SHORT_LIFE_SAMPLES * request.period_ns) {
        underweight_add(&builder->processes[thread->process.id].underweight, &pending->running, cpu_ns,
                        request.period_ns, builder->profile->run.duration_ns);
        if (pending->running.sample_count == 0) {
            request.emit = emit_for_unmet;
            request.context = &unmet;
        }
    }
    return attribution_weigh(&pending->attribution, &request);
}

void builder_update_thread(struct profile_builder *builder, const struct source_thread *thread,
                           bool run_ended)
{
    const struct run *run = &builder->profile->run;
    struct pending_thread *pending = thread_at(builder, thread->id);
    uint64_t period_ns = run_period_ns(run);
    struct attribution_request request = {
        .profile = builder->profile,
        .totals = &thread->totals,
        .start_ns = thread->start_ns,
        .end_ns = thread->ended ? thread->end_ns : run->duration_ns,
        .end_tick = thread->ended ? (thread->end_ns + period_ns / 2) / period_ns : run->ticks,
        .period_ns = period_ns,
        .final = thread->ended || run_ended,
        .has_ended = thread->ended,
        .emit = emit,
        .context = builder,
    };
    builder->latest_ns = MAX(builder->latest_ns, request.end_ns);
    update_row(builder, pending, thread, &request);
    if (weigh(builder, pending, thread, request))
        builder->profile->threads[request.thread].is_system_time_estimated = true;
    for (size_t i = 0; i < pending->counts.count; i++) {
        pending->counts.samples[i].thread = request.thread;
        request.emit(builder, &pending->counts.samples[i]);
    }
    pending->counts.count = 0;
    builder->processes[thread->process.id].threads_cpu_ns += thread->totals.run_ns - pending->cpu_ns;
    pending->cpu_ns = thread->totals.run_ns;
    if (thread->ended) {
        free(pending->counts.samples);
        *pending = new_thread;
        builder->ended_thread_count++;
    }
}

static uint32_t unsampled_thread(struct profile *profile, struct process_rows *rows)
{
    return shared_thread(profile, &rows->unsampled, rows->id, "[unsampled]");
}

void builder_add_unsampled(struct profile_builder *builder, const struct source_process *process,
                           uint64_t cpu_ns)
{
    add_cpu_time(builder, unsampled_thread(builder->profile, rows_of(builder, process)),
                 profile_unsampled_stack(builder->profile), cpu_ns);
    builder->processes[process->id].unsampled_ns += cpu_ns;
}

void builder_update_process(struct profile_builder *builder, const struct source_process *process,
                            bool run_ended)
{
    struct pending_process *pending = &builder->processes[process->id];
    struct profile *profile = builder->profile;
    uint64_t unexplained_ns = excess(process->cpu_ns, pending->threads_cpu_ns);
    /* The source may yet find the thread that used it, so count only what two updates in a row have shown. */
    uint64_t certain_ns =
        process->ended || run_ended ? unexplained_ns : MIN(unexplained_ns, pending->unexplained_ns);
    pending->unexplained_ns = unexplained_ns;
    pending->unsampled_ns += add_to_underweight(builder, process, excess(certain_ns, pending->unsampled_ns));
    if (certain_ns > pending->unsampled_ns)
        builder_add_unsampled(builder, process, certain_ns - pending->unsampled_ns);
    if (process->ended)
        underweight_clear(&pending->underweight);
    pending->has_ended = process->ended;
    builder->ended_process_count += process->ended;
    if (pending->own.id == NO_ID)
        return;
    profile->processes[pending->own.id].name = profile_text(profile, process->name);
    profile->processes[pending->own.id].command_line = profile_text(profile, process->command_line);
    profile->processes[pending->own.id].user_ns = process->user_ns;
    profile->processes[pending->own.id].system_ns = process->system_ns;
}

void builder_update_unseen_children(struct profile_builder *builder, uint64_t cpu_ns)
{
    struct profile *profile = builder->profile;
    if (cpu_ns <= builder->unseen_children_ns)
        return;
    if (builder->unseen_children_ns == 0) {
        uint32_t process = profile_add_process(profile, (struct profile_process){.name = UNSEEN_CHILDREN});
        builder->unseen_children = profile_add_thread(
            profile, (struct profile_thread){.process = process, .name = UNSEEN_CHILDREN, .ran = true});
    }
    add_cpu_time(builder, builder->unseen_children, profile_unseen_children_stack(profile),
                 cpu_ns - builder->unseen_children_ns);
    builder->unseen_children_ns = cpu_ns;
}

void builder_add_counter_totals(struct profile_builder *builder, const struct source_process *process,
                                const uint64_t *totals)
{
    struct profile *profile = builder->profile;
    struct sample rest = {.state = STATE_RUNNING, .has_counts = true};
    bool has_rest = false;
    for (size_t i = 0; i < MAX_COUNTERS; i++)
        has_rest |= (rest.counts.events[i] = excess(totals[i], builder->counted[i])) > 0;
    if (!has_rest)
        return;
    struct process_rows others = no_rows, *rows = process ? &builder->processes[process->id].own : &others;
    if (!process)
        others.id = profile_add_process(profile, (struct profile_process){.name = "[unsampled]"});
    rest.thread = unsampled_thread(profile, rows);
    rest.stack = profile_unsampled_stack(profile);
    emit_without_span(builder, &rest);
}
