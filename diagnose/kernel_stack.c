#include "diagnose/kernel_stack.h"

#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

/* Every system call begins with these. */
static bool is_entry_code(const char *function)
{
    return text_starts_with(function, "entry_SYSCALL") || text_starts_with(function, "do_syscall_") ||
           strstr(function, "_sys_call");
}

/* A line is "[<0>] futex_wait+0x71/0x120", and perhaps a module's name. */
static const char *parse_stack(struct dump_context *context, char *text)
{
    const char *stack = NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        char function[128];
        if (sscanf(line, "%*s %127[^+.]", function) == 1 && !is_entry_code(function))
            stack = stack ? context_format(context, "%s < %s", stack, function)
                          : context_format(context, "%s", function);
    }
    return stack;
}

void read_kernel_stack(struct dump_context *context, struct dump_thread *thread)
{
    if (thread->kernel_stack || (thread->activity != ACTIVITY_BLOCKED && thread->activity != ACTIVITY_DISK))
        return;
    SCOPED(free_memory) char *stack = proc_read("%d/task/%d/stack", thread->pid, thread->tid);
    SCOPED(free_memory)
    char *channel = stack ? NULL : proc_read("%d/task/%d/wchan", thread->pid, thread->tid);
    /* What was read belongs to the wait that the sampler saw only if the thread has not run since. */
    struct sched_times times;
    if (thread->times.timeslices && proc_times(thread->pid, thread->tid, &times) &&
        !sched_times_equal(&times, &thread->times))
        return;
    if (stack)
        thread->kernel_stack = parse_stack(context, stack);
    else if (channel && *channel && strcmp(channel, "0") != 0)
        thread->kernel_stack = context_format(context, "%s", channel);
}

/* The first version of cgroups freezes most threads where they sleep, and shows them in D state. */
static bool is_in_frozen_v1_group(pid_t pid)
{
    SCOPED(free_memory) char *groups = proc_read("%d/cgroup", pid);
    const char *group = groups ? strstr(groups, ":freezer:") : NULL;
    if (!group)
        return false;
    group += strlen(":freezer:");
    SCOPED(free_memory)
    char *path = text_format("/sys/fs/cgroup/freezer%.*s/freezer.state", (int)strcspn(group, "\n"), group);
    SCOPED(close_fd) int fd = file_open_regular(AT_FDCWD, path);
    SCOPED(free_memory) char *state = fd < 0 ? NULL : file_read_all(fd, sizeof "FREEZING\n", NULL);
    return state && text_starts_with(state, "FROZEN");
}

bool is_frozen(pid_t pid, const char *status)
{
    const char *state = proc_field(status, "State") ?: "";
    SCOPED(free_memory) char *channel = *state == 'S' ? proc_read("%d/wchan", pid) : NULL;
    return channel ? strcmp(channel, "do_freezer_trap") == 0 : *state == 'D' && is_in_frozen_v1_group(pid);
}
