#include "attach/tracer.h"

#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* At the end of a run, how long a transfer gets to finish, a blocked thread to stop, and a runnable one to
 * get a CPU. The first two keep the run within two seconds of -d. */
#define TRANSFER_GRACE_NS NS_PER_S
#define STOP_GRACE_NS (100 * NS_PER_MS)
#define STARVED_GRACE_NS (30 * NS_PER_S)
#define INTERRUPT_AGAIN_NS (STOP_GRACE_NS / 2)
/* Longer than an exec that waits for nothing takes. */
#define SEIZE_WITHIN_NS (20 * NS_PER_MS)

enum { OWN_TRACEES = WEXITED | WSTOPPED | __WALL | __WNOTHREAD };

bool tracer_open(struct tracer *tracer, struct repair_counts *counts)
{
    *tracer = (struct tracer){.counts = counts};
    return alarm_open(&tracer->alarm);
}

static void drop_free_tracees(struct tracer *tracer)
{
    for (size_t i = tracer->count; i-- > 0;)
        if (tracer->tracees[i]->phase == TRACEE_FREE)
            tracer->tracees[i] = tracer->tracees[--tracer->count];
}

static struct tracee *find(const struct tracer *tracer, pid_t tid)
{
    for (size_t i = 0; i < tracer->count; i++)
        if (tracer->tracees[i]->tid == tid)
            return tracer->tracees[i];
    return NULL;
}

bool tracer_interrupt(struct tracer *tracer, struct tracee *tracee)
{
    if (tracee->phase == TRACEE_BETWEEN_CALLS)
        return tracee_interrupt(tracee);
    /* A seizure waits for an exec to end, and the exec may be waiting for us to reap a sibling. */
    if (tracer->may_have_tracees) {
        alarm_set_within(&tracer->alarm, SEIZE_WITHIN_NS);
        alarm_guarded_syscall(SYS_ptrace, PTRACE_SEIZE, tracee->tid, 0, PTRACE_O_TRACESYSGOOD);
    } else {
        ptrace(PTRACE_SEIZE, tracee->tid, NULL, PTRACE_O_TRACESYSGOOD);
    }
    tracer->may_have_tracees = true;
    /* This succeeds only if that did. */
    if (!tracee_interrupt(tracee))
        return false;
    tracee->counts = tracer->counts;
    *APPEND(tracer->tracees, tracer->count) = tracee;
    return true;
}

void tracer_abandon(struct tracer *tracer, struct tracee *tracee)
{
    tracee_forget(tracee);
    drop_free_tracees(tracer);
}

/* The event is left uncollected: if we were killed between collecting a signal's stop and passing the signal
 * on, it would be lost. */
static bool peek_event(idtype_t type, pid_t tid, siginfo_t *event)
{
    *event = (siginfo_t){0};
    return alarm_guarded_syscall(SYS_waitid, type, tid, (long)event, OWN_TRACEES | WNOWAIT) == 0;
}

/* Returns the tracee if it is now held. */
static struct tracee *handle_event(struct tracer *tracer, siginfo_t *event)
{
    struct tracee *tracee = find(tracer, event->si_pid);
    struct stop stop = stop_classify(event);
    if (stop.kind == STOP_GONE) {
        /* Only now does its real parent hear of it. */
        waitid(P_PID, (id_t)event->si_pid, event, OWN_TRACEES | WNOHANG);
        if (tracee)
            tracee_forget(tracee);
    } else if (!tracee) {
        ptrace(PTRACE_DETACH, event->si_pid, NULL, (long)stop.signal);
    } else if (tracee_take_stop(tracee, stop)) {
        return tracee;
    }
    drop_free_tracees(tracer);
    return NULL;
}

static void forget_all(struct tracer *tracer)
{
    while (tracer->count > 0)
        tracee_forget(tracer->tracees[--tracer->count]);
    tracer->may_have_tracees = false;
}

struct tracee *tracer_next_stop(struct tracer *tracer)
{
    siginfo_t event;
    while (tracer->may_have_tracees) {
        if (peek_event(P_ALL, 0, &event)) {
            struct tracee *held = handle_event(tracer, &event);
            if (held)
                return held;
        } else if (errno == ECHILD) {
            forget_all(tracer);
        } else {
            return NULL;
        }
    }
    alarm_sleep();
    return NULL;
}

bool tracer_await(struct tracer *tracer, struct tracee *tracee)
{
    siginfo_t event;
    if (peek_event(P_PID, tracee->tid, &event))
        return handle_event(tracer, &event);
    if (errno == ECHILD)
        tracer_abandon(tracer, tracee);
    return false;
}

