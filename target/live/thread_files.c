#include "target/live/thread_files.h"

#include "base/scope.h"

#include <fcntl.h>

enum { TEXT_SIZE = 1024 };

static const char *const file_names[] = {"schedstat", "stat", "syscall"};

struct thread_files thread_files_for(pid_t pid, pid_t tid)
{
    return (struct thread_files){.pid = pid, .tid = tid, .fds = {-1, -1, -1}};
}

void thread_files_close(struct thread_files *files)
{
    for (int file = 0; file < THREAD_FILE_COUNT; file++)
        close_fd(&files->fds[file]);
}

static bool read_file(struct thread_files *files, enum thread_file file, char text[TEXT_SIZE])
{
    int *fd = &files->fds[file];
    if (*fd < 0) {
        snprintf(text, TEXT_SIZE, "/proc/%d/task/%d/%s", files->pid, files->tid, file_names[file]);
        *fd = open(text, O_RDONLY | O_CLOEXEC);
    }
    ssize_t size = *fd < 0 ? -1 : pread(*fd, text, TEXT_SIZE - 1, 0);
    files->out_of_resources = size < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM);
    if (*fd >= files->keep_below[file])
        close_fd(fd);
    if (size < 0)
        return false;
    text[size] = '\0';
    return true;
}

bool thread_files_stat(struct thread_files *files, struct thread_stat *stat)
{
    char text[TEXT_SIZE];
    if (!read_file(files, THREAD_FILE_STAT, text) || !proc_parse_stat(text, stat))
        return false;
    if (files->start_ns == 0)
        files->start_ns = stat->start_ns;
    return stat->start_ns == files->start_ns && !state_is_dead(stat->state);
}

/* A switch is counted when a timeslice ends, so a runnable thread is in one more. */
static bool times_from_status(struct thread_files *files, struct sched_times *times)
{
    struct thread_stat stat;
    struct thread_status status;
    if (!proc_status(files->pid, files->tid, &status) || !thread_files_stat(files, &stat))
        return false;
    *times = (struct sched_times){
        .run_ns = stat.user_ns + stat.system_ns,
        .timeslices = status.voluntary_switches + status.involuntary_switches + (stat.state == 'R'),
    };
    return true;
}

static bool kernel_counts_timeslices(void)
{
    struct sched_times own;
    return proc_times(getpid(), getpid(), &own) && own.timeslices > 0;
}

bool thread_files_times(struct thread_files *files, struct sched_times *times)
{
    char text[TEXT_SIZE];
    if (files->coarse)
        return times_from_status(files, times);
    /* All zeros: the thread is waiting for its first timeslice, or this kernel keeps no count. */
    if (read_file(files, THREAD_FILE_SCHEDSTAT, text) && proc_parse_times(text, times) &&
        (times->timeslices > 0 || kernel_counts_timeslices()))
        return true;
    files->coarse = !files->out_of_resources && times_from_status(files, times);
    return files->coarse;
}

bool thread_files_blocked(struct thread_files *files, struct blocked_at *blocked)
{
    char text[TEXT_SIZE];
    if (files->syscall_file == SYSCALL_FILE_MISSING)
        return false;
    files->syscall_file = SYSCALL_FILE_READABLE;
    if (read_file(files, THREAD_FILE_SYSCALL, text))
        return proc_parse_blocked(files->tid, text, blocked);
    if (errno == EACCES || errno == EPERM)
        files->syscall_file = SYSCALL_FILE_DENIED;
    else if (errno == ENOENT || errno == ENOSYS)
        files->syscall_file = SYSCALL_FILE_MISSING;
    return false;
}
