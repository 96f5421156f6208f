#include "sampler/ptrace/thread_sampler.h"

#include "base/memory.h"
#include "base/scope.h"
#include "sampler/ptrace/running_thread_probe.h"
#include "sampler/ptrace/sampling_method.h"
#include "sampler/ptrace/stop_outcome.h"
#include "sampler/ptrace/timing.h"
#include "sampler/sample_walker.h"

struct thread_sampler *thread_sampler_create(struct sampled_thread *thread, struct perf_context *perf,
                                             uint64_t first_tick, int keep_below)
{
    const struct thread_counters *counters = &thread->counters;
    struct thread_sampler *sampler = NEW(struct thread_sampler);
    uint64_t now_ns = monotonic_ns();
    *sampler = (struct thread_sampler){
        .tracee = {.pid = thread->files.pid, .tid = thread->files.tid, .history = thread->history},
        .thread = thread,
        .files = thread_files_for(thread->files.pid, thread->files.tid),
        .state = thread_state_initial(&counters->times, &counters->stat, thread->stack_known,
                                      !counters->is_born_in_run, now_ns),
        .perf = {.context = perf, .thread = thread},
        .exposure = {.first_run_ns = counters->times.run_ns, .first_system_ns = counters->stat.system_ns},
        .budget.reviewed_ns = now_ns,
        .next_tick = first_tick,
        .handed_over_tick = UINT64_MAX,
        .created_ns = now_ns,
    };
    sampler->state.userfault_ns = thread->history.had_userfault ? now_ns : 0;
    sampler->state.preemptions = counters->preemptions_read;
    sampler->files.start_ns = thread->files.start_ns;
    sampler->files.coarse = thread->files.coarse;
    for (int file = 0; file < THREAD_FILE_COUNT; file++)
        sampler->files.keep_below[file] = keep_below;
    const struct sampler_config *config = perf->config;
    if ((config->no_stop || !STOPS_SHOW_CALLS) && counters->is_born_in_run && !thread->is_observed &&
        !config->prompt_first_tick)
        sampler->perf.missed_ns = counters->account.run_ns;
    if (config->no_stop || method_needs_perf_for_safety(sampler))
        perf_sampler_request(&sampler->perf, PERF_FOR_SAFETY);
    else if (thread->process->has_sanitizer && !config->freeze && !config->prompt_first_tick)
        perf_sampler_request(&sampler->perf, PERF_FOR_ALL_CODE);
    return sampler;
}

void thread_sampler_destroy(struct thread_sampler *sampler)
{
    sampler->thread->history = sampler->tracee.history;
    thread_files_close(&sampler->files);
    perf_sampler_close(&sampler->perf);
    free(sampler);
}

int thread_sampler_find_cpu(struct thread_sampler *sampler)
{
    thread_files_stat(&sampler->files, &sampler->state.stat);
    return thread_state_cpu(&sampler->state);
}

static struct raw_sample *new_sample(const struct thread_sampler *sampler, uint64_t time_ns)
{
    struct raw_sample *sample = NEW(struct raw_sample);
    *sample = (struct raw_sample){.kind = SAMPLE_NO_STACK, .thread = sampler->thread, .time_ns = time_ns};
    return sample;
}

static void enqueue(struct thread_sampler *sampler, const struct round *round, struct raw_sample *sample)
{
    sample->observation.thread = sampler->thread->id;
    sample->times = sampler->state.times;
    sample->stat = sampler->state.stat;
    sample->pause_ns += sampler->requeued_ns;
    sample->was_probed = sampler->was_probed;
    sample->call_stops = sampler->tracee.call_stops - sampler->reported_call_stops;
    sample->held_ns += sample->call_stops * CALL_STOP_NS;
    sampler->requeued_ns = 0;
    sampler->was_probed = false;
    sampler->reported_call_stops = sampler->tracee.call_stops;
    if (sample->observation.activity == ACTIVITY_RUNNING && !round->tick.no_stop)
        round->counts->running_samples[round->tick.cpu == NO_CPU]++;
    sample_queue_add(round->queue, sample);
}

static void enqueue_perf_samples(struct thread_sampler *sampler, const struct round *round)
{
    for (struct raw_sample *sample; (sample = sampler->perf_samples);) {
        sampler->perf_samples = sample->next;
        sample->time_ns = sampler->state.decided_ns;
        enqueue(sampler, round, sample);
    }
}

