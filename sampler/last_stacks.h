/* The stacks of the threads that a launched command had when it ended. Which threads those are shows only
 * afterwards, so each that ends is kept until something proves that the process has outlived it. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct session_thread;

/* Zeroed at first. */
struct last_stacks {
    struct session_thread *threads; /* each with the observation that goes with its stack */
    size_t count;
    char *process_name; /* untrusted; NULL until the process has ended */
};

/* Takes the thread's frames, which it had until `end_ns`. Of a dying thread, the first that are given stay.
 */
void last_stacks_keep(struct last_stacks *stacks, struct session_thread *thread, uint64_t end_ns);
/* That thread has a new stack, from `time_ns` or later. */
void last_stacks_note_life(struct last_stacks *stacks, const struct session_thread *thread, uint64_t time_ns);
/* That thread has ended. If the others all wait, no sample would show that process `pid` lives on. */
void last_stacks_note_end(struct last_stacks *stacks, const struct session_thread *thread, pid_t pid);
void last_stacks_clear(struct last_stacks *stacks);
