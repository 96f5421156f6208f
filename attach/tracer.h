/* The threads that one thread of ours has seized. It never waits for one of them without a deadline. */
#pragma once

#include "attach/alarm.h"
#include "attach/tracee.h"

struct tracer {
    struct alarm alarm;
    struct tracee **tracees;
    size_t count;
    bool may_have_tracees; /* also unlisted ones: the dying, and those whose id an exec changed */
    struct repair_counts *counts;
};

bool tracer_open(struct tracer *tracer, struct repair_counts *counts);
/* Sees every repair to its end, with a second's grace for transfers. The calling thread must exit next: that
 * alone releases a tracee that has not stopped, and it does not wake one that is blocked in a call.
 * `release` gets each tracee that stops meanwhile, and must see to tracer_release(). */
void tracer_close(struct tracer *tracer, void (*release)(void *context, struct tracee *held), void *context);

/* Asks a tracee that is free, or followed and between calls, to stop. It must stay where it is in memory
 * until it is free again. May set the alarm. */
bool tracer_interrupt(struct tracer *tracer, struct tracee *tracee);
/* Gives up on a tracee that has died. */
void tracer_abandon(struct tracer *tracer, struct tracee *tracee);

/* Whether a followed tracee is where its phase says: not in a stop that we have yet to see, and not replaced
 * by an exec, for which it is abandoned. */
bool tracer_is_current(struct tracer *tracer, struct tracee *tracee);

/* Moves repairs and followed tracees along until a pending tracee has stopped, and returns it, held; or NULL
 * once the alarm rings. None may be held already. */
struct tracee *tracer_next_stop(struct tracer *tracer);
/* Waits for this one alone, while others may be held. False if the alarm rang or it is gone. */
bool tracer_await(struct tracer *tracer, struct tracee *tracee);
void tracer_release(struct tracer *tracer, struct tracee *tracee, uint64_t waited_ns);

/* Ends the transfers whose time is up, and returns when the next one's will be, or UINT64_MAX. */
uint64_t tracer_enforce_timeouts(struct tracer *tracer, uint64_t now_ns);
