#include "attach/refusal.h"

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/timed_task.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>

static void gather_ourselves(struct attach_facts *facts, struct thread_status *ours)
{
    proc_status(getpid(), getpid(), ours);
    facts->yama = (enum yama_scope)proc_kernel_setting("yama/ptrace_scope");
    facts->we_are_root = geteuid() == 0;
    facts->we_have_capability = ours->effective_capabilities >> CAP_SYS_PTRACE & 1;
    facts->capability_obtainable = ours->bounding_capabilities >> CAP_SYS_PTRACE & 1;
}

/* The process that thread `id` belongs to. False, with nothing changed, if it has gone. */
static bool identify(pid_t id, struct named_process *process, struct thread_stat *stat)
{
    struct thread_status status;
    if (!proc_status(id, id, &status) || !proc_stat(status.pid, status.pid, stat))
        return false;
    process->pid = status.pid;
    memcpy(process->name, stat->name, sizeof process->name);
    return true;
}

static bool thread_lives(pid_t pid, pid_t tid)
{
    struct thread_stat stat;
    return proc_stat(pid, tid, &stat) && !state_is_dead(stat.state) && !(stat.flags & THREAD_EXITING);
}

/* 0 where there is none. */
static pid_t live_thread(pid_t pid, pid_t preferred)
{
    if (thread_lives(pid, preferred))
        return preferred;
    size_t count;
    SCOPED(free_memory) int *tids = proc_threads(pid, &count);
    for (size_t i = 0; i < count; i++)
        if (thread_lives(pid, tids[i]))
            return tids[i];
    /* A thread that calls exec takes the main thread's id, and may have done so meanwhile. */
    return thread_lives(pid, pid) ? pid : 0;
}

/* Among the real, effective and saved ids, one that is not `ours`; failing that, `ours`. */
static unsigned foreign_id(const unsigned ids[CREDENTIAL_COUNT], unsigned ours)
{
    for (int i = ID_REAL; i <= ID_SAVED; i++)
        if (ids[i] != ours)
            return ids[i];
    return ours;
}

static void gather_credentials(struct attach_facts *facts, const struct thread_status *status,
                               const struct thread_status *ours)
{
    uid_t uid = foreign_id(status->uids, getuid());
    if (uid != getuid()) {
        const struct passwd *user = getpwuid(uid);
        SCOPED(free_memory) char *name = user ? text_copy(user->pw_name) : text_format("#%u", uid);
        snprintf(facts->other_user, sizeof facts->other_user, "%s", name);
    }
    facts->other_group = foreign_id(status->gids, getgid()) != getgid();
    facts->more_capable = status->permitted_capabilities & ~ours->permitted_capabilities;
}

/* The /proc files of a process that is not dumpable belong to root. */
static bool is_not_dumpable(const char *memory_path, const struct thread_status *status)
{
    struct stat file;
    return stat(memory_path, &file) == 0 && file.st_uid == 0 && foreign_id(status->uids, 0) != 0;
}

struct read_attempt {
    pid_t tid;
    bool is_denied;
};

static void try_reading(void *data)
{
    struct read_attempt *attempt = data;
    char byte;
    struct iovec local = {&byte, 1}, remote = {NULL, 1};
    attempt->is_denied =
        process_vm_readv(attempt->tid, &local, 1, &remote, 1, 0) < 0 && errno != EFAULT && errno != ESRCH;
}

/* /proc/TID/mem and process_vm_readv() both make the same check as attaching does. The file comes first
 * because opening it never waits for the target's mmap lock. */
static bool is_access_denied(const char *memory_path, pid_t tid)
{
    SCOPED(close_fd) int fd = open(memory_path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return false;
    /* A read that waits for the lock has passed the check. */
    struct read_attempt attempt = {.tid = tid};
    struct timed_task task = {.run = try_reading, .pid = tid, .timeout_ns = 100 * NS_PER_MS};
    struct worker_process worker = {0};
    timed_task_run_in(&worker, &task, &attempt, sizeof attempt);
    worker_process_end(&worker);
    return attempt.is_denied;
}

/* For a thread that we do not trace the kernel answers ESRCH, so any other error is a seccomp filter's. */
static bool is_ptrace_filtered(pid_t tid)
{
    unsigned long message;
    return ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message) < 0 && errno != ESRCH;
}

