/* Waits for a child process. */
#include "diagnose/waits/examine.h"

#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/pid_namespace.h"

#include <sys/syscall.h>
#include <sys/wait.h>

struct process_parents {
    pid_t pid, parent_pid, tracer_tid;
};

/* Of all processes. Ends with a row of zeros. */
static const struct process_parents *list_parents(struct dump_context *context)
{
    struct cache_key key = {.topic = "parents"};
    const struct process_parents *known = cache_find(context, key);
    if (known)
        return known;
    struct target *target = context->target;
    size_t count;
    const pid_t *pids = context_processes(context, &count);
    SCOPED(free_memory) struct process_parents *rows = allocate(count + 1, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        struct thread_status status;
        target->thread_status(target, pids[i], pids[i], &status);
        rows[i] = (struct process_parents){pids[i], status.parent, status.tracer};
    }
    return cache_store(context, key, rows, (count + 1) * sizeof *rows);
}

const pid_t *children_of(struct dump_context *context, pid_t pid)
{
    struct cache_key key = {"children", (uint64_t)pid, 0};
    const pid_t *known = cache_find(context, key);
    if (known)
        return known;
    SCOPED(free_memory) pid_t *children = NULL;
    size_t count = 0;
    for (const struct process_parents *row = list_parents(context); row->pid; row++)
        if (row->parent_pid == pid || (row->tracer_tid && live_thread_id(context, pid, row->tracer_tid, 0)))
            *APPEND(children, count) = row->pid;
    *APPEND(children, count) = 0;
    return cache_store(context, key, children, count * sizeof *children);
}

/* Our id for the child that the call names. 0 or less where it takes any child, or any of a process group. */
static pid_t chosen_child(struct dump_context *context, const struct dump_thread *thread)
{
    struct target *target = context->target;
    const uint64_t *arguments = thread->call.arguments;
    bool is_waitid = thread->class.call_number == SYS_waitid;
    if (is_waitid && (idtype_t)arguments[0] == P_PIDFD) {
        SCOPED(descriptor_info_clear) struct descriptor_info info;
        target->descriptor_info(target, thread->tid, (int)arguments[1], &info);
        return info.pidfd_pid;
    }
    pid_t inner_pid = thread->class.call_number == SYS_wait4 ? (pid_t)arguments[0] : 0;
    if (is_waitid && (idtype_t)arguments[0] == P_PID)
        inner_pid = (pid_t)arguments[1];
    unsigned depth = dump_process_get(context, thread->pid)->namespace_depth;
    if (inner_pid <= 0 || depth == 0)
        return inner_pid;
    for (const pid_t *child = children_of(context, thread->pid); *child; child++) {
        struct thread_status status;
        if (target->thread_status(target, *child, *child, &status) && status.tids[depth] == inner_pid)
            return *child;
    }
    return 0;
}

void examine_child(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    pid_t chosen[] = {chosen_child(context, thread), 0};
    wait_set_peers(wait, chosen[0] > 0 ? context_keep(context, chosen, sizeof chosen)
                                       : children_of(context, thread->pid));
    const char *names = describe_processes(context, wait->peers, wait->peer_count);
    if (wait->peer_count == 0)
        wait->text = "a child";
    else
        wait->text =
            context_format(context, "%s %s", wait->peer_count == 1 ? "child" : "one of the children", names);
    if (thread->class.call_number != SYS_wait4 && thread->class.call_number != SYS_waitid)
        wait->text = context_format(context, "%s to exec or exit, after %s", wait->text, wait->call);
}
