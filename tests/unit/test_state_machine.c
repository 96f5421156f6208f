#include "base/clock.h"
#include "base/memory.h"
#include "sampler/ptrace/stop_outcome.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include <cmocka.h>

#define US NS_PER_US
#define MS NS_PER_MS
#define NOW (100 * NS_PER_S)

enum { NO_REPORT = -1, MOST_ACTIONS = 6 };

static const struct sched_times before = {.run_ns = 500 * MS, .queued_ns = 20 * MS, .timeslices = 70};
static const struct blocked_at in_futex = {{SYS_futex, {0}}, 0x7000, 0x1000};
static const struct blocked_at in_timed_epoll = {{SYS_epoll_pwait, {3, 0, 1, 500}}, 0x7000, 0x1000};
static const struct blocked_at in_socket_read = {{SYS_recvfrom, {3, 0, 1}}, 0x7000, 0x1000};
static const struct blocked_at in_poll = {{ARCH_SYS_POLL, {0, 0, 200}}, 0x7000, 0x1000};
static const struct blocked_at in_own_code = {{NO_SYSCALL, {0}}, 0x7100, 0x2000};

static struct sched_times after(uint64_t run_ns, uint64_t queued_ns, uint64_t timeslices)
{
    return (struct sched_times){before.run_ns + run_ns, before.queued_ns + queued_ns,
                                before.timeslices + timeslices};
}

static struct thread_state fresh(void)
{
    return thread_state_initial(&before, &(struct thread_stat){.state = 'R'}, false, false, NOW - 10 * MS);
}

static struct thread_state blocked_for(uint64_t duration_ns, struct blocked_at place)
{
    struct thread_state state =
        thread_state_initial(&before, &(struct thread_stat){.state = 'S'}, true, true, NOW - duration_ns);
    state.position = POSITION_BLOCKED;
    state.place = place;
    return state;
}

static struct thread_state long_asleep(void)
{
    return thread_state_initial(&before, &(struct thread_stat){.state = 'S'}, false, true, NOW - 1000 * MS);
}

static struct thread_state released(void)
{
    struct thread_state state = fresh();
    state.sleep.is_since_stop = false;
    state.place = in_own_code;
    state_note_release(&state, NOW - 10 * MS, true);
    return state;
}

static struct thread_state released_into_wait(void)
{
    struct thread_state state = released();
    state.place = in_futex;
    state.stop.was_blocked = state.stop.restarts = state.is_reported_waiting = true;
    return state;
}

static struct thread_state running_for(uint64_t duration_ns)
{
    struct thread_state state = released();
    state.position = POSITION_UNKNOWN;
    state.decided_ns = state.blocked_ns = state.sampled_ns = NOW - duration_ns;
    return state;
}

static struct thread_state from_start(void)
{
    struct thread_state state =
        thread_state_initial(&before, &(struct thread_stat){.state = 'R'}, false, true, NOW - 200 * MS);
    state.sleep.is_since_stop = false;
    return state;
}

/* Adds to `known` what the action would find out. */
static void reveal(enum action action, const struct thread_facts *truth, struct thread_facts *known)
{
    switch (action) {
    case ACTION_READ_STAT:
        known->has_stat = YES;
        known->stat = truth->stat;
        return;
    case ACTION_READ_SYSCALL:
        known->is_located = truth->place.pc ? YES : NO;
        known->syscall_file = truth->syscall_file;
        known->place = truth->place;
        return;
    case ACTION_READ_WAIT_CHANNEL:
        known->shows_wait_channel = truth->shows_wait_channel ?: YES;
        return;
    case ACTION_CHECK_HARMLESS:
        known->stop_is_harmless = truth->stop_is_harmless ?: NO;
        return;
    case ACTION_CHECK_UNMOVED:
        known->is_unmoved = truth->is_unmoved ?: YES;
        return;
    case ACTION_CHECK_UNSEEN_STOP:
        known->has_unseen_stop = truth->has_unseen_stop ?: NO;
        return;
    case ACTION_CHECK_SELF_TRACING:
        known->will_trace_itself = truth->will_trace_itself ?: NO;
        return;
    case ACTION_COPY_BLOCKED:
    case ACTION_COPY_AT_ENTRY:
        known->has_copy = truth->has_copy ?: YES;
        known->place = truth->place;
        return;
    default:
        known->is_interrupted = truth->is_interrupted ?: YES;
        known->is_out_of_date = truth->is_out_of_date;
    }
}

