#include "aggregate/collector.h"

#include "aggregate/idleness.h"
#include "aggregate/naming.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Once many threads or processes have ended, those that have not lived this long share entries in the
 * profile. */
#define BRIEF_NS (10 * NS_PER_S)

static const struct collected_thread new_thread = {.id = NO_ID, .stack = NO_ID};
static const struct process_entry no_entry = {NO_ID, NO_ID, NO_ID};

/* Modules have the same ids in the profile as in the session. */
static void add_newcomers(struct collector *collector)
{
    const struct session *session = collector->session;
    struct profile *profile = collector->profile;
    while (collector->thread_count < session->thread_count)
        *APPEND(collector->threads, collector->thread_count) = new_thread;
    while (profile->module_count < session->module_count) {
        *APPEND(collector->latest_location, collector->module_count) = NO_ID;
        const struct session_module *seen = &session->modules[profile->module_count];
        profile_add_module(profile, (struct profile_module){.path = seen->path,
                                                            .name = path_base_name(seen->path),
                                                            .build_id = symbols_build_id(seen->symbols),
                                                            .kind = seen->kind});
    }
}

static uint32_t stack_of(struct collector *collector, const struct session_thread *seen)
{
    if (seen->depth == 0 && !seen->last.truncated)
        return profile_unsampled_stack(collector->profile);
    collector->locations = reallocate(collector->locations, seen->depth, sizeof *collector->locations);
    for (size_t i = 0; i < seen->depth; i++)
        collector->locations[i] =
            profile_add_location(collector->profile, seen->frames[i].module, seen->frames[i].address);
    return profile_add_stack(collector->profile, collector->locations, seen->depth, seen->last.truncated);
}

static enum time_kind kind_of(const struct observation *observation)
{
    if (observation->activity == ACTIVITY_RUNNING)
        return observation->call.number == NO_SYSCALL ? TIME_USER : TIME_IN_CALL;
    return observation->activity == ACTIVITY_QUEUED ? TIME_QUEUED : TIME_BLOCKED;
}

static void note_running(struct collected_thread *collected, uint64_t tick)
{
    collected->has_run_on |= tick > 0 && collected->running_tick == tick;
    collected->running_tick = tick + 1;
}

void collector_observe(struct collector *collector, uint32_t thread)
{
    add_newcomers(collector);
    const struct session_thread *seen = &collector->session->threads[thread];
    struct collected_thread *collected = &collector->threads[thread];
    if (seen->last.activity == ACTIVITY_UNKNOWN) {
        ledger_note_absence(&collected->ledger, seen->last.tick);
        return;
    }
    if (!seen->last.same_stack)
        collected->stack = stack_of(collector, seen);
    if (seen->last.activity == ACTIVITY_RUNNING)
        note_running(collected, seen->last.tick);
    ledger_note(&collected->ledger,
                (struct sighting){.tick = seen->last.tick,
                                  .ticks = seen->last.ticks,
                                  .stack = collected->stack,
                                  .state = state_of(collector->session, seen),
                                  .kind = kind_of(&seen->last),
                                  .remote = seen->last.remote,
                                  .preempted = seen->last.activity == ACTIVITY_QUEUED &&
                                               seen->last.call.number == NO_SYSCALL,
                                  .skipped_ticks =
                                      activity_lasts(seen->last.activity) ? 0 : seen->last.skipped_ticks});
}

static void pay(void *context, const struct sample *sample)
{
    struct collector *collector = context;
    profile_count(collector->profile, sample);
    collector->keep(collector->context, sample);
}

/* Several threads' samples overlap, so they have no place on a timeline. */
static void pay_without_span(void *context, const struct sample *sample)
{
    struct collector *collector = context;
    struct sample timeless = *sample;
    timeless.time_ns = collector->session->checkpoint.time_ns;
    timeless.span_ns = 0;
    pay(collector, &timeless);
}

static uint32_t stand_in(struct collector *collector, uint32_t *id, uint32_t process, const char *name)
{
    if (*id == NO_ID)
        *id = profile_add_thread(collector->profile,
                                 (struct profile_thread){.process = process, .name = name, .ran = true});
    return *id;
}

static struct process_entry *own_entry(struct collector *collector, uint32_t process)
{
    const struct session_process *seen = &collector->session->processes[process];
    struct process_entry *own = &collector->processes[process].own;
    if (own->id == NO_ID)
        own->id =
            profile_add_process(collector->profile, (struct profile_process){seen->pid, seen->parent_pid,
                                                                             seen->name, seen->command_line});
    return own;
}