bool tracer_is_current(struct tracer *tracer, struct tracee *tracee)
{
    siginfo_t event = {0};
    if (waitid(P_PID, (id_t)tracee->tid, &event, OWN_TRACEES | WNOHANG | WNOWAIT) == 0)
        return !event.si_pid;
    tracer_abandon(tracer, tracee);
    return false;
}

void tracer_release(struct tracer *tracer, struct tracee *tracee, uint64_t waited_ns)
{
    tracee_release(tracee, waited_ns);
    drop_free_tracees(tracer);
}

uint64_t tracer_enforce_timeouts(struct tracer *tracer, uint64_t now_ns)
{
    uint64_t next_ns = UINT64_MAX;
    for (size_t i = 0; i < tracer->count; i++) {
        uint64_t deadline_ns = tracer->tracees[i]->transfer.deadline_ns;
        if (deadline_ns > now_ns)
            next_ns = MIN(next_ns, deadline_ns);
        else if (deadline_ns)
            tracee_end_repair(tracer->tracees[i]);
    }
    return next_ns;
}

/* Whether it is in a copy that waits for a disk, and that our interrupt will end early even once we have
 * left. */
static bool will_be_cut(const struct tracee *tracee)
{
    struct blocked_at place;
    if (tracee->phase != TRACEE_PENDING || proc_blocked(tracee->pid, tracee->tid, &place) != CALL_BLOCKED)
        return false;
    enum call_shape shape = call_rule(place.call.number)->shape;
    return shape == SHAPE_COPY || shape == SHAPE_SPLICE;
}

/* Whether the tracee would be harmed if we left now, and is worth waiting for. */
static bool needs_us(const struct tracee *tracee, uint64_t waited_ns)
{
    struct thread_stat stat;
    /* However long it takes: it runs with registers of our making. */
    if (tracee->phase == TRACEE_FINISHING)
        return true;
    if (tracee->phase == TRACEE_RERUNNING && tracee->in_step)
        return tracee_must_see_exit(tracee) && waited_ns < TRANSFER_GRACE_NS;
    if (tracee->phase == TRACEE_IN_CALL && !tracee_has_ignored_signal(tracee))
        return false;
    /* A pending interrupt, or our exit while it is stopped at a call's entry, would cut that call. */
    if (waited_ns < STOP_GRACE_NS || (waited_ns < TRANSFER_GRACE_NS && will_be_cut(tracee)))
        return true;
    /* One in D state, or a dead main thread, may never stop. */
    return waited_ns < STARVED_GRACE_NS && proc_stat(tracee->pid, tracee->tid, &stat) &&
           (stat.state == 'R' || stat.state == 't');
}

static bool any_needs_us(const struct tracer *tracer, uint64_t waited_ns)
{
    for (size_t i = 0; i < tracer->count; i++)
        if (needs_us(tracer->tracees[i], waited_ns))
            return true;
    return false;
}

static void end_following(const struct tracer *tracer)
{
    for (size_t i = 0; i < tracer->count; i++) {
        tracer->tracees[i]->history.must_not_follow = true;
        if (tracer->tracees[i]->phase == TRACEE_BETWEEN_CALLS)
            tracee_interrupt(tracer->tracees[i]);
    }
}

static void interrupt_again(const struct tracer *tracer, uint64_t waited_ns)
{
    for (size_t i = 0; i < tracer->count; i++) {
        tracee_interrupt_again(tracer->tracees[i]);
        if (waited_ns >= TRANSFER_GRACE_NS)
            tracee_end_repair(tracer->tracees[i]);
    }
}

void tracer_close(struct tracer *tracer, void (*release)(void *context, struct tracee *held), void *context)
{
    siginfo_t event;
    uint64_t start_ns = monotonic_ns(), interrupted_ns = start_ns;
    for (uint64_t now_ns = start_ns; any_needs_us(tracer, now_ns - start_ns); now_ns = monotonic_ns()) {
        end_following(tracer);
        if (now_ns - interrupted_ns >= INTERRUPT_AGAIN_NS) {
            interrupt_again(tracer, now_ns - start_ns);
            interrupted_ns = now_ns;
        }
        uint64_t timeout_ns = tracer_enforce_timeouts(tracer, now_ns);
        alarm_set(&tracer->alarm, MIN(timeout_ns, interrupted_ns + INTERRUPT_AGAIN_NS));
        if (peek_event(P_ALL, 0, &event)) {
            struct tracee *held = handle_event(tracer, &event);
            if (held)
                release(context, held);
        } else if (errno == ECHILD) {
            forget_all(tracer);
        }
    }
    for (size_t i = 0; i < tracer->count; i++)
        tracer->counts->disturbed +=
            tracee_must_see_exit(tracer->tracees[i]) || will_be_cut(tracer->tracees[i]);
    forget_all(tracer);
    free(tracer->tracees);
    alarm_close(&tracer->alarm);
}