static const char *const action_names[] = {
    [ACTION_READ_STAT] = "stat",
    [ACTION_READ_SYSCALL] = "syscall",
    [ACTION_READ_WAIT_CHANNEL] = "wchan",
    [ACTION_CHECK_HARMLESS] = "harmless?",
    [ACTION_CHECK_UNMOVED] = "unmoved?",
    [ACTION_CHECK_UNSEEN_STOP] = "stopped?",
    [ACTION_CHECK_SELF_TRACING] = "self-tracing?",
    [ACTION_COPY_BLOCKED] = "copy",
    [ACTION_COPY_AT_ENTRY] = "copy-entry",
    [ACTION_INTERRUPT] = "interrupt",
    [ACTION_INTERRUPT_AND_FOLLOW] = "follow",
    [ACTION_INTERRUPT_AGAIN] = "again",
    [ACTION_NONE] = "none",
    [ACTION_REPORT] = "report",
    [ACTION_REPORT_SNAPSHOT] = "snapshot",
    [ACTION_HAND_OVER] = "hand-over",
    [ACTION_MARK_IDLE] = "idle",
};

struct decision_case {
    const char *name;
    struct thread_state state;
    struct thread_facts truth;
    const char *actions;
    enum position position;
    int activity;
    struct tick tick;
};

static struct decision run_tick(const struct decision_case *row, char actions[128])
{
    const struct thread_facts *truth = &row->truth;
    struct thread_facts known = {.times = truth->times,
                                 .probed_times = truth->probed_times,
                                 .phase = truth->phase,
                                 .caution = truth->caution,
                                 .perf = truth->perf,
                                 .has_perf_sample = truth->has_perf_sample,
                                 .had_userfault = truth->had_userfault,
                                 .has_seccomp = truth->has_seccomp,
                                 .cannot_repair = truth->cannot_repair,
                                 .needs_registers = truth->needs_registers,
                                 .prefers_perf = truth->prefers_perf,
                                 .should_be_followed = truth->should_be_followed};
    struct tick tick = row->tick;
    tick.woke_ns = NOW;
    tick.period_ns = 10 * MS;
    for (int count = 0;; count++) {
        assert_true(count < MOST_ACTIONS);
        struct decision decision = thread_decide(&row->state, &tick, &known);
        actions = stpcpy(stpcpy(actions, count ? " " : ""), action_names[decision.action]);
        if (action_ends_tick(decision.action))
            return decision;
        reveal(decision.action, truth, &known);
    }
}

static void check_rows(const struct decision_case *rows, size_t count)
{
    for (const struct decision_case *row = rows; row < rows + count; row++) {
        char actions[128];
        struct decision decision = run_tick(row, actions);
        bool reports = decision.action == ACTION_REPORT || decision.action == ACTION_REPORT_SNAPSHOT;
        int activity = reports ? (int)decision.observation.activity : NO_REPORT;
        if (strcmp(actions, row->actions) != 0 || decision.next.position != row->position ||
            activity != row->activity)
            fail_msg("a thread that %s: %s, position %d, activity %d", row->name, actions,
                     decision.next.position, activity);
    }
}

#define STAT(letter) .stat.state = (letter)
#define RAN after(5 * MS, 0, 3)
#define WOKE after(1 * US, 0, 1)