/* Brief processes of one name share an entry, so that the profile still tells the programs apart. */
static struct process_entry *entry_of(struct collector *collector, uint32_t process)
{
    const struct collected_process *collected = &collector->processes[process];
    if (collected->own.id != NO_ID ||
        collector->session->checkpoint.time_ns >= collected->began_ns + BRIEF_NS)
        return own_entry(collector, process);
    const char *name = collector->session->processes[process].name;
    bool added;
    uint32_t id = intern(&collector->brief_names, name, strlen(name), &added);
    if (added) {
        *APPEND(collector->brief_processes, collector->brief_process_count) = no_entry;
        collector->brief_processes[id].id = profile_add_process(
            collector->profile, (struct profile_process){.name = name, .command_line = "[brief processes]"});
    }
    return &collector->brief_processes[id];
}

void collector_begin_process(struct collector *collector, uint32_t process)
{
    if (process == collector->process_count)
        (void)APPEND(collector->processes, collector->process_count);
    collector->processes[process] =
        (struct collected_process){.own = no_entry, .began_ns = collector->session->checkpoint.time_ns};
    if (collector->ended_process_count <= MOST_ENDED_PROCESSES)
        own_entry(collector, process);
}

static void add_counters(struct profile_thread *thread, const struct thread_account *account)
{
    thread->minor_faults += account->minor_faults;
    thread->major_faults += account->major_faults;
    thread->voluntary_switches += account->voluntary_switches;
    thread->involuntary_switches += account->involuntary_switches;
}

static void enter_thread(struct collector *collector, struct collected_thread *collected,
                         const struct session_thread *seen, struct settlement *settlement)
{
    struct profile *profile = collector->profile;
    bool brief = seen->start_ns > 0 && settlement->end_ns < seen->start_ns + BRIEF_NS;
    if (collected->id == NO_ID && brief && collector->ended_thread_count > MOST_ENDED_THREADS) {
        struct process_entry *entry = entry_of(collector, seen->process);
        settlement->thread = stand_in(collector, &entry->brief_threads, entry->id, "[brief threads]");
        settlement->pay = pay_without_span;
        if (settlement->final)
            add_counters(&profile->threads[settlement->thread], &seen->account);
        return;
    }
    if (collected->id == NO_ID)
        collected->id = profile_add_thread(profile, (struct profile_thread){0});
    settlement->thread = collected->id;
    profile->threads[collected->id] =
        (struct profile_thread){.tid = seen->tid,
                                .process = own_entry(collector, seen->process)->id,
                                .name = profile_text(profile, seen->name),
                                .ran = collected->has_run_on};
    add_counters(&profile->threads[collected->id], &seen->account);
}

static void settle_thread(struct collector *collector, uint32_t thread, bool final)
{
    const struct session *session = collector->session;
    const struct session_thread *seen = &session->threads[thread];
    struct collected_thread *collected = &collector->threads[thread];
    struct settlement settlement = {
        .profile = collector->profile,
        .account = &seen->account,
        .start_ns = seen->start_ns,
        .end_ns = seen->ended ? seen->end_ns : session->checkpoint.time_ns,
        .end_tick = seen->ended ? (seen->end_ns + session->period_ns / 2) / session->period_ns
                                : session->checkpoint.ticks,
        .period_ns = session->period_ns,
        .final = final,
        .has_ended = seen->ended,
        .pay = pay,
        .context = collector,
    };
    enter_thread(collector, collected, seen, &settlement);
    ledger_settle(&collected->ledger, &settlement);
}

void collector_end_thread(struct collector *collector, uint32_t thread)
{
    const struct session_thread *seen = &collector->session->threads[thread];
    add_newcomers(collector);
    settle_thread(collector, thread, true);
    collector->processes[seen->process].ended_threads_cpu_ns += seen->account.run_ns;
    collector->threads[thread] = new_thread;
    collector->ended_thread_count++;
}

static void pay_unseen_threads(struct collector *collector, uint32_t process, uint64_t cpu_ns)
{
    struct collected_process *collected = &collector->processes[process];
    struct process_entry *entry = entry_of(collector, process);
    pay_without_span(collector, &(struct sample){.thread = stand_in(collector, &entry->unseen_thread,
                                                                    entry->id, "[unsampled]"),
                                                 .stack = profile_unsampled_stack(collector->profile),
                                                 .state = STATE_RUNNING,
                                                 .weight = {.wall_ns = cpu_ns, .cpu_ns = cpu_ns}});
    collected->unseen_paid_ns += cpu_ns;
}

static void settle_process(struct collector *collector, uint32_t process, bool final)
{
    const struct session_process *seen = &collector->session->processes[process];
    struct collected_process *collected = &collector->processes[process];
    struct profile *profile = collector->profile;
    uint64_t unseen_ns = excess(seen->cpu_ns, collected->threads_cpu_ns);
    /* The census may yet find the thread that used it, so wait for a second reading. */
    uint64_t due_ns =
        excess(final ? unseen_ns : MIN(unseen_ns, collected->unseen_before_ns), collected->unseen_paid_ns);
    collected->unseen_before_ns = unseen_ns;
    if (due_ns > 0)
        pay_unseen_threads(collector, process, due_ns);
    if (collected->own.id == NO_ID)
        return;
    profile->processes[collected->own.id].name = profile_text(profile, seen->name);
    profile->processes[collected->own.id].command_line = profile_text(profile, seen->command_line);
}

