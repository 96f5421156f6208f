/* The goroutines that a diagnosis has found. */
#pragma once

#include "sampler/sampler_client.h"

enum { GOROUTINE_EXAMPLES = 5 };

/* Goroutines with one state, stack and creator. */
struct goroutine_group {
    size_t count;
    uint64_t ids[GOROUTINE_EXAMPLES]; /* the lowest */
    const char *state;                /* in Go's words: "chan receive" */
    uint64_t longest_wait_s;          /* one has waited at least this long; 0 if unknown */
    const char *state_text;           /* both: "chan receive, the longest for at least 5m 3s" */
    const struct frame *frames;       /* leaf first; none where they are running */
    size_t depth;
    struct frame creator; /* the `go` statement */
    bool has_creator, truncated, waits_for_lock;
};

/* One copy of Go's runtime in a process. */
struct go_program {
    pid_t pid;
    struct goroutine_group *groups; /* waits for locks, the oldest first; then the largest */
    size_t group_count, count;
    size_t runtime_count;           /* the runtime's own, which are in no group */
    struct session_module *modules; /* of the frames; not by the session's ids */
    size_t module_count;
    bool is_unknown;    /* its runtime could not be read, so nothing is listed */
    bool is_incomplete; /* some could not be read, or not in time */
};

struct go_programs {
    struct go_program *programs;
    size_t count;
};

struct dump_context;

/* Fills the diagnosis's, for the targets whose threads are in Go. */
void find_go_programs(struct dump_context *context);
void go_programs_clear(struct go_programs *go);
