/* What the parts of diagnose/ share while they work: the diagnosis so far, and what was read from /proc. */
#pragma once

#include "base/timed_task.h"
#include "diagnose/diagnosis.h"

struct dump_process {
    pid_t pid;
    const char *name;
    unsigned depth; /* how many PID namespaces below ours it lives */
    uint64_t caught_signals;
    uint32_t *threads; /* indexes into the diagnosis's */
    size_t thread_count;
    bool frozen; /* by its cgroup */
    bool listed; /* all its threads have been added */
};

/* Bytes by key. Zeroed at first. */
struct answer_cache {
    struct intern_table keys;
    const void **values;
    size_t count;
};

struct dump_context {
    struct diagnosis *diagnosis;
    struct worker_process worker;
    struct dump_process **processes;
    size_t process_count;
    struct intern_table process_ids, thread_ids; /* by pid and by tid */
    struct answer_cache cache;                   /* what may change: see cache_clear() */
    uint64_t deadline_ns;                        /* for searches through other processes */
};

/* Begins a diagnosis that has the session's live threads, not yet examined. `progress` may be NULL. */
void context_begin(struct dump_context *context, const struct session *session,
                   const struct dump_progress *progress);
/* Adds, from /proc, what the session lacks of a target. Only before any thread is examined. */
void dump_add_target(struct dump_context *context, pid_t id);
/* Leaves the diagnosis to the caller. */
void context_end(struct dump_context *context);

/* Printable text, and a copy of any bytes, that end with the diagnosis. */
const char *context_format(struct dump_context *context, const char *format, ...) PRINTF_LIKE(2);
const void *context_keep(struct dump_context *context, const void *bytes, size_t size);

/* Answers are remembered, so that a thousand threads in one wait cost what one does. The topic is a string
 * constant; two numbers say which question on it is meant. */
struct cache_key {
    const char *topic;
    uint64_t subject, detail;
};

/* NULL if it has not been answered. */
const void *cache_find(const struct dump_context *context, struct cache_key key);
/* Returns the copy that is kept. */
const void *cache_store(struct dump_context *context, struct cache_key key, const void *answer, size_t size);
/* Everything is read anew from here on. */
void cache_clear(struct dump_context *context);

/* Never NULL: a process that has gone has no name and no threads. */
struct dump_process *dump_process_get(struct dump_context *context, pid_t pid);
/* Adds the threads of a process that the session does not have, as /proc shows them. False where there are
 * too many. */
bool dump_add_threads_of(struct dump_context *context, pid_t pid);
/* The index of a thread that has been added, or NO_ID. */
uint32_t dump_thread_index(const struct dump_context *context, pid_t tid);

/* For a call that can hang in the kernel. False if it did; those about the same `subject` then fail too. */
bool inquiry_run_timed(struct dump_context *context, pid_t subject, void (*run)(void *data), void *data,
                       size_t size);
/* Whether all `size` bytes were resident and could be read. */
bool context_read_memory(struct dump_context *context, const struct dump_thread *thread, uint64_t address,
                         void *buffer, size_t size);
/* "4130 (gzip), 4131 (tee) and 7 more" */
const char *describe_processes(struct dump_context *context, const pid_t *pids, size_t count);
