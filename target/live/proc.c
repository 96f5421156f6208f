#include "target/live/proc.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/live/proc_text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { PATH_SIZE = 48 };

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
    *times = (struct sched_times){.run_ns = numbers[0], .queued_ns = numbers[1], .timeslices = numbers[2]};
    return true;
}

bool proc_parse_stat(const char *text, struct thread_stat *stat)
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
        MAPPED_BYTES = 23,
        CODE_START = 26,
        CODE_END = 27,
        EXIT_SIGNAL = 38,
        CPU = 39,
        POLICY = 41
    };
    uint64_t field[POLICY + 1] = {0}, tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || strnlen(close, 4) < 4)
        return false;
    parse_numbers(close + 3, 10, field + PARENT, POLICY - PARENT + 1);
    *stat = (struct thread_stat){
        .state = close[2],
        .parent = (pid_t)field[PARENT],
        .flags = (unsigned)field[FLAGS],
        .minor_faults = field[MINOR],
        .major_faults = field[MAJOR],
        .user_ns = field[USER] * tick_ns,
        .system_ns = field[SYSTEM] * tick_ns,
        .reaped_ns = (field[REAPED_USER] + field[REAPED_SYSTEM]) * tick_ns,
        .start_ns = field[START] * tick_ns,
        .mapped_bytes = field[MAPPED_BYTES],
        .code_start = field[CODE_START],
        .code_end = field[CODE_END],
        .exit_signal = (int)field[EXIT_SIGNAL],
        .cpu = (int)field[CPU],
        .policy = (int)field[POLICY],
    };
    memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof stat->name - 1));
    return true;
}

bool proc_parse_blocked(pid_t tid, const char *text, struct blocked_at *blocked)
{
    uint64_t numbers[9];
    size_t count = parse_numbers(text, 0, numbers, COUNT_OF(numbers));
    if (count != 3 && count != 9)
        return false;
    *blocked =
        (struct blocked_at){.call.number = NO_SYSCALL, .sp = numbers[count - 2], .pc = numbers[count - 1]};
    if (count == 9 && (blocked->sp | blocked->pc) <= UINT32_MAX && proc_is_32_bit(tid)) {
        blocked->call.number = UNKNOWN_SYSCALL;
    } else if (count == 9) {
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

bool proc_stat(pid_t pid, pid_t tid, struct thread_stat *stat)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/stat", pid, tid);
    return text && proc_parse_stat(text, stat);
}

bool proc_process_stat(pid_t pid, struct thread_stat *stat)
{
    SCOPED(free_memory) char *text = proc_read("%d/stat", pid);
    return text && proc_parse_stat(text, stat);
}

enum call_answer proc_blocked(pid_t pid, pid_t tid, struct blocked_at *blocked)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/syscall", pid, tid);
    if (!text && (errno == ENOENT || errno == EACCES))
        return CALL_HIDDEN;
    return text && proc_parse_blocked(tid, text, blocked) ? CALL_BLOCKED : CALL_NOT_BLOCKED;
}

static void parse_credentials(const char *text, unsigned ids[CREDENTIAL_COUNT])
{
    uint64_t numbers[CREDENTIAL_COUNT];
    for (size_t i = parse_numbers(text, 10, numbers, CREDENTIAL_COUNT); i-- > 0;)
        ids[i] = (unsigned)numbers[i];
}

/* One id for each PID namespace, ours first. Returns the depth of the last. */
static unsigned parse_namespace_ids(const char *text, pid_t ids[MAX_PID_NAMESPACE_DEPTH + 1])
{
    uint64_t numbers[MAX_PID_NAMESPACE_DEPTH + 1] = {0};
    size_t count = MAX(parse_numbers(text, 10, numbers, COUNT_OF(numbers)), 1);
    for (size_t i = 0; i < count; i++)
        ids[i] = (pid_t)numbers[i];
    return (unsigned)count - 1;
}

