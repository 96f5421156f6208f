/* What the parts of diagnose/ share while they work: the diagnosis so far, and what was read from /proc. */
#pragma once

#include "base/timed_task.h"
#include "diagnose/diagnosis.h"

struct known_process {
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
struct memo {
    struct intern_table keys;
    const void **values;
    size_t count;
};

struct inquiry {
    struct diagnosis *diagnosis;
    struct worker_process worker;
    struct known_process **processes;
    size_t process_count;
    struct intern_table process_ids, thread_ids; /* by pid and by tid */
    struct memo memo;                            /* what may change: see inquiry_forget() */
    uint64_t deadline_ns;                        /* for searches through other processes */
};

/* Begins a diagnosis that has the session's live threads, not yet examined. `lookout` may be NULL. */
void inquiry_begin(struct inquiry *inquiry, const struct session *session, const struct lookout *lookout);
/* Adds, from /proc, what the session lacks of a target. Only before any thread is examined. */
void inquiry_add_target(struct inquiry *inquiry, pid_t id);
/* Leaves the diagnosis to the caller. */
void inquiry_end(struct inquiry *inquiry);

/* Printable text, and a copy of any bytes, that end with the diagnosis. */
const char *inquiry_text(struct inquiry *inquiry, const char *format, ...) PRINTF_LIKE(2);
const void *inquiry_keep(struct inquiry *inquiry, const void *bytes, size_t size);

/* Answers are remembered, so that a thousand threads in one wait cost what one does. The topic is a string
 * constant; two numbers say which question on it is meant. */
struct question {
    const char *topic;
    uint64_t subject, detail;
};

/* NULL if it has not been answered. */
const void *inquiry_recall(const struct inquiry *inquiry, struct question question);
/* Returns the copy that is kept. */
const void *inquiry_remember(struct inquiry *inquiry, struct question question, const void *answer,
                             size_t size);
/* Everything is read anew from here on. */
void inquiry_forget(struct inquiry *inquiry);

/* Never NULL: a process that has gone has no name and no threads. */
struct known_process *inquiry_process(struct inquiry *inquiry, pid_t pid);
/* Adds the threads of a process that the session does not have, as /proc shows them. False where there are
 * too many. */
bool inquiry_list_threads(struct inquiry *inquiry, pid_t pid);
/* The index of a thread that has been added, or NO_ID. */
uint32_t inquiry_find_thread(const struct inquiry *inquiry, pid_t tid);

/* For a call that can hang in the kernel. False if it did; those about the same `subject` then fail too. */
bool inquiry_run_timed(struct inquiry *inquiry, pid_t subject, void (*run)(void *data), void *data,
                       size_t size);
/* Whether all `size` bytes were resident and could be read. */
bool inquiry_read(struct inquiry *inquiry, const struct examined_thread *thread, uint64_t address,
                  void *buffer, size_t size);
/* "4130 (gzip), 4131 (tee) and 7 more" */
const char *inquiry_name_processes(struct inquiry *inquiry, const pid_t *pids, size_t count);
