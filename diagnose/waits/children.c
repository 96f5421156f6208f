/* Waits for a child process. */
#include "diagnose/waits/examine.h"

#include "base/compat.h"
#include "base/scope.h"
#include "diagnose/pid_namespace.h"

#include <sys/syscall.h>
#include <sys/wait.h>

/* The child that is meant, by our id; or 0 for any. Of a process group too, any child is assumed. */
static pid_t chosen_child(struct dump_context *context, const struct dump_thread *thread)
{
    const uint64_t *arguments = thread->call.arguments;
    bool is_waitid = thread->class.call_number == SYS_waitid;
    if (is_waitid && (idtype_t)arguments[0] == P_PIDFD) {
        SCOPED(free_memory) char *info = proc_read("%d/fdinfo/%d", thread->tid, (int)arguments[1]);
        return (pid_t)proc_number(info, "Pid", 10);
    }
    pid_t inner_pid = thread->class.call_number == SYS_wait4 ? (pid_t)arguments[0] : 0;
    if (is_waitid && (idtype_t)arguments[0] == P_PID)
        inner_pid = (pid_t)arguments[1];
    unsigned depth = dump_process_get(context, thread->pid)->depth;
    if (inner_pid <= 0 || depth == 0)
        return inner_pid;
    for (const pid_t *child = children_of(context, thread->pid); *child; child++) {
        SCOPED(free_memory) char *status = proc_read("%d/status", *child);
        if (id_at_depth(status, depth) == inner_pid)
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
