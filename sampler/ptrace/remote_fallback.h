/* Which of two biases to accept for a thread whose stopper cannot always preempt it.
 *
 * A stopper that wakes late meets the thread where the scheduler lets it, mostly where it goes to sleep. One
 * on another CPU is punctual, but meets it at the exit of its next system call, if that comes within
 * microseconds. */
#pragma once

#include <stdbool.h>

/* A zeroed one stays on the thread's own CPU. */
struct detour {
    bool taken; /* stops come from another CPU */
    int looks, bad_looks;
    int barred_for; /* trials to sit out, since the detour proved worse */
};

/* For each look from the thread's own CPU at which it had moved. */
void detour_note_local_look(struct detour *detour, bool late);
/* For each stop from another CPU that met it running. */
void detour_note_remote_stop(struct detour *detour, bool in_call);
