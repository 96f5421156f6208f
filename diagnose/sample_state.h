/* What a thread is doing, as every sample carries it. */
#pragma once

#include <stdbool.h>

/* Recordings store these numbers: add at the end only. */
enum state {
    STATE_RUNNING,
    STATE_RUNNABLE, /* waiting for a CPU */
    STATE_LOCK,
    STATE_CONDITION,
    STATE_IO,
    STATE_POLL,
    STATE_SLEEP,
    STATE_DISK, /* D */
    STATE_STOPPED,
    STATE_CHILD, /* waiting for a process or a thread to end */
    STATE_OTHER,
    STATE_GIL,       /* waiting for Python's global interpreter lock */
    STATE_SAFEPOINT, /* held by a JVM for an operation of its own, as a collection */
    STATE_COUNT,
};

/* As `--state` and JSON spell it: "running", "runnable", "lock", "condition", "io", ... */
const char *state_name(enum state state);
/* For people: "waiting for a CPU". */
const char *state_description(enum state state);

/* Whether a thread that is running in this function is waiting for a spin lock. */
bool is_spin_lock_function(const char *name);