void thread_sampler_flush(struct thread_sampler *sampler, const struct round *round)
{
    if (sampler->is_served_by_perf || round->tick.no_stop)
        sampler->perf_samples = perf_sampler_take_rest(&sampler->perf);
    enqueue_perf_samples(sampler, round);
}

void thread_sampler_retire(struct thread_sampler *sampler, const struct round *round,
                           enum tick_outcome outcome)
{
    thread_sampler_flush(sampler, round);
    if (sampler->tracee.phase != TRACEE_FREE)
        tracer_abandon(round->tracer, &sampler->tracee);
    struct raw_sample *sample = new_sample(sampler, round->tick.woke_ns);
    sample->kind = outcome == TICK_IDLE ? SAMPLE_IDLE : SAMPLE_GONE;
    sample->observation.activity = sampler->state.is_reported_waiting ? ACTIVITY_BLOCKED : ACTIVITY_UNKNOWN;
    enqueue(sampler, round, sample);
}

static enum answer answer(bool is_so)
{
    return is_so ? YES : NO;
}

static bool is_unmoved(struct thread_sampler *sampler, const struct thread_facts *facts)
{
    struct sched_times times;
    return thread_files_times(&sampler->files, &times) && sched_times_equal(&times, &facts->times);
}

static bool locate(struct thread_sampler *sampler, struct thread_facts *facts)
{
    struct stop_history *history = &sampler->tracee.history;
    bool is_located = thread_files_blocked(&sampler->files, &facts->place);
    facts->syscall_file = sampler->files.syscall_file;
    if (is_located)
        stop_history_note_wait(history, sampler->files.pid, sampler->files.tid, &facts->place.call,
                               facts->stat.state);
    facts->had_userfault = is_located && history->had_userfault;
    return is_located;
}

static bool stop_is_harmless(struct thread_sampler *sampler, const struct thread_facts *facts)
{
    pid_t pid = sampler->files.pid, tid = sampler->files.tid;
    bool is_harmless = facts->is_located == YES ? call_survives_stop(pid, tid, &facts->place.call)
                                                : wait_channel_survives_stop(pid, tid);
    /* Finding that out has taken long enough for it to reach another call. */
    return is_harmless && is_unmoved(sampler, facts);
}

static void take_perf_samples(struct thread_sampler *sampler, const struct tick *tick,
                              struct thread_facts *facts)
{
    bool avoids_stops = thread_avoids_stops(&sampler->state, tick, facts);
    bool was_served = sampler->is_served_by_perf || tick->no_stop;
    sampler->is_served_by_perf = facts->phase == TRACEE_FREE && (avoids_stops || facts->prefers_perf);
    /* Where following has just begun, its stops give what the last perf samples lack. */
    bool cannot_stop = avoids_stops && (STOPS_SHOW_CALLS || facts->phase == TRACEE_FREE);
    if (was_served)
        sampler->perf_samples = perf_sampler_take(&sampler->perf, cannot_stop);
    else
        perf_sampler_discard(&sampler->perf);
    for (struct raw_sample *sample = sampler->perf_samples; sample; sample = sample->next) {
        facts->has_perf_sample |= sample->observation.source == SOURCE_PERF_CLOCK;
        method_note_perf_sample(sampler, sample);
        sample->yields_to_stop = !tick->no_stop && method_would_stop(sampler, tick);
        sample->precedes_following = method_would_soon_follow(sampler, tick);
    }
}

/* Gives the sample the registers of the tracee's last stop, and tells where that was. */
static struct blocked_at take_registers(const struct tracee *tracee, struct raw_sample *sample)
{
    const struct registers *registers = &sample->snapshot.registers;
    sample->snapshot.registers = arch_registers(&tracee->state);
    return (struct blocked_at){arch_returning_from(&tracee->state), registers->sp, registers->pc};
}

static bool interrupt(struct thread_sampler *sampler, struct round *round, bool and_follow)
{
    if (round->tick.no_stop || sampler->tracee.history.is_32_bit ||
        !tracer_interrupt(round->tracer, &sampler->tracee))
        return false;
    if (and_follow)
        following_budget_grant(&sampler->budget, &sampler->tracee, round->tick.woke_ns);
    sampler->is_stop_punctual = sampler->created_ns < round->tick_ns && !round->tick.is_late;
    round->changes++;
    return true;
}

