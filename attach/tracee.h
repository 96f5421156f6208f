/* One thread from its seizure to its release, with the repairs that hide the stop from it.
 * All calls must come from the thread of ours that seized it. */
#pragma once

#include "attach/arch.h"
#include "attach/transfer.h"

#include <signal.h>

enum tracee_phase {
    TRACEE_FREE,
    TRACEE_PENDING,   /* interrupted, and not stopped yet */
    TRACEE_HELD,      /* stopped, for a sample */
    TRACEE_RERUNNING, /* repeating its own call: our death would not give it a wrong result */
    TRACEE_FINISHING, /* in a call of our making: dropped now, its program would get a wrong result */
};

enum stop_kind { STOP_INTERRUPT, STOP_GROUP, STOP_SIGNAL, STOP_SYSCALL, STOP_GONE };

struct stop {
    enum stop_kind kind;
    int signal; /* for STOP_SIGNAL, the one to deliver; otherwise 0 */
};

struct tracee {
    pid_t pid, tid;
    enum tracee_phase phase;
    struct stop stop;              /* the one that it is held in */
    struct user_regs_struct state; /* as of that stop */
    struct transfer transfer;
    bool in_step;     /* between a call's entry and its exit */
    bool must_return; /* with what it has so far */
};

struct repair_counts {
    uint64_t repaired, disturbed;
};

struct stop stop_classify(const siginfo_t *event);

/* A pending tracee has stopped. False if it was killed meanwhile. */
bool tracee_hold(struct tracee *tracee, struct stop stop);
/* Lets a held tracee go, at once or after a repair. `waited_ns` is how long it has been in its call, if
 * known. */
void tracee_release(struct tracee *tracee, uint64_t waited_ns, struct repair_counts *counts);
/* A tracee under repair has stopped. */
void tracee_continue_repair(struct tracee *tracee, struct stop stop, struct repair_counts *counts);
/* Makes a finishing tracee return what it has transferred so far. */
void tracee_end_repair(struct tracee *tracee);
/* An exec can swallow an interrupt. A second one does no harm where the first is still pending. */
void tracee_interrupt_again(const struct tracee *tracee);
/* For one that has died. */
void tracee_forget(struct tracee *tracee);