static void parse_status_field(const char *key, const char *value, struct thread_status *status)
{
    pid_t pids[MAX_PID_NAMESPACE_DEPTH + 1];
    if (strcmp(key, "Name") == 0)
        snprintf(status->name, sizeof status->name, "%s", value);
    else if (strcmp(key, "State") == 0)
        status->state = *value;
    else if (strcmp(key, "Tgid") == 0)
        status->pid = status->inner_pid = (pid_t)strtol(value, NULL, 10);
    else if (strcmp(key, "PPid") == 0)
        status->parent = (pid_t)strtol(value, NULL, 10);
    else if (strcmp(key, "TracerPid") == 0)
        status->tracer = (pid_t)strtol(value, NULL, 10);
    else if (strcmp(key, "Uid") == 0)
        parse_credentials(value, status->uids);
    else if (strcmp(key, "Gid") == 0)
        parse_credentials(value, status->gids);
    else if (strcmp(key, "NStgid") == 0)
        status->inner_pid = pids[parse_namespace_ids(value, pids)];
    else if (strcmp(key, "Pid") == 0 || strcmp(key, "NSpid") == 0) /* a kernel may lack the second */
        status->namespace_depth = parse_namespace_ids(value, status->tids);
    else if (strcmp(key, "Threads") == 0)
        status->thread_count = (unsigned)strtoul(value, NULL, 10);
    else if (strcmp(key, "SigPnd") == 0 || strcmp(key, "ShdPnd") == 0)
        status->pending_signals |= strtoull(value, NULL, 16);
    else if (strcmp(key, "SigBlk") == 0)
        status->blocked_signals = strtoull(value, NULL, 16);
    else if (strcmp(key, "SigIgn") == 0)
        status->ignored_signals = strtoull(value, NULL, 16);
    else if (strcmp(key, "SigCgt") == 0)
        status->caught_signals = strtoull(value, NULL, 16);
    else if (strcmp(key, "CapPrm") == 0)
        status->permitted_capabilities = strtoull(value, NULL, 16);
    else if (strcmp(key, "CapEff") == 0)
        status->effective_capabilities = strtoull(value, NULL, 16);
    else if (strcmp(key, "CapBnd") == 0)
        status->bounding_capabilities = strtoull(value, NULL, 16);
    else if (strcmp(key, "Seccomp") == 0)
        status->has_seccomp = *value != '0';
    else if (strcmp(key, "voluntary_ctxt_switches") == 0)
        status->voluntary_switches = strtoull(value, NULL, 10);
    else if (strcmp(key, "nonvoluntary_ctxt_switches") == 0)
        status->involuntary_switches = strtoull(value, NULL, 10);
}

bool proc_status(pid_t pid, pid_t tid, struct thread_status *status)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/status", pid, tid);
    *status = (struct thread_status){0};
    char *rest = text;
    for (struct proc_field field; proc_next_field(&rest, &field);)
        parse_status_field(field.key, field.value, status);
    return text;
}

uint64_t proc_own_data_bytes(void)
{
    SCOPED(free_memory) char *text = proc_read("self/status");
    char *rest = text;
    for (struct proc_field field; proc_next_field(&rest, &field);)
        if (strcmp(field.key, "VmData") == 0)
            return strtoull(field.value, NULL, 10) << 10;
    return 0;
}

char *proc_wait_channel(pid_t pid, pid_t tid)
{
    SCOPED(free_memory) char *function = proc_read("%d/task/%d/wchan", pid, tid);
    return function && *function && strcmp(function, "0") != 0 ? TAKE(function) : NULL;
}

/* A line is "[<0>] futex_wait+0x71/0x120", and perhaps a module's name. */
char *proc_kernel_stack_text(pid_t pid, pid_t tid)
{
    return proc_read("%d/task/%d/stack", pid, tid);
}

char *proc_kernel_stack(pid_t pid, pid_t tid)
{
    SCOPED(free_memory) char *text = proc_kernel_stack_text(pid, tid);
    if (!text)
        return proc_wait_channel(pid, tid);
    char *stack = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char function[128];
        if (sscanf(line, "%*s %127[^+.]", function) == 1 && !arch_is_kernel_entry_function(function)) {
            SCOPED(free_memory) char *inner = stack;
            stack = inner ? text_format("%s < %s", inner, function) : text_copy(function);
        }
    }
    return stack;
}

/* Whether a file of the process's cgroup has that text. `label` precedes the group in /proc/PID/cgroup. */
static bool cgroup_shows(pid_t pid, const char *label, const char *mount, const char *file, const char *text)
{
    enum { MOST_BYTES = 256 };
    SCOPED(free_memory) char *groups = proc_read("%d/cgroup", pid);
    const char *group = groups ? strstr(groups, label) : NULL;
    if (!group)
        return false;
    group += strlen(label);
    SCOPED(free_memory) char *path = text_format("%s%.*s/%s", mount, (int)strcspn(group, "\n"), group, file);
    SCOPED(close_fd) int fd = file_open_regular(AT_FDCWD, path);
    SCOPED(free_memory) char *contents = fd < 0 ? NULL : file_read_all(fd, MOST_BYTES, NULL);
    return contents && strstr(contents, text);
}

bool proc_is_frozen(pid_t pid, char state)
{
    /* The first version of cgroups freezes most threads where they sleep, and shows them in D state. */
    if (state != 'S')
        return state == 'D' &&
               cgroup_shows(pid, ":freezer:", "/sys/fs/cgroup/freezer", "freezer.state", "FROZEN");
    /* The wait channel tells also where the group is out of our sight, but some kernels show none. Some have
     * the freezer's function inlined in get_signal(), which has no other sleep in this state. */
    SCOPED(free_memory) char *channel = proc_wait_channel(pid, pid);
    return channel ? strcmp(channel, "do_freezer_trap") == 0 || strcmp(channel, "get_signal") == 0
                   : cgroup_shows(pid, "0::", "/sys/fs/cgroup", "cgroup.events", "frozen 1");
}

