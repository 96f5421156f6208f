/* What a thread's state alone shows: it is stopped, in D state, or never leaves the CPU. */
#include "diagnose/verdict/findings.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/groups.h"
#include "diagnose/kernel_stack.h"
#include "diagnose/verdict/words.h"

#include <inttypes.h>

static void tell_stopped(struct inquiry *inquiry, const struct thread_group *group)
{
    pid_t pid = group->threads[0]->pid;
    SCOPED(free_memory) char *status = proc_read("%d/task/%d/status", pid, group->threads[0]->tid);
    pid_t tracer = (pid_t)proc_number(status, "TracerPid", 10);
    const char *cause = "stopped by a signal, as by Ctrl-Z or SIGSTOP";
    const char *cure = inquiry_text(inquiry, "`kill -CONT %d` lets it go on", pid);
    if (inquiry_process(inquiry, pid)->frozen) {
        cause = "frozen with its cgroup, as by `docker pause`";
        cure = inquiry_text(inquiry, "/proc/%d/cgroup names the group to thaw", pid);
    } else if (tracer) {
        cause = inquiry_text(inquiry, "stopped by its tracer, %s", words_for_process(inquiry, tracer));
        cure = "continue or detach in that debugger";
    }
    struct finding *finding =
        finding_add(inquiry, FINDING_STOPPED,
                    inquiry_text(inquiry, "Stopped: %s was %s", words_for_process(inquiry, pid), cause));
    finding_involve(finding, group->threads, group->count, ROLE_NONE);
    finding_detail(finding, cure);
}

void find_stopped_processes(struct inquiry *inquiry)
{
    const struct diagnosis *diagnosis = inquiry->diagnosis;
    SCOPED(grouping_clear) struct grouping processes = {0};
    for (size_t i = 0; i < diagnosis->thread_count; i++)
        if (diagnosis->threads[i]->activity == ACTIVITY_STOPPED)
            grouping_add(&processes, &diagnosis->threads[i]->pid, sizeof(pid_t), diagnosis->threads[i]);
    for (size_t i = 0; i < processes.count; i++)
        tell_stopped(inquiry, &processes.groups[i]);
}

void find_disk_waits(struct inquiry *inquiry)
{
    const struct diagnosis *diagnosis = inquiry->diagnosis;
    SCOPED(grouping_clear) struct grouping places = {0};
    for (size_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++) {
        struct examined_thread *thread = diagnosis->threads[i];
        if (thread->activity != ACTIVITY_DISK)
            continue;
        read_kernel_stack(inquiry, thread);
        grouping_add(&places, &thread->kernel_stack, sizeof thread->kernel_stack, thread);
    }
    for (size_t i = 0; i < places.count; i++) {
        const struct thread_group *group = &places.groups[i];
        struct finding *finding =
            finding_add(inquiry, FINDING_DISK,
                        inquiry_text(inquiry, "D state: %s %s in an uninterruptible wait in the kernel",
                                     words_for_threads(inquiry, group->threads, group->count),
                                     group->count > 1 ? "are" : "is"));
        finding_involve(finding, group->threads, group->count, ROLE_DISK);
        finding_describe_all(inquiry, finding, group);
        if (group->threads[0]->kernel_stack)
            finding_detail(finding, inquiry_text(inquiry, "kernel: %s", group->threads[0]->kernel_stack));
    }
}

static bool is_in_spin_lock(const struct session *session, struct frame frame)
{
    const char *name = symbols_function_name(session->modules[frame.module].symbols, frame.address);
    return name && is_spin_lock_function(name);
}

/* Where a spinning thread's loop is; for a busy one, the innermost call that it never left. */
static const char *place_of(struct inquiry *inquiry, const struct busy_thread *busy)
{
    return words_for_place(inquiry, busy->frames + busy->depth - busy->loop_height, busy->loop_height);
}

static void tell_busy(struct inquiry *inquiry, const struct lookout *lookout,
                      const struct thread_group *group)
{
    const struct session *session = inquiry->diagnosis->session;
    const struct busy_thread *busy = lookout_busy(lookout, session, group->threads[0]->seen);
    ptrdiff_t loop = busy_loop_frame(busy);
    bool on_lock = loop >= 0 && is_in_spin_lock(session, busy->frames[loop]), several = group->count > 1;
    const char *verb = loop < 0 ? (several ? "keep running" : "keeps running") : (several ? "spin" : "spins");
    struct finding *finding =
        finding_add(inquiry, loop < 0 ? FINDING_BUSY : FINDING_SPIN,
                    inquiry_text(inquiry, "%s: %s %s %s%s", loop < 0 ? "Busy" : "Spin",
                                 words_for_threads(inquiry, group->threads, group->count), verb,
                                 on_lock ? "on a spin lock " : "", place_of(inquiry, busy)));
    finding_involve(finding, group->threads, group->count, loop < 0 ? ROLE_BUSY : ROLE_SPINNING);
    unsigned samples = 0;
    for (size_t i = 0; i < group->count; i++)
        samples += lookout_busy(lookout, session, group->threads[i]->seen)->samples;
    const char *where = loop < 0 ? "in changing places" : "all in one short loop";
    finding_detail(finding,
                   inquiry_text(inquiry, "running in %u of %u samples over %" PRIu64 " ms, %s%s", samples,
                                samples, (lookout->end_ns - lookout->start_ns) / NS_PER_MS, where,
                                loop < 0 || on_lock ? "" : "; a long computation looks the same"));
}

void find_spins(struct inquiry *inquiry, const struct lookout *lookout)
{
    const struct diagnosis *diagnosis = inquiry->diagnosis;
    SCOPED(grouping_clear) struct grouping loops = {0};
    for (size_t i = 0; i < diagnosis->thread_count; i++) {
        const struct busy_thread *busy =
            lookout_busy(lookout, diagnosis->session, diagnosis->threads[i]->seen);
        if (!busy)
            continue;
        uintptr_t key[] = {(uintptr_t)place_of(inquiry, busy), busy_loop_frame(busy) >= 0};
        grouping_add(&loops, key, sizeof key, diagnosis->threads[i]);
    }
    for (size_t i = 0; i < loops.count; i++)
        tell_busy(inquiry, lookout, &loops.groups[i]);
}