static void gather_thread(struct attach_facts *facts, pid_t tid, const struct thread_status *ours)
{
    struct thread_status status;
    bool has_status = proc_status(tid, tid, &status);
    SCOPED(free_memory) char *memory_path = text_format("/proc/%d/mem", tid);
    struct thread_stat tracer_stat;
    if (status.tracer)
        identify(status.tracer, &facts->tracer, &tracer_stat);
    facts->is_32_bit = proc_is_32_bit(tid);
    facts->ptrace_filtered = !facts->never_traces && is_ptrace_filtered(tid);
    facts->access_denied = is_access_denied(memory_path, tid);
    if (facts->access_denied && has_status) {
        gather_credentials(facts, &status, ours);
        facts->not_dumpable = is_not_dumpable(memory_path, &status);
    }
}

static void gather_facts(pid_t id, struct attach_facts *facts)
{
    struct thread_status ours;
    struct thread_stat stat;
    facts->target.pid = id;
    gather_ourselves(facts, &ours);
    if (!proc_is_ours()) {
        facts->presence = PRESENCE_NO_PROC;
        return;
    }
    if (!identify(id, &facts->target, &stat)) {
        facts->presence = id > 0 && kill(id, 0) < 0 && errno == EPERM ? PRESENCE_HIDDEN : PRESENCE_ABSENT;
        return;
    }
    facts->parent_pid = stat.parent;
    facts->is_ourselves = facts->target.pid == getpid();
    facts->is_kernel_thread = stat.flags & THREAD_OF_KERNEL;
    pid_t tid = live_thread(facts->target.pid, id);
    facts->presence = tid ? PRESENCE_ALIVE : PRESENCE_ZOMBIE;
    if (tid && !facts->is_kernel_thread)
        gather_thread(facts, tid, &ours);
}

static void gather_launch_facts(struct attach_facts *facts)
{
    struct thread_status ours;
    facts->is_launch = true;
    facts->presence = proc_is_ours() ? PRESENCE_ALIVE : PRESENCE_NO_PROC;
    gather_ourselves(facts, &ours);
    facts->ptrace_filtered = !facts->never_traces && is_ptrace_filtered(getpid());
    facts->access_denied = facts->yama == YAMA_PRIVILEGED && !facts->we_have_capability;
}