void collector_end_process(struct collector *collector, uint32_t process)
{
    collector->processes[process].threads_cpu_ns = collector->processes[process].ended_threads_cpu_ns;
    settle_process(collector, process, true);
    collector->ended_process_count++;
}

static void update_run(struct run *run, const struct session *session)
{
    const struct checkpoint *checkpoint = &session->checkpoint;
    run->start_realtime_ns = session->start_realtime_ns;
    run->duration_ns = checkpoint->time_ns;
    run->ticks = checkpoint->ticks;
    run->missed_ticks = checkpoint->missed_ticks;
    run->stops = checkpoint->stops;
    run->pause_ns = checkpoint->pause_ns;
    run->repaired_calls = checkpoint->repaired_calls;
    run->disturbed_calls = checkpoint->disturbed_calls;
    run->mode = checkpoint->mode;
    run->slowed = checkpoint->slowed;
}

void collector_settle(struct collector *collector, bool final)
{
    const struct session *session = collector->session;
    add_newcomers(collector);
    update_run(&collector->profile->run, session);
    for (uint32_t process = 0; process < collector->process_count; process++)
        collector->processes[process].threads_cpu_ns = collector->processes[process].ended_threads_cpu_ns;
    for (uint32_t thread = 0; thread < collector->thread_count; thread++) {
        const struct session_thread *seen = &session->threads[thread];
        if (seen->ended)
            continue;
        collector->processes[seen->process].threads_cpu_ns += seen->account.run_ns;
        settle_thread(collector, thread, final);
    }
    for (uint32_t process = 0; process < collector->process_count; process++)
        if (!session->processes[process].ended)
            settle_process(collector, process, final);
    if (final && session->checkpoint.unseen_children_ns && collector->process_count)
        pay_unseen_threads(collector, 0, session->checkpoint.unseen_children_ns);
    idleness_judge(collector->profile);
}

static void name_location(struct collector *collector, uint32_t location)
{
    struct profile *profile = collector->profile;
    uint32_t module = profile->locations[location].module;
    struct symbols *symbols = collector->session->modules[module].symbols;
    profile_name_location(profile, location, symbols);
    profile->modules[module].advice = profile_text(profile, symbols_advice(symbols));
}

void collector_name(struct collector *collector, uint64_t deadline_ns)
{
    const struct profile *profile = collector->profile;
    for (; collector->named_count < profile->location_count && monotonic_ns() < deadline_ns;
         collector->named_count++)
        if (profile->locations[collector->named_count].place_count == 0)
            name_location(collector, collector->named_count);
}

static void list_new_locations(struct collector *collector)
{
    const struct profile *profile = collector->profile;
    while (collector->listed_count < profile->location_count) {
        uint32_t id = collector->listed_count, module = profile->locations[id].module;
        *APPEND(collector->earlier_location, collector->listed_count) =
            module == NO_ID ? NO_ID : collector->latest_location[module];
        if (module != NO_ID)
            collector->latest_location[module] = id;
    }
}

/* Of a JIT, whose map may have been written since. */
static bool deserves_another_try(const struct profile *profile, const struct location *location)
{
    return profile->modules[location->module].kind == MODULE_ANONYMOUS &&
           !profile->functions[location->places[0].function].named;
}

void collector_name_module(struct collector *collector, uint32_t module)
{
    const struct profile *profile = collector->profile;
    add_newcomers(collector);
    list_new_locations(collector);
    for (uint32_t id = collector->latest_location[module]; id != NO_ID; id = collector->earlier_location[id])
        if (profile->locations[id].place_count == 0 || deserves_another_try(profile, &profile->locations[id]))
            name_location(collector, id);
    collector->latest_location[module] = NO_ID;
}

void collector_name_again(struct collector *collector)
{
    for (uint32_t module = 0; module < collector->module_count; module++)
        if (collector->profile->modules[module].kind == MODULE_ANONYMOUS)
            collector_name_module(collector, module);
}

void collector_clear(struct collector *collector)
{
    for (uint32_t thread = 0; thread < collector->thread_count; thread++)
        ledger_clear(&collector->threads[thread].ledger);
    free(collector->threads);
    free(collector->processes);
    free(collector->locations);
    free(collector->brief_processes);
    intern_clear(&collector->brief_names);
    free(collector->latest_location);
    free(collector->earlier_location);
}