static void released_threads(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"has run here since its release",
         released(),
         {.times = after(10 * MS, 0, 1), STAT('R')},
         "interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"may have just gone to sleep",
         released(),
         {.times = after(10 * MS - 40 * US, 0, 1), STAT('R')},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"has lost its CPU once since",
         released(),
         {.times = after(9 * MS, 1 * MS, 2), STAT('R')},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"waits behind the thread that had the CPU",
         released(),
         {.times = after(1 * MS, 9 * MS, 2), STAT('R')},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_behind_runner = true}},
        {"has had no CPU since its release",
         released(),
         {.times = before, STAT('R')},
         "report",
         POSITION_RELEASED,
         ACTIVITY_QUEUED,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void running_threads(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"runs here",
         fresh(),
         {.times = RAN, STAT('R')},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"runs elsewhere",
         fresh(),
         {.times = RAN, STAT('R'), .stat.cpu = 1},
         "stat hand-over",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"is still leaving a timed wait",
         blocked_for(NS_PER_S, in_timed_epoll),
         {.times = WOKE, STAT('R')},
         "stat report",
         POSITION_BLOCKED,
         ACTIVITY_QUEUED,
         {0}},
        {"is leaving poll()",
         blocked_for(NS_PER_S, in_poll),
         {.times = after(10 * US, 0, 1), STAT('R')},
         "stat interrupt report",
         POSITION_UNKNOWN,
         ACTIVITY_UNKNOWN,
         {0}},
        {"the same, under a filter",
         blocked_for(NS_PER_S, in_poll),
         {.times = after(10 * US, 0, 1), STAT('R'), .has_seccomp = true},
         "stat report",
         POSITION_BLOCKED,
         ACTIVITY_QUEUED,
         {0}},
        {"has left its wait",
         blocked_for(NS_PER_S, in_futex),
         {.times = RAN, STAT('R')},
         "stat interrupt report",
         POSITION_UNKNOWN,
         ACTIVITY_UNKNOWN,
         {0}},
        {"has left a userfault",
         blocked_for(NS_PER_S, in_own_code),
         {.times = RAN, STAT('R'), .had_userfault = true},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_RUNNING,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void contended_cpus(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"has run since the probe",
         released(),
         {.times = RAN, .probed_times = before, STAT('R')},
         "stat self-tracing? interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_probed = true}},
        {"may still be leaving a long, timed read",
         blocked_for(NS_PER_S, in_socket_read),
         {.times = after(80 * US, 0, 2), .probed_times = before, STAT('R')},
         "stat report",
         POSITION_BLOCKED,
         ACTIVITY_QUEUED,
         {.is_probed = true}},
        {"is about to trace itself",
         released(),
         {.times = RAN, .probed_times = before, STAT('R'), .will_trace_itself = YES},
         "stat self-tracing? none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_probed = true}},
        {"has queued since the probe",
         released(),
         {.times = RAN, .probed_times = RAN, STAT('R')},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_probed = true}},
        {"the same, after ticks in which it may have slept",
         from_start(),
         {.times = RAN, .probed_times = RAN, STAT('R')},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.number = 20, .is_probed = true}},
        {"the same, but long unsampled",
         running_for(2 * NS_PER_S),
         {.times = RAN, .probed_times = RAN, STAT('R')},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.number = 20, .is_probed = true}},
        {"has queued, and has had no sample",
         from_start(),
         {.times = RAN, .probed_times = RAN, STAT('R')},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_probed = true}},
        {"has queued, and is long unsampled",
         running_for(2 * NS_PER_S),
         {.times = RAN, .probed_times = RAN, STAT('R')},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_probed = true}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void blocked_threads(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"has blocked",
         released(),
         {.times = RAN, STAT('S'), .place = in_futex},
         "stat syscall copy snapshot",
         POSITION_BLOCKED,
         ACTIVITY_BLOCKED,
         {0}},
        {"moves during the copy",
         released(),
         {.times = RAN, STAT('S'), .place = in_futex, .has_copy = NO},
         "stat syscall copy none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"has just blocked, and stays",
         blocked_for(10 * MS, in_futex),
         {.times = before, STAT('S')},
         "stat none",
         POSITION_BLOCKED,
         NO_REPORT,
         {0}},
        {"is woken, and has no CPU yet",
         blocked_for(10 * MS, in_futex),
         {.times = before, STAT('R')},
         "stat report",
         POSITION_BLOCKED,
         ACTIVITY_QUEUED,
         {0}},
        {"stays blocked",
         blocked_for(NS_PER_S, in_futex),
         {.times = before, STAT('S')},
         "none",
         POSITION_BLOCKED,
         NO_REPORT,
         {0}},
        {"stays blocked for long",
         blocked_for(6 * NS_PER_S, in_futex),
         {.times = before, STAT('S')},
         "idle",
         POSITION_BLOCKED,
         NO_REPORT,
         {0}},
        {"the same, under --freeze",
         blocked_for(6 * NS_PER_S, in_futex),
         {.times = before, STAT('S')},
         "none",
         POSITION_BLOCKED,
         NO_REPORT,
         {.freeze = true}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void stops_in_a_wait(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"needs a register, in a safe wait",
         fresh(),
         {.times = RAN, STAT('S'), .place = in_futex, .needs_registers = true, .stop_is_harmless = YES},
         "stat syscall harmless? interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"needs a register, but we were too slow to stop it",
         long_asleep(),
         {.times = before,
          STAT('S'),
          .place = in_futex,
          .needs_registers = true,
          .stop_is_harmless = YES,
          .is_interrupted = NO,
          .is_out_of_date = true,
          .cannot_repair = true},
         "stat syscall harmless? interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"needs a register, in another wait",
         fresh(),
         {.times = RAN, STAT('S'), .place = in_timed_epoll, .needs_registers = true},
         "stat syscall harmless? copy snapshot",
         POSITION_BLOCKED,
         ACTIVITY_BLOCKED,
         {0}},
        {"needs a register, in D state",
         fresh(),
         {.times = RAN, STAT('D'), .place = in_futex, .needs_registers = true},
         "stat syscall copy snapshot",
         POSITION_BLOCKED,
         ACTIVITY_DISK,
         {0}},
        {"returns to the wait that we broke",
         released_into_wait(),
         {.times = WOKE, STAT('R')},
         "stat none",
         POSITION_RELEASED,
         NO_REPORT,
         {0}},
        {"is back in that wait",
         released_into_wait(),
         {.times = WOKE, STAT('S'), .place = in_futex, .needs_registers = true},
         "stat syscall report",
         POSITION_BLOCKED,
         ACTIVITY_BLOCKED,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void hidden_waits(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"hides a safe wait",
         fresh(),
         {.times = RAN, STAT('S'), .syscall_file = SYSCALL_FILE_DENIED, .stop_is_harmless = YES},
         "stat syscall wchan harmless? interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"hides another wait",
         fresh(),
         {.times = RAN, STAT('S'), .syscall_file = SYSCALL_FILE_DENIED},
         "stat syscall wchan harmless? unmoved? report",
         POSITION_BLOCKED,
         ACTIVITY_BLOCKED,
         {0}},
        {"shows no wchan yet",
         fresh(),
         {.times = RAN, STAT('S'), .syscall_file = SYSCALL_FILE_DENIED, .shows_wait_channel = NO},
         "stat syscall wchan harmless? none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"waits where `syscall` is missing",
         fresh(),
         {.times = RAN, STAT('S'), .syscall_file = SYSCALL_FILE_MISSING},
         "stat syscall interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"the same, after a cut",
         fresh(),
         {.times = RAN, STAT('S'), .syscall_file = SYSCALL_FILE_MISSING, .caution = CAUTION_CUT},
         "stat syscall none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void traced_threads(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"has not stopped yet",
         fresh(),
         {.times = RAN, STAT('R'), .phase = TRACEE_PENDING},
         "stat again none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"is under repair",
         fresh(),
         {.times = RAN, STAT('S'), .phase = TRACEE_FINISHING},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_BLOCKED,
         {0}},
        {"is followed, between calls",
         fresh(),
         {.times = RAN, STAT('R'), .phase = TRACEE_BETWEEN_CALLS},
         "stat stopped? interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"is followed, in a call",
         fresh(),
         {.times = RAN, STAT('R'), .phase = TRACEE_IN_CALL, .place = in_futex},
         "stat stopped? copy-entry snapshot",
         POSITION_UNKNOWN,
         ACTIVITY_RUNNING,
         {0}},
        {"is followed, at a stop",
         fresh(),
         {.times = RAN, STAT('R'), .phase = TRACEE_BETWEEN_CALLS, .has_unseen_stop = YES},
         "stat stopped? none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void threads_after_a_cut(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"was cut, and has a perf sample",
         fresh(),
         {.times = RAN, STAT('R'), .caution = CAUTION_CUT, .perf = PERF_ALL_CODE, .has_perf_sample = true},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"was cut, and has none just now",
         fresh(),
         {.times = RAN, STAT('R'), .caution = CAUTION_CUT, .perf = PERF_ALL_CODE},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"was cut, and has no event",
         fresh(),
         {.times = RAN, STAT('R'), .caution = CAUTION_CUT, .should_be_followed = true},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_RUNNING,
         {0}},
        {"was cut, and no longer blocks",
         running_for(2 * NS_PER_S),
         {.times = RAN, STAT('R'), .caution = CAUTION_CUT, .should_be_followed = true},
         "stat follow none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"the same, but was cut twice",
         running_for(2 * NS_PER_S),
         {.times = RAN, STAT('R'), .caution = CAUTION_STRICT, .should_be_followed = true},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_RUNNING,
         {0}},
        {"was cut, and is in a safe wait",
         fresh(),
         {.times = RAN,
          STAT('S'),
          .place = in_futex,
          .caution = CAUTION_STRICT,
          .should_be_followed = true,
          .stop_is_harmless = YES},
         "stat syscall harmless? follow none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void threads_whose_cuts_cannot_be_repaired(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"has a perf event",
         fresh(),
         {.times = RAN,
          STAT('R'),
          .caution = CAUTION_SPARED,
          .perf = PERF_ALL_CODE,
          .has_perf_sample = true,
          .cannot_repair = true},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"has none yet, in a dump",
         fresh(),
         {.times = RAN, STAT('R'), .caution = CAUTION_SPARED, .perf = PERF_OPENING, .cannot_repair = true},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_prompt = true}},
        {"has an event that is overdue, in a dump",
         fresh(),
         {.times = after(200 * MS, 0, 3),
          STAT('R'),
          .caution = CAUTION_SPARED,
          .perf = PERF_ALL_CODE,
          .cannot_repair = true},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_prompt = true}},
        {"can have none",
         fresh(),
         {.times = RAN, STAT('R'), .should_be_followed = true, .cannot_repair = true},
         "stat follow none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"the same, on a contended CPU",
         released(),
         {.times = RAN, STAT('R'), .should_be_followed = true, .probed_times = before, .cannot_repair = true},
         "stat self-tracing? follow none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.is_probed = true}},
        {"is between spells, and has made only harmless calls",
         fresh(),
         {.times = RAN, STAT('R'), .cannot_repair = true},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"is between spells, and has made others",
         fresh(),
         {.times = RAN, STAT('R'), .caution = CAUTION_SPARED, .cannot_repair = true},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_RUNNING,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void safe_moments_to_follow_without_repairs(void **unused)
{
    (void)unused;
    const struct decision_case rows[] = {
        {"is too deep for its event, and may be in a call",
         running_for(2 * NS_PER_S),
         {.times = RAN,
          STAT('R'),
          .caution = CAUTION_SPARED,
          .perf = PERF_ALL_CODE,
          .has_perf_sample = true,
          .should_be_followed = true,
          .cannot_repair = true},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {.freeze = true}},
        {"the same, but has long run only its own code",
         fresh(),
         {.times = after(200 * MS, 0, 3),
          STAT('R'),
          .caution = CAUTION_SPARED,
          .perf = PERF_ALL_CODE,
          .has_perf_sample = true,
          .should_be_followed = true,
          .cannot_repair = true},
         "stat follow none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"the same, but has just gained system time",
         fresh(),
         {.times = after(200 * MS, 0, 3),
          STAT('R'),
          .stat.system_ns = 10 * MS,
          .caution = CAUTION_SPARED,
          .perf = PERF_ALL_CODE,
          .has_perf_sample = true,
          .should_be_followed = true,
          .cannot_repair = true},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
        {"has been disturbed, and runs only its own code",
         fresh(),
         {.times = after(200 * MS, 0, 3),
          STAT('R'),
          .caution = CAUTION_STRICT,
          .should_be_followed = true,
          .cannot_repair = true},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_RUNNING,
         {0}},
        {"has been disturbed, and is in a safe wait",
         fresh(),
         {.times = RAN,
          STAT('S'),
          .place = in_futex,
          .stop_is_harmless = YES,
          .caution = CAUTION_STRICT,
          .should_be_followed = true,
          .cannot_repair = true},
         "stat syscall harmless? follow none",
         POSITION_UNKNOWN,
         NO_REPORT,
         {0}},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void threads_that_are_never_stopped(void **unused)
{
    (void)unused;
    const struct tick no_stop = {.cpu = NO_CPU, .takes_any_thread = true, .no_stop = true};
    const struct decision_case rows[] = {
        {"runs",
         fresh(),
         {.times = RAN, STAT('R'), .perf = PERF_ALL_CODE},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         no_stop},
        {"has no event",
         fresh(),
         {.times = RAN, STAT('R')},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_RUNNING,
         no_stop},
        {"ran for long before its event was enabled",
         fresh(),
         {.times = after(100 * MS, 0, 1), STAT('R'), .perf = PERF_ALL_CODE},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         no_stop},
        {"has left its wait",
         blocked_for(20 * MS, in_futex),
         {.times = RAN, STAT('R'), .perf = PERF_ALL_CODE},
         "stat report",
         POSITION_UNKNOWN,
         ACTIVITY_UNKNOWN,
         no_stop},
        {"was sampled just before it blocked",
         blocked_for(20 * MS, in_futex),
         {.times = before, STAT('S'), .place = in_futex, .perf = PERF_ALL_CODE, .has_perf_sample = true},
         "stat syscall copy snapshot",
         POSITION_BLOCKED,
         ACTIVITY_BLOCKED,
         no_stop},
        {"lacks a register in a wait that survives a stop",
         fresh(),
         {.times = RAN, STAT('S'), .place = in_futex, .needs_registers = true, .stop_is_harmless = YES},
         "stat syscall copy snapshot",
         POSITION_BLOCKED,
         ACTIVITY_BLOCKED,
         no_stop},
        {"is blocked where there is no `syscall`",
         fresh(),
         {.times = before, STAT('S'), .syscall_file = SYSCALL_FILE_MISSING},
         "stat syscall report",
         POSITION_BLOCKED,
         ACTIVITY_BLOCKED,
         no_stop},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void threads_on_another_cpu(void **unused)
{
    (void)unused;
    const struct tick remote = {.cpu = NO_CPU, .takes_any_thread = true};
    const struct decision_case rows[] = {
        {"has a perf sample",
         fresh(),
         {.times = RAN, STAT('R'), .prefers_perf = true, .perf = PERF_ALL_CODE, .has_perf_sample = true},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         remote},
        {"has none just now",
         fresh(),
         {.times = RAN, STAT('R'), .prefers_perf = true, .perf = PERF_ALL_CODE},
         "stat none",
         POSITION_UNKNOWN,
         NO_REPORT,
         remote},
        {"has had none for long",
         running_for(2 * NS_PER_S),
         {.times = after(100 * MS, 0, 1), STAT('R'), .prefers_perf = true, .perf = PERF_ALL_CODE},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         remote},
        {"may be in the kernel, which its event does not see",
         fresh(),
         {.times = RAN, STAT('R'), .prefers_perf = true, .perf = PERF_USER_CODE},
         "stat interrupt none",
         POSITION_UNKNOWN,
         NO_REPORT,
         remote},
    };
    check_rows(rows, COUNT_OF(rows));
}

static void stop_tells_what_the_thread_was_doing(void **unused)
{
    (void)unused;
    const struct blocked_at in_sleep = {{SYS_clock_nanosleep, {0}}, 0x7000, 0x1000};
    const uint64_t stopped_ns = NOW + 30 * US;
    const struct {
        bool was_blocked;
        struct stop_facts facts;
        enum activity activity;
        bool restarts;
    } rows[] = {
        {false, {stopped_ns, after(0, 35 * US, 1), .place = in_own_code}, ACTIVITY_RUNNING, false},
        {false,
         {stopped_ns, after(0, 35 * US, 1), .has_preemptions = true, .place = in_timed_epoll, .result = 1},
         ACTIVITY_QUEUED,
         false},
        {false,
         {stopped_ns, after(0, 35 * US, 1), .has_preemptions = true, .preemptions = 1,
          .place = in_timed_epoll, .result = 1},
         ACTIVITY_RUNNING,
         false},
        {false, {stopped_ns, after(0, 3 * MS, 1), .place = in_own_code}, ACTIVITY_QUEUED, false},
        {false,
         {stopped_ns, after(0, 35 * US, 1), .preemptions = 1, .place = in_sleep},
         ACTIVITY_QUEUED,
         false},
        {false, {stopped_ns, before, .place = in_own_code, .is_group_stop = true}, ACTIVITY_STOPPED, true},
        {true, {stopped_ns, before, .place = in_futex, .result = -ERESTARTSYS}, ACTIVITY_BLOCKED, true},
        {true, {stopped_ns, before, .place = in_futex, .result = 0}, ACTIVITY_QUEUED, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct thread_state state = fresh();
        state.stop =
            (struct stop_record){.woke_ns = NOW, .times = before, .was_blocked = rows[i].was_blocked};
        assert_int_equal(state_note_stop(&state, &(struct tick){0}, &rows[i].facts).activity,
                         rows[i].activity);
        assert_int_equal(state.stop.restarts, rows[i].restarts);
    }
}

static void ticks_during_a_slow_stop_get_its_stack(void **unused)
{
    (void)unused;
    const struct {
        struct sched_times times;
        struct blocked_at place;
        int activity;
    } rows[] = {
        {after(0, 30 * MS, 1), in_own_code, ACTIVITY_QUEUED},
        {after(30 * MS, 0, 1), in_futex, ACTIVITY_RUNNING},
        {after(30 * MS, 0, 1), in_own_code, NO_REPORT},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct thread_state state = {.times = rows[i].times,
                                     .place = rows[i].place,
                                     .stop = {.tick = 4,
                                              .last_tick = 7,
                                              .times = before,
                                              .was_in_kernel = rows[i].place.call.number != NO_SYSCALL}};
        struct observation delay;
        bool is_due = state_observe_delay(&state, &(struct tick){.number = 7}, &delay);
        assert_int_equal(is_due ? (int)delay.activity : NO_REPORT, rows[i].activity);
        assert_true(!is_due || (delay.tick == 5 && delay.ticks == 3 && delay.same_stack));
    }
}

static void remote_stops_last_only_while_they_are_the_lesser_bias(void **unused)
{
    (void)unused;
    struct cross_cpu_fallback fallback = {0};
    for (int tick = 0; tick < 100; tick++)
        cross_cpu_fallback_note_local(&fallback, tick % 10 == 0);
    assert_false(fallback.is_remote);
    for (int tick = 0; tick < 24; tick++)
        cross_cpu_fallback_note_local(&fallback, true);
    assert_true(fallback.is_remote);
    for (int tick = 0; tick < 24; tick++)
        cross_cpu_fallback_note_remote(&fallback, true);
    for (int tick = 0; tick < 24; tick++)
        cross_cpu_fallback_note_local(&fallback, true);
    assert_false(fallback.is_remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(running_threads),
        cmocka_unit_test(released_threads),
        cmocka_unit_test(contended_cpus),
        cmocka_unit_test(blocked_threads),
        cmocka_unit_test(stops_in_a_wait),
        cmocka_unit_test(hidden_waits),
        cmocka_unit_test(traced_threads),
        cmocka_unit_test(threads_after_a_cut),
        cmocka_unit_test(threads_on_another_cpu),
        cmocka_unit_test(threads_whose_cuts_cannot_be_repaired),
        cmocka_unit_test(safe_moments_to_follow_without_repairs),
        cmocka_unit_test(threads_that_are_never_stopped),
        cmocka_unit_test(stop_tells_what_the_thread_was_doing),
        cmocka_unit_test(ticks_during_a_slow_stop_get_its_stack),
        cmocka_unit_test(remote_stops_last_only_while_they_are_the_lesser_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