/* Does what the state machine asks for, and adds the outcome to the facts. A snapshot goes into `sample`. */
static void act(struct thread_sampler *sampler, struct round *round, enum action action,
                struct thread_facts *facts, struct raw_sample *sample)
{
    switch (action) {
    case ACTION_READ_STAT:
        facts->has_stat = answer(thread_files_stat(&sampler->files, &facts->stat));
        break;
    case ACTION_READ_SYSCALL:
        facts->is_located = answer(locate(sampler, facts));
        break;
    case ACTION_READ_WAIT_CHANNEL:
        facts->shows_wait_channel = answer(wait_channel_is_shown(sampler->files.pid, sampler->files.tid));
        break;
    case ACTION_CHECK_HARMLESS:
        facts->stop_is_harmless = answer(stop_is_harmless(sampler, facts));
        break;
    case ACTION_CHECK_UNMOVED:
        facts->is_unmoved = answer(is_unmoved(sampler, facts));
        break;
    case ACTION_CHECK_UNSEEN_STOP:
        facts->has_unseen_stop = answer(!tracer_is_current(round->tracer, &sampler->tracee));
        break;
    case ACTION_CHECK_SELF_TRACING:
        facts->will_trace_itself = answer(is_about_to_trace_itself(sampler->files.pid));
        break;
    case ACTION_COPY_BLOCKED:
        sampler->thread->hints.blocked_stops -= facts->needs_registers;
        sample->snapshot.registers = arch_blocked_registers(&facts->place);
        sample_walker_copy_stack(sample);
        if (sampler->perf.context->config->kernel_frames && !raw_sample_read_kernel_stack(sample))
            round->counts->gaps |= GAP_KERNEL_STACK;
        facts->has_copy = answer(is_unmoved(sampler, facts));
        break;
    case ACTION_COPY_AT_ENTRY:
        facts->place = take_registers(&sampler->tracee, sample);
        sample_walker_copy_stack(sample);
        facts->has_copy = YES;
        break;
    case ACTION_INTERRUPT_AGAIN:
        tracee_interrupt_again(&sampler->tracee);
        facts->is_interrupted = YES;
        break;
    default:
        /* If we have lost the CPU meanwhile, the thread may be far into a wait by now. */
        facts->is_out_of_date = monotonic_ns() > sampler->read_ns + BRIEF_WAIT_NS;
        facts->is_interrupted = answer(!facts->is_out_of_date &&
                                       interrupt(sampler, round, action == ACTION_INTERRUPT_AND_FOLLOW));
        if (facts->is_interrupted == YES && facts->stop_is_harmless == YES)
            sampler->tracee.harmless_wait = facts->place;
    }
}

static enum tick_outcome finish_tick(struct thread_sampler *sampler, struct round *round,
                                     const struct decision *decision, struct raw_sample *sample)
{
    enum action action = decision->action;
    sampler->state = decision->next;
    enqueue_perf_samples(sampler, round);
    /* The next worker sees the same wait again. */
    sampler->requeued_ns += action == ACTION_HAND_OVER ? 0 : decision->requeued_ns;
    sampler->was_probed |= decision->was_probed;
    if (decision->gaps)
        round->counts->gaps |= decision->gaps;
    if (action != ACTION_REPORT_SNAPSHOT) {
        raw_sample_clear(sample);
        *sample = (struct raw_sample){
            .kind = SAMPLE_NO_STACK, .thread = sample->thread, .time_ns = sample->time_ns};
    }
    if (action == ACTION_REPORT || action == ACTION_REPORT_SNAPSHOT) {
        round->changes += !decision->observation.same_stack && decision->next.position == POSITION_BLOCKED;
        sample->observation = decision->observation;
        sample->cannot_stop = decision->cannot_stop;
        enqueue(sampler, round, duplicate(sample, sizeof *sample));
    }
    return action == ACTION_HAND_OVER ? TICK_HAND_OVER : action == ACTION_MARK_IDLE ? TICK_IDLE : TICK_DONE;
}

enum tick_outcome thread_sampler_tick(struct thread_sampler *sampler, struct round *round)
{
    struct sampled_thread *thread = sampler->thread;
    bool has_own_cpu = sampler->has_own_cpu;
    sampler->has_own_cpu = false;
    if (sampler->tracee.phase == TRACEE_HELD)
        return TICK_DONE;
    if (thread->hints.retake && atomic_exchange(&thread->hints.retake, false))
        sampler->state.position = POSITION_UNKNOWN;
    if (!round->tick.no_stop)
        waking_rate_update(&sampler->wakings, sampler->files.pid, sampler->files.tid, &sampler->state.times,
                           &round->tick);
    method_review(sampler, &round->tick);

