#include "target/live/task.h"

#include "base/scope.h"

#include <fcntl.h>

enum { TEXT_SIZE = 1024 };

static const char *const file_names[] = {"schedstat", "stat", "syscall"};

struct task task_for(pid_t pid, pid_t tid)
{
    return (struct task){.pid = pid, .tid = tid, .fds = {-1, -1, -1}};
}

void task_close(struct task *task)
{
    for (int file = 0; file < TASK_FILE_COUNT; file++)
        close_fd(&task->fds[file]);
}

static bool read_file(struct task *task, enum task_file file, char text[TEXT_SIZE])
{
    int *fd = &task->fds[file];
    if (*fd < 0) {
        snprintf(text, TEXT_SIZE, "/proc/%d/task/%d/%s", task->pid, task->tid, file_names[file]);
        *fd = open(text, O_RDONLY | O_CLOEXEC);
    }
    ssize_t size = *fd < 0 ? -1 : pread(*fd, text, TEXT_SIZE - 1, 0);
    task->out_of_resources = size < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM);
    if (*fd >= task->keep_below[file])
        close_fd(fd);
    if (size < 0)
        return false;
    text[size] = '\0';
    return true;
}

bool task_stat(struct task *task, struct task_stat *stat)
{
    char text[TEXT_SIZE];
    if (!read_file(task, TASK_STAT, text) || !proc_parse_stat(text, stat))
        return false;
    if (task->start_ns == 0)
        task->start_ns = stat->start_ns;
    return stat->start_ns == task->start_ns && stat->state != 'Z' && stat->state != 'X';
}

/* A switch is counted when a turn on the CPU ends, so a runnable thread is in one more. */
static bool times_from_status(struct task *task, struct sched_times *times)
{
    struct task_stat stat;
    SCOPED(free_memory) char *status = proc_read("%d/task/%d/status", task->pid, task->tid);
    if (!status || !task_stat(task, &stat))
        return false;
    *times = (struct sched_times){
        .run_ns = stat.user_ns + stat.system_ns,
        .turns = proc_number(status, "voluntary_ctxt_switches", 10) +
                 proc_number(status, "nonvoluntary_ctxt_switches", 10) + (stat.state == 'R'),
    };
    return true;
}

static bool kernel_counts_turns(void)
{
    struct sched_times own;
    return proc_times(getpid(), getpid(), &own) && own.turns > 0;
}

bool task_times(struct task *task, struct sched_times *times)
{
    char text[TEXT_SIZE];
    if (task->coarse)
        return times_from_status(task, times);
    /* All zeros: the thread is waiting for its first turn, or this kernel keeps no count. */
    if (read_file(task, TASK_SCHEDSTAT, text) && proc_parse_times(text, times) &&
        (times->turns > 0 || kernel_counts_turns()))
        return true;
    task->coarse = !task->out_of_resources && times_from_status(task, times);
    return task->coarse;
}

bool task_blocked(struct task *task, struct blocked_at *blocked)
{
    char text[TEXT_SIZE];
    if (task->syscall_file == SYSCALL_FILE_MISSING)
        return false;
    task->syscall_file = SYSCALL_FILE_READABLE;
    if (read_file(task, TASK_SYSCALL, text))
        return proc_parse_blocked(text, blocked);
    if (errno == EACCES || errno == EPERM)
        task->syscall_file = SYSCALL_FILE_DENIED;
    else if (errno == ENOENT || errno == ENOSYS)
        task->syscall_file = SYSCALL_FILE_MISSING;
    return false;
}