/* The link is "pid:[4026531836]". */
uint64_t proc_namespace(pid_t tid, enum namespace_kind kind)
{
    static const char *const names[] = {
        [NAMESPACE_PID] = "pid", [NAMESPACE_NETWORK] = "net", [NAMESPACE_TIME] = "time"};
    SCOPED(free_memory) char *link = proc_read_link("%d/ns/%s", tid, names[kind]);
    return link ? strtoull(link + strcspn(link, "0123456789"), NULL, 10) : 0;
}

/* The auxiliary vector starts with a small type number. In a 32-bit one, its value shares the word. */
bool proc_is_32_bit(pid_t tid)
{
    SCOPED(free_memory) char *path = text_format("/proc/%d/auxv", tid);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t word;
    return fd >= 0 && read(fd, &word, sizeof word) == sizeof word && word > UINT32_MAX;
}

bool proc_is_ours(void)
{
    SCOPED(free_memory) char *self = proc_read_link("self");
    return self && strtol(self, NULL, 10) == getpid();
}

long proc_kernel_setting(const char *name)
{
    SCOPED(free_memory) char *value = proc_read("sys/kernel/%s", name);
    return value ? strtol(value, NULL, 10) : 0;
}

struct system_load proc_load(void)
{
    SCOPED(free_memory) char *text = proc_read("loadavg");
    const char *slash = text ? strchr(text, '/') : NULL;
    const char *runnable = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
    if (!runnable)
        return (struct system_load){0};
    return (struct system_load){strtol(runnable, NULL, 10), (pid_t)strtol(strrchr(text, ' '), NULL, 10)};
}

pid_t *proc_processes(size_t *count)
{
    return proc_list(count, ".");
}

static bool add_children_of_thread(pid_t pid, pid_t tid, pid_t **children, size_t *count)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/children", pid, tid);
    pid_t child;
    for (char *rest = text; rest && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        *APPEND(*children, *count) = child;
    return text != NULL;
}

pid_t *proc_children(pid_t pid, size_t *count)
{
    enum { MOST_THREADS = 128 };
    size_t thread_count;
    *count = 0;
    if (proc_thread_count(pid) > MOST_THREADS)
        return NULL;
    SCOPED(free_memory) pid_t *tids = proc_threads(pid, &thread_count);
    pid_t *children = NULL;
    bool is_listed = false;
    for (size_t i = 0; i < thread_count; i++)
        is_listed |= add_children_of_thread(pid, tids[i], &children, count);
    return is_listed ? children ?: NEW(pid_t) : NULL;
}

pid_t *proc_user_processes(size_t *count)
{
    enum { KTHREADD = 2 };
    struct thread_stat stat;
    pid_t *pids = proc_processes(count);
    bool is_kernels = proc_stat(KTHREADD, KTHREADD, &stat) && stat.flags & THREAD_OF_KERNEL;
    SCOPED(free_memory) pid_t *children = NULL;
    size_t child_count = 0;
    if (is_kernels)
        add_children_of_thread(KTHREADD, KTHREADD, &children, &child_count);
    SCOPED(free_memory) bool *is_left_out = allocate(*count, sizeof *is_left_out);
    for (size_t at = 0; at < child_count; at++) {
        pid_t child = children[at];
        size_t index = COUNT_LEADING(i, *count, pids[i] < child);
        /* It also has the programs that the kernel starts, such as the one that takes core dumps. */
        SCOPED(free_memory) char *program = proc_read_link("%d/exe", child);
        if (!program && index < *count && pids[index] == child)
            is_left_out[index] = true;
    }
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (!is_left_out[i])
            pids[kept++] = pids[i];
    *count = kept;
    return pids;
}

pid_t *proc_threads(pid_t pid, size_t *count)
{
    return proc_list(count, "%d/task", pid);
}

size_t proc_thread_count(pid_t pid)
{
    char path[PATH_SIZE];
    struct stat folder;
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    /* A folder has two links, and one more for each folder in it. */
    return stat(path, &folder) < 0 ? 0 : excess(folder.st_nlink, 2);
}

void proc_command_line(pid_t pid, char *text, size_t size)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = read(fd, text, size - 1);
    size_t length = got > 0 ? (size_t)got : 0;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(text[i] ?: ' ');
    while (length > 0 && text[length - 1] == ' ')
        length--;
    text[length] = '\0';
}