    struct thread_facts facts = {.probed_times = sampler->probed_times,
                                 .phase = sampler->tracee.phase,
                                 .caution = sampler->tracee.history.caution,
                                 .perf = method_perf_coverage(sampler),
                                 .cannot_repair = !STOPS_SHOW_CALLS,
                                 .has_seccomp = thread->has_seccomp,
                                 .had_userfault = sampler->tracee.history.had_userfault,
                                 .needs_registers = thread->hints.blocked_stops > 0};
    facts.should_be_followed = method_should_follow(sampler, &round->tick, facts.perf);
    facts.prefers_perf = method_prefers_perf(sampler, &round->tick, facts.perf);
    take_perf_samples(sampler, &round->tick, &facts);
    sampler->read_ns = has_own_cpu ? round->tick.woke_ns : monotonic_ns();
    facts.times = sampler->probed_times;
    bool has_times = has_own_cpu || thread_files_times(&sampler->files, &facts.times);
    facts.times_are_coarse = sampler->files.coarse;
    struct raw_sample sample = {.thread = thread, .time_ns = round->tick.woke_ns};
    while (has_times && facts.has_stat != NO) {
        struct decision decision = thread_decide(&sampler->state, &round->tick, &facts);
        if (action_ends_tick(decision.action))
            return finish_tick(sampler, round, &decision, &sample);
        act(sampler, round, decision.action, &facts, &sample);
    }
    enqueue_perf_samples(sampler, round);
    return sampler->files.out_of_resources ? TICK_DONE : TICK_GONE;
}

void thread_sampler_note_stop(struct thread_sampler *sampler, const struct round *round)
{
    const struct tracee *tracee = &sampler->tracee;
    struct raw_sample *sample = sampler->held_sample = new_sample(sampler, monotonic_ns());
    struct stop_facts facts = {.stopped_ns = sample->time_ns,
                               .times = sampler->state.times,
                               .times_are_coarse = sampler->files.coarse,
                               .place = take_registers(tracee, sample),
                               .result = arch_result(&tracee->state),
                               .is_group_stop = tracee->stop.kind == STOP_GROUP,
                               .may_be_in_fault = arch_may_be_in_fault(&tracee->state),
                               .has_perf = method_can_use_perf(sampler)};
    thread_files_times(&sampler->files, &facts.times);
    struct thread_status status;
    facts.has_preemptions = state_needs_preemptions(&sampler->state, &round->tick, &facts) &&
                            proc_status(tracee->pid, tracee->tid, &status);
    facts.preemptions = facts.has_preemptions ? status.involuntary_switches : 0;
    sample->observation = state_note_stop(&sampler->state, &round->tick, &facts);
    sample->observation.source = SOURCE_STOP;
    sample->observation.is_punctual = sampler->is_stop_punctual;
    sample->held_ns = state_unnoticed_stop_ns(&sampler->state, &facts);
    sample->stopped = true;
    sample->may_be_in_fault = facts.may_be_in_fault;
    sample->is_for_kernel = sampler->state.stop.is_for_kernel;
}

void thread_sampler_capture(struct thread_sampler *sampler, const struct round *round)
{
    if (arch_is_native(&sampler->tracee.state))
        sample_walker_capture(round->walker, sampler->held_sample, round->in_place);
    else
        sampler->held_sample->observation.truncated = true;
}

void thread_sampler_release(struct thread_sampler *sampler, const struct round *round)
{
    struct raw_sample *sample = TAKE(sampler->held_sample);
    struct thread_state *state = &sampler->state;
    /* Afterwards, the thread may take the CPU from us. */
    uint64_t released_ns = monotonic_ns();
    tracer_release(round->tracer, &sampler->tracee, state->stop.waited_ns);
    uint64_t releasing_ns = MIN(monotonic_ns() - released_ns, CALL_STOP_NS);
    /* Most of the call is the interrupt to another CPU, until which the thread's times stand still. */
    state_note_release(state, released_ns + (round->tick.preempts ? releasing_ns : 0),
                       sampler->tracee.phase == TRACEE_FREE);
    method_review(sampler, &round->tick);
    unsigned gaps = method_gaps(sampler, &round->tick);
    if (gaps)
        round->counts->gaps |= gaps;
    sample->held_ns += released_ns - sample->time_ns + releasing_ns;
    sample->pause_ns = sample->held_ns + state_preempted_ns(state, sample->observation.activity);
    enqueue(sampler, round, sample);

    struct observation delay;
    if (state_observe_delay(state, &round->tick, &delay)) {
        sample = new_sample(sampler, round->tick.woke_ns);
        sample->observation = delay;
        enqueue(sampler, round, sample);
    }
}
