/* What a thread's state alone shows: it is stopped, or in D state. */
#include "diagnose/verdict/findings.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"

static void report_stopped(struct dump_context *context, const struct thread_group *group)
{
    pid_t pid = group->threads[0]->pid;
    struct thread_status status;
    context->target->thread_status(context->target, pid, group->threads[0]->tid, &status);
    const char *cause = "stopped by a signal, as by Ctrl-Z or SIGSTOP";
    const char *cure = context_format(context, "`kill -CONT %d` lets it go on", pid);
    if (dump_process_get(context, pid)->frozen) {
        cause = "frozen with its cgroup, as by `docker pause`";
        cure = context_format(context, "/proc/%d/cgroup names the group to thaw", pid);
    } else if (status.tracer) {
        cause =
            context_format(context, "stopped by its tracer, %s", describe_process(context, status.tracer));
        cure = "continue or detach in that debugger";
    }
    struct finding *finding =
        finding_add(context, FINDING_STOPPED,
                    context_format(context, "Stopped: %s was %s", describe_process(context, pid), cause));
    finding_involve(finding, group->threads, group->count, ROLE_NONE);
    finding_detail(finding, cure);
}

/* The only thread that can end the wait; or NO_ID. */
static uint32_t sole_waker(struct dump_context *context, const struct wait *wait)
{
    if (wait->holder == HOLDER_ALIVE)
        return dump_thread_index(context, wait->owner_tid);
    const struct dump_process *peer = wait->peer_count == 1 ? dump_process_get(context, *wait->peers) : NULL;
    return peer && peer->thread_count == 1 ? *peer->threads : NO_ID;
}

/* The targets, and what they wait for. A chain of waits ends where several threads could go on with it: what
 * one of those waits for, such as a shell's other job, need not hold the target up. */
static void list_awaited_processes(struct dump_context *context, struct intern_table *pids)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(free_memory) bool *visited = allocate(diagnosis->thread_count, sizeof *visited);
    for (uint32_t first = 0; first < diagnosis->thread_count && diagnosis->threads[first]->is_target; first++)
        for (uint32_t at = first; at != NO_ID && !visited[at];) {
            const struct dump_thread *thread = diagnosis->threads[at];
            visited[at] = true;
            intern(pids, &thread->pid, sizeof(pid_t), NULL);
            for (size_t i = 0;
                 (thread->is_target || thread->wait.peer_count == 1) && i < thread->wait.peer_count; i++)
                intern(pids, &thread->wait.peers[i], sizeof(pid_t), NULL);
            at = sole_waker(context, &thread->wait);
        }
}

void find_stopped_processes(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(intern_clear) struct intern_table awaited = {0};
    list_awaited_processes(context, &awaited);
    SCOPED(grouping_clear) struct grouping processes = {0};
    for (size_t i = 0; i < diagnosis->thread_count; i++) {
        struct dump_thread *thread = diagnosis->threads[i];
        if (thread->activity == ACTIVITY_STOPPED &&
            intern_find(&awaited, &thread->pid, sizeof(pid_t)) != NO_ID)
            grouping_add(&processes, &thread->pid, sizeof(pid_t), thread);
    }
    for (size_t i = 0; i < processes.count; i++)
        report_stopped(context, &processes.groups[i]);
}

void find_disk_waits(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(grouping_clear) struct grouping places = {0};
    for (size_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++) {
        struct dump_thread *thread = diagnosis->threads[i];
        if (thread->activity != ACTIVITY_DISK)
            continue;
        dump_thread_read_kernel_stack(context, thread);
        grouping_add(&places, &thread->kernel_stack, sizeof thread->kernel_stack, thread);
    }
    for (size_t i = 0; i < places.count; i++) {
        const struct thread_group *group = &places.groups[i];
        struct finding *finding =
            finding_add(context, FINDING_DISK,
                        context_format(context, "D state: %s %s in an uninterruptible wait in the kernel",
                                       describe_threads(context, group->threads, group->count),
                                       group->count > 1 ? "are" : "is"));
        finding_involve(finding, group->threads, group->count, ROLE_DISK);
        finding_describe_all(context, finding, group);
        if (group->threads[0]->kernel_stack)
            finding_detail(finding, context_format(context, "kernel: %s", group->threads[0]->kernel_stack));
    }
}
