/* Why processes hang: what each thread waits for, who could end that wait, and the verdict.
 * No thread is stopped or woken. All text is printable. */
#pragma once

#include "base/intern.h"
#include "diagnose/dump_samples.h"
#include "diagnose/go/programs.h"
#include "diagnose/suspects.h"
#include "diagnose/wait.h"
#include "target/target.h"

/* The verdict, in a few lines, if the session's live threads hold a proven hang; otherwise NULL. The caller
 * frees it. Reads nothing where no thread waits for a lock, a descriptor, a thread or a child. Adds its
 * threads to `suspects`, unless that is NULL. */
char *diagnose_proven_hang(struct target *target, const struct session *session, struct suspects *suspects);

/* A thread's part in the verdict, most suspect first. */
enum role {
    ROLE_CRASHED,
    ROLE_DEADLOCKED,
    ROLE_ABANDONED, /* waits for a lock that nobody will release */
    ROLE_IN_CYCLE,
    ROLE_DISK,
    ROLE_HOLDER,
    ROLE_SPINNING,
    ROLE_BEHIND, /* waits for a thread that has one of the roles above */
    ROLE_BUSY,
    ROLE_NONE,
};

struct dump_thread {
    pid_t pid, tid;
    const char *name, *process_name;
    const char *title;                    /* of its process, or NULL */
    bool is_target;                       /* false for one of another process, which was met through a wait */
    const struct session_thread *sampled; /* NULL for one that the sampler has not reported */
    const struct frame *frames;           /* leaf first */
    size_t depth;
    bool truncated;
    bool moved;               /* it is known to have run since it was seen waiting */
    struct sched_times times; /* when it was seen; all 0 if unknown */
    uint64_t tick;            /* likewise */
    enum activity activity;
    enum state state;
    struct syscall_entry call;
    struct wait_class class;
    struct wait wait;
    const char *activity_text; /* "waits for mutex accounts_lock, held by 4123", "is running" */
    enum role role;
    bool is_in_finding; /* even without a role, as one that took a signal from outside */
    /* Those that tell its wait from others at the same place, or NULL: see wait_callers.h. */
    const char *callers;
    bool is_unusual;
    /* "futex_wait < do_futex"; only the wait channel where the stack may not be read. Read for each thread in
     * D state and for the first of each group; otherwise NULL. */
    const char *kernel_stack;
};

/* Whether it seems to wait for work: it has no part in the verdict, and its wait is an everyday one. */
bool dump_thread_is_idle(const struct dump_thread *thread);

enum finding_kind {
    FINDING_SIGNAL,
    FINDING_DEADLOCK,
    FINDING_ABANDONED_LOCK,
    FINDING_STOPPED,
    FINDING_SAFEPOINT,
    FINDING_TIMED_CYCLE,
    FINDING_POSSIBLE_CYCLE,
    FINDING_DISK,
    FINDING_QUEUE,
    FINDING_GO_LOCKS,
    FINDING_SPIN,
    FINDING_BUSY,
    FINDING_GOROUTINES,
    FINDING_CORE_GAP, /* listed after all others */
    FINDING_SUMMARY,  /* what there is to say where nothing else was found */
};

struct finding {
    enum finding_kind kind;
    bool proven; /* the threads will never go on */
    const char *headline;
    const char **details; /* lines; one that begins with a blank continues the one before */
    size_t detail_count;
    pid_t *tids; /* of a cycle, in the order in which they wait for each other */
    size_t tid_count;
};

struct thread_group {
    struct dump_thread **threads;
    size_t count;
};

enum { TASK_EXAMPLES = 5 };

struct task_frame {
    const char *function, *file;
    uint64_t line;
};

/* Suspended tasks of asyncio that are at the same lines, and await the same kind of thing. */
struct task_group {
    pid_t pid;
    size_t count;
    struct task_example {
        const char *name;
        const char *awaited_name; /* of the task that it awaits, or NULL */
    } examples[TASK_EXAMPLES];
    const char *awaits;              /* "Task", "Future", "gather" or another class; NULL if ready to run */
    const struct task_frame *frames; /* innermost first */
    size_t depth;
    bool truncated; /* its innermost frames are missing */
};

struct task_list {
    struct task_group *groups; /* the largest first */
    size_t group_count, count;
    bool is_incomplete; /* there were too many to read */
};

struct diagnosis {
    const struct session *session;
    const struct core_facts *core; /* the target's */
    int signal;                    /* of which a launched command has died, or 0 */
    struct finding *findings;      /* the gravest first; at least one */
    struct dump_thread **threads;  /* the targets' come first */
    struct thread_group *groups;   /* of the targets' threads, by stack, state and role; suspects first */
    size_t finding_count, thread_count, group_count;
    struct task_list tasks;
    struct go_programs go;
    struct intern_table texts;
};

/* The session must stay as it is until diagnosis_destroy(). `pids` are those that it was started on:
 * those that a stuck sampler never reported are shown without stacks. */
struct diagnosis *diagnosis_create(struct target *target, const struct session *session,
                                   const struct dump_samples *sampling, const pid_t *pids, size_t pid_count);
void diagnosis_destroy(struct diagnosis *diagnosis);

/* The findings, of each kind the first few: a headline, then indented lines. The caller frees the text. */
char *diagnosis_verdict(const struct diagnosis *diagnosis);

/* As JSON spells it: "deadlock", "abandoned_lock". */
const char *finding_kind_name(enum finding_kind kind);
