/* Whether a process can be sampled and, if not, the real cause and its cure. */
#pragma once

#include "base/error.h"
#include "target/live/proc.h"

#include <sys/types.h>

/* The sampler's process name. `pkill -9 stakeout` must not match it, since it may be in the middle of a
 * repair. */
#define SAMPLER_NAME "stake-sampler"

/* Takes the id of a process or of one of its threads, and gives the process's. Stops and wakes nothing.
 * A process whose main thread has exited is accepted while another thread lives. With `never_traces` it
 * is only read, which takes the same rights, but goes beside a debugger. */
bool attach_check(pid_t id, bool never_traces, pid_t *pid, struct error *err);
/* Refuses where no child of ours could be traced, so that a command is not run for nothing. */
bool attach_check_launch(bool never_traces, struct error *err);

enum presence {
    PRESENCE_ABSENT,
    PRESENCE_HIDDEN,  /* it exists, but /proc is mounted with hidepid */
    PRESENCE_NO_PROC, /* /proc is missing, or shows another PID namespace */
    PRESENCE_ZOMBIE,  /* no thread of it lives */
    PRESENCE_ALIVE,
};

/* kernel.yama.ptrace_scope. A kernel without Yama counts as YAMA_CLASSIC. */
enum yama_scope { YAMA_CLASSIC, YAMA_DESCENDANTS, YAMA_PRIVILEGED, YAMA_NOBODY };

struct named_process {
    pid_t pid;
    char name[THREAD_NAME_SIZE]; /* untrusted */
};

/* What attach_check() finds out, for attach_decide(). */
struct attach_facts {
    enum presence presence;
    struct named_process target;
    pid_t parent_pid;
    struct named_process tracer; /* its pid is 0 where there is none */
    bool never_traces, is_launch, is_ourselves, is_kernel_thread, is_32_bit;

    /* Whether the kernel refused our probes. The fields below only serve to explain why. */
    bool ptrace_filtered, access_denied;

    char other_user[64]; /* empty where the target's user ids are all ours */
    bool other_group, more_capable, not_dumpable;
    enum yama_scope yama;
    bool we_are_root, we_have_capability, capability_obtainable; /* CAP_SYS_PTRACE */
};

/* The decision and its message. Makes no system call, so tests can give it any facts. */
bool attach_decide(const struct attach_facts *facts, struct error *err);
