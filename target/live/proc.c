#include "target/live/proc.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

enum { PATH_SIZE = 128, LARGEST_FILE = 1 << 28 };

#define FORMAT_PATH(path, format)                                                          \
    do {                                                                                   \
        va_list arguments;                                                                 \
        va_start(arguments, format);                                                       \
        vsnprintf(stpcpy(path, "/proc/"), PATH_SIZE - sizeof "/proc/", format, arguments); \
        va_end(arguments);                                                                 \
    } while (0)

char *proc_read(const char *format, ...)
{
    char path[PATH_SIZE];
    FORMAT_PATH(path, format);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : file_read_all(fd, LARGEST_FILE, NULL);
}

char *proc_read_link(const char *format, ...)
{
    char path[PATH_SIZE], target[PATH_MAX];
    FORMAT_PATH(path, format);
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0)
        return NULL;
    target[length] = '\0';
    return duplicate(target, (size_t)length + 1);
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

int *proc_list(size_t *count, const char *format, ...)
{
    char path[PATH_SIZE];
    FORMAT_PATH(path, format);
    SCOPED(close_folder) DIR *folder = opendir(path);
    int *numbers = NULL;
    *count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (isdigit((unsigned char)entry->d_name[0]))
            *APPEND(numbers, *count) = (int)strtol(entry->d_name, NULL, 10);
    sort(numbers, *count, sizeof *numbers, by_number);
    return numbers;
}

const char *proc_field(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

uint64_t proc_number(const char *text, const char *name, int base)
{
    const char *field = proc_field(text, name);
    return field ? strtoull(field, NULL, base) : 0;
}

/* Reads up to `most` numbers that blanks separate, and returns how many there were. */
static size_t parse_numbers(const char *text, int base, uint64_t *numbers, size_t most)
{
    size_t count = 0;
    for (char *end; count < most; text = end, count++) {
        numbers[count] = strtoull(text, &end, base);
        if (end == text)
            break;
    }
    return count;
}

bool proc_parse_times(const char *text, struct sched_times *times)
{
    uint64_t numbers[3];
    if (parse_numbers(text, 10, numbers, 3) != 3)
        return false;
    *times = (struct sched_times){.run_ns = numbers[0], .queued_ns = numbers[1], .turns = numbers[2]};
    return true;
}

bool proc_parse_stat(const char *text, struct task_stat *stat)
{
    /* Numbered as in proc(5). */
    enum {
        PARENT = 4,
        FLAGS = 9,
        MINOR = 10,
        MAJOR = 12,
        USER = 14,
        SYSTEM = 15,
        REAPED_USER = 16,
        REAPED_SYSTEM = 17,
        START = 22,
        EXIT_SIGNAL = 38,
        CPU = 39,
        POLICY = 41
    };
    uint64_t field[POLICY + 1] = {0}, tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || strnlen(close, 4) < 4)
        return false;
    parse_numbers(close + 3, 10, field + PARENT, POLICY - PARENT + 1);
    *stat = (struct task_stat){
        .state = close[2],
        .parent = (pid_t)field[PARENT],
        .flags = (unsigned)field[FLAGS],
        .minor_faults = field[MINOR],
        .major_faults = field[MAJOR],
        .user_ns = field[USER] * tick_ns,
        .system_ns = field[SYSTEM] * tick_ns,
        .reaped_ns = (field[REAPED_USER] + field[REAPED_SYSTEM]) * tick_ns,
        .start_ns = field[START] * tick_ns,
        .exit_signal = (int)field[EXIT_SIGNAL],
        .cpu = (int)field[CPU],
        .policy = (int)field[POLICY],
    };
    memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof stat->name - 1));
    return true;
}

bool task_belongs_to_kernel(const struct task_stat *stat)
{
    enum { PF_VCPU = 0x1, PF_IO_WORKER = 0x10, PF_DUMPCORE = 0x200, PF_USER_WORKER = 0x4000 };
    return stat->flags & (PF_VCPU | PF_IO_WORKER | PF_DUMPCORE | PF_USER_WORKER);
}

bool proc_parse_blocked(const char *text, struct blocked_at *blocked)
{
    uint64_t numbers[9];
    size_t count = parse_numbers(text, 0, numbers, COUNT_OF(numbers));
    if (count != 3 && count != 9)
        return false;
    *blocked =
        (struct blocked_at){.call.number = NO_SYSCALL, .sp = numbers[count - 2], .pc = numbers[count - 1]};
    if (count == 9) {
        blocked->call.number = (int64_t)numbers[0];
        memcpy(blocked->call.arguments, numbers + 1, sizeof blocked->call.arguments);
    }
    return blocked->pc != 0;
}

bool proc_times(pid_t pid, pid_t tid, struct sched_times *times)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/schedstat", pid, tid);
    return text && proc_parse_times(text, times);
}

bool proc_stat(pid_t pid, pid_t tid, struct task_stat *stat)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/stat", pid, tid);
    return text && proc_parse_stat(text, stat);
}

bool proc_blocked(pid_t pid, pid_t tid, struct blocked_at *blocked)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/syscall", pid, tid);
    return text && proc_parse_blocked(text, blocked);
}