/* Each message from here on heads a section of docs/troubleshooting.md. */
#define REFUSE(facts, err, cause, ...)                                                     \
    ((facts)->is_launch ? fail(err, "cannot attach to the command: " cause, ##__VA_ARGS__) \
                        : fail(err, "cannot attach to %d: " cause, (facts)->target.pid, ##__VA_ARGS__))

static const char container_cure[] =
    "start the container with --cap-add SYS_PTRACE (Kubernetes: securityContext.capabilities.add), "
    "or run stakeout on the host";

/* `alternative` is a cure that needs no privilege, with its leading ", or ". */
static bool advise_privilege(const struct attach_facts *facts, const char *alternative, struct error *err)
{
    if (!facts->capability_obtainable)
        return fail_hint(err, "%s%s", container_cure, alternative);
    return fail_hint(err, "run stakeout with %s%s", facts->we_are_root ? "CAP_SYS_PTRACE" : "sudo",
                     alternative);
}

static bool refuse_missing(const struct attach_facts *facts, struct error *err)
{
    switch (facts->presence) {
    case PRESENCE_HIDDEN:
        REFUSE(facts, err, "it belongs to another user, and /proc hides it");
        return advise_privilege(facts, ", or as that user", err);
    case PRESENCE_NO_PROC:
        REFUSE(facts, err, "/proc is not mounted for this PID namespace");
        return fail_hint(err, "mount it: mount -t proc proc /proc");
    case PRESENCE_ZOMBIE:
        REFUSE(facts, err, "it is a zombie: it has exited, and has no stacks left");
        return fail_hint(err, "its parent has not waited for it; to see why: stakeout dump -p %d",
                         facts->parent_pid);
    default:
        REFUSE(facts, err, "no such process");
        return fail_hint(err, "find its id with pgrep or ps; inside a container, ids differ from the host's");
    }
}

static bool refuse_other_user(const struct attach_facts *facts, struct error *err)
{
    char as_owner[sizeof facts->other_user + 16];
    snprintf(as_owner, sizeof as_owner, ", or as %s", facts->other_user);
    if (facts->we_are_root || !facts->capability_obtainable)
        REFUSE(facts, err, "stakeout lacks CAP_SYS_PTRACE, and the process belongs to user %s",
               facts->other_user);
    else
        REFUSE(facts, err, "it belongs to user %s", facts->other_user);
    bool owner_may = !facts->not_dumpable && facts->yama == YAMA_CLASSIC;
    return advise_privilege(facts, owner_may ? as_owner : "", err);
}

static bool refuse_by_policy(const struct attach_facts *facts, struct error *err)
{
    REFUSE(facts, err, "a security module or a user namespace denies access to it");
    return fail_hint(err,
                     "look for an AppArmor or SELinux denial in dmesg, or run stakeout as root on the host");
}

/* Follows the order of the kernel's own checks. CAP_SYS_PTRACE passes each of them. */
static bool refuse_unprivileged(const struct attach_facts *facts, struct error *err)
{
    if (facts->other_user[0])
        return refuse_other_user(facts, err);
    const char *alternative = "";
    if (facts->other_group) {
        REFUSE(facts, err, "it runs under another group");
    } else if (facts->not_dumpable) {
        REFUSE(facts, err, "it is not dumpable: it changed its user, or called prctl(PR_SET_DUMPABLE, 0)");
    } else if (facts->more_capable) {
        REFUSE(facts, err, "stakeout lacks CAP_SYS_PTRACE, and the process has capabilities that it has not");
    } else if (facts->yama == YAMA_DESCENDANTS) {
        REFUSE(facts, err, "Yama lets you trace only what you launch (kernel.yama.ptrace_scope is 1)");
        alternative = ", or launch the program with: stakeout -- COMMAND";
    } else if (facts->yama == YAMA_PRIVILEGED) {
        REFUSE(facts, err, "Yama allows tracing only with CAP_SYS_PTRACE (kernel.yama.ptrace_scope is 2)");
    } else if (facts->we_are_root) {
        /* Probably it is not dumpable, but for a process of root's that cannot be seen from outside. */
        REFUSE(facts, err, "stakeout lacks CAP_SYS_PTRACE");
    } else {
        return refuse_by_policy(facts, err);
    }
    return advise_privilege(facts, alternative, err);
}

static bool check_permission(const struct attach_facts *facts, struct error *err)
{
    if (facts->yama == YAMA_NOBODY) {
        REFUSE(facts, err, "Yama forbids all tracing (kernel.yama.ptrace_scope is 3)");
        return fail_hint(err, "only a reboot undoes this: lower the setting in /etc/sysctl.d first");
    }
    if (facts->ptrace_filtered) {
        REFUSE(facts, err, "a seccomp filter forbids ptrace");
        return fail_hint(err, "%s; under systemd, add @debug to SystemCallFilter=", container_cure);
    }
    if (!facts->access_denied)
        return true;
    return facts->we_have_capability ? refuse_by_policy(facts, err) : refuse_unprivileged(facts, err);
}

bool attach_decide(const struct attach_facts *facts, struct error *err)
{
    if (facts->presence != PRESENCE_ALIVE)
        return refuse_missing(facts, err);
    if (facts->is_ourselves) {
        REFUSE(facts, err, "that is this stakeout itself");
        return fail_hint(err, "pgrep -f also matches the command that it is part of: try pgrep -x NAME");
    }
    if (facts->is_kernel_thread) {
        REFUSE(facts, err, "it is a kernel thread (%s), which has no user stack", facts->target.name);
        return fail_hint(err, "as root, read /proc/%d/stack, or use perf", facts->target.pid);
    }
    if (!check_permission(facts, err))
        return false;
    /* Another stakeout holds a thread for microseconds, and the two take turns. */
    if (facts->tracer.pid && !facts->never_traces && strcmp(facts->tracer.name, SAMPLER_NAME) != 0) {
        REFUSE(facts, err, "%s (pid %d) is already tracing it", facts->tracer.name, facts->tracer.pid);
        return fail_hint(err, "detach that debugger and try again, or use --no-stop");
    }
    if (facts->is_32_bit) {
        REFUSE(facts, err, "it is a 32-bit program, and stakeout reads only 64-bit ones");
        return fail_hint(err, "use a 64-bit build of it, or eu-stack or gdb for its stacks");
    }
    return true;
}

bool attach_check(pid_t id, bool never_traces, pid_t *pid, struct error *err)
{
    struct attach_facts facts = {.never_traces = never_traces};
    gather_facts(id, &facts);
    *pid = facts.target.pid;
    return attach_decide(&facts, err);
}

bool attach_check_launch(bool never_traces, struct error *err)
{
    struct attach_facts facts = {.never_traces = never_traces};
    gather_launch_facts(&facts);
    return attach_decide(&facts, err);
}
