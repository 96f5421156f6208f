/* Each message here heads a section of docs/troubleshooting.md. */
#include "attach/refusal.h"

#include <stdio.h>
#include <string.h>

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
        /* That root's own process is not dumpable cannot be seen from outside. */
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
    if (facts->tracer.pid && strcmp(facts->tracer.name, SAMPLER_NAME) != 0) {
        REFUSE(facts, err, "%s (pid %d) is already tracing it", facts->tracer.name, facts->tracer.pid);
        return fail_hint(err, "detach that debugger and try again");
    }
    if (facts->is_32_bit) {
        REFUSE(facts, err, "it is a 32-bit program, and stakeout reads only 64-bit ones");
        return fail_hint(err, "use a 64-bit build of it, or eu-stack or gdb for its stacks");
    }
    return true;
}

bool attach_check(pid_t id, pid_t *pid, struct error *err)
{
    struct attach_facts facts;
    attach_gather_facts(id, &facts);
    *pid = facts.target.pid;
    return attach_decide(&facts, err);
}

bool attach_check_launch(struct error *err)
{
    struct attach_facts facts;
    attach_gather_launch_facts(&facts);
    return attach_decide(&facts, err);
}
