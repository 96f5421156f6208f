/* One thread from its seizure to its release, with the repairs that hide the stop from it.
 * All calls must come from the thread of ours that seized it.
 *
 * A repair leaves changed registers in the thread, which our death would not put back. So after its first cut
 * call a thread is followed: it stays traced, stops at each call's entry and exit, and is interrupted only
 * between calls.
 *
 * Unless STOPS_SHOW_CALLS, only a call whose entry we have seen can be repaired. */
#pragma once

#include "arch/registers.h"
#include "attach/stop_history.h"
#include "attach/transfer.h"

#include <signal.h>

enum tracee_phase {
    TRACEE_FREE,
    TRACEE_PENDING,       /* interrupted, and not stopped yet */
    TRACEE_HELD,          /* stopped, for a sample */
    TRACEE_RERUNNING,     /* repeating its own call: our death would not give it a wrong result */
    TRACEE_FINISHING,     /* in a call of our making: dropped now, its program would get a wrong result */
    TRACEE_BETWEEN_CALLS, /* followed, and in its own code */
    TRACEE_IN_CALL,       /* followed: `state` is as of the call's entry, and its stack stands still */
};

enum stop_kind { STOP_INTERRUPT, STOP_GROUP, STOP_SIGNAL, STOP_SYSCALL, STOP_GONE };

struct stop {
    enum stop_kind kind;
    int signal; /* for STOP_SIGNAL, the one to deliver; otherwise 0 */
};

/* What is known of the call that a thread is returning from. */
enum last_call {
    LAST_CALL_EXPOSED,   /* our interrupt may have cut it */
    LAST_CALL_UNTOUCHED, /* it ended, or was put off, before an interrupt of ours could reach it */
    LAST_CALL_CHECKED,   /* it has had its repair, if it needed one */
};

struct repair_counts {
    _Atomic uint64_t repaired, disturbed;
};

struct tracee {
    pid_t pid, tid;
    enum tracee_phase phase;
    struct stop stop;                /* the one that it is held in */
    struct ptrace_registers state;   /* as of that stop */
    bool has_stopped;                /* since its seizure, so that none of its calls has gone unseen since */
    struct blocked_at harmless_wait; /* in which it was seen just before its seizure; or zeros */
    struct repair_counts *counts;    /* its tracer's */
    struct stop_history history;

    struct transfer transfer;
    bool in_step;     /* between the entry and the exit of a repair's call, or of one that raced with us */
    bool must_return; /* with what it has so far */

    /* It is followed for this many more calls and signals, and then let go. The caller sets it as it can
     * afford.
     */
    uint64_t calls_left;
    uint64_t call_stops; /* that following has cost, for the caller to take */
    uint64_t entered_ns; /* for TRACEE_IN_CALL */
    enum last_call last_call;
    bool was_asked_again; /* perhaps just as it stopped, and then it stops once more before its next call */
    /* It counts as disturbed, unless the thread is then seen to read as little by itself. */
    struct short_read suspect_read;
    struct short_read clearing_read; /* such a read, until the next stop shows that no signal has cut it */
};

/* What following starts with: about what a thread can afford in a second. */
enum { FIRST_FOLLOWED_CALLS = 4000 };

struct stop stop_classify(const siginfo_t *event);

static inline bool tracee_phase_is_followed(enum tracee_phase phase)
{
    return phase == TRACEE_BETWEEN_CALLS || phase == TRACEE_IN_CALL;
}

/* For one that has just been seized, or is between calls. */
bool tracee_interrupt(struct tracee *tracee);
/* An exec can swallow an interrupt. A second one does no harm where the first is still pending. */
void tracee_interrupt_again(struct tracee *tracee);
/* Deals with any stop but its death. True if it is now held. */
bool tracee_take_stop(struct tracee *tracee, struct stop stop);
/* Lets a held tracee go on, at once or after a repair. `waited_ns` is how long it has been in its call, if
 * known. */
void tracee_release(struct tracee *tracee, uint64_t waited_ns);
/* Whether one is pending, which then cuts the call that the tracee is in. */
bool tracee_has_ignored_signal(const struct tracee *tracee);
/* Whether the call that it runs again can have a result that needs our correction. */
bool tracee_must_see_exit(const struct tracee *tracee);
/* Makes a finishing tracee return what it has transferred so far. */
void tracee_end_repair(struct tracee *tracee);
/* For one that has died. */
void tracee_forget(struct tracee *tracee);
