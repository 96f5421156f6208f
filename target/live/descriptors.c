#include "target/live/descriptors.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/live/proc.h"
#include "target/live/proc_text.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

/* The link is a path, "pipe:[123]", "socket:[123]", "anon_inode:[eventfd]" or "anon_inode:inotify". */
static bool read_link_at(int folder, const char *path, struct open_file *file)
{
    char *name = file->name;
    ssize_t length = readlinkat(folder, path, name, sizeof file->name - 1);
    if (length < 0)
        return false;
    name[length] = '\0';
    file->protocol = SOCKET_OTHER;
    file->inode = 0;
    if (*name == '/') {
        file->kind = OPEN_FILE_PATH;
    } else if (text_starts_with(name, "pipe:[") || text_starts_with(name, "socket:[")) {
        file->kind = *name == 'p' ? OPEN_FILE_PIPE : OPEN_FILE_SOCKET;
        file->inode = strtoull(strchr(name, '[') + 1, NULL, 10);
        *name = '\0';
    } else {
        const char *type = text_starts_with(name, "anon_inode:") ? strchr(name, ':') + 1 : name;
        type += *type == '[';
        size_t type_length = strcspn(type, "]");
        memmove(name, type, type_length);
        name[type_length] = '\0';
        file->kind = OPEN_FILE_ANONYMOUS;
    }
    return true;
}

/* The kernel's names are "TCP", "UDPv6", "MPTCP", "UNIX-STREAM" and the like. */
static void read_protocol(const char *path, struct open_file *file)
{
    enum { LONGEST_NAME = 32 };
    char *name = file->name;
    ssize_t length = getxattr(path, "system.sockprotoname", name, LONGEST_NAME);
    name[MAX(length, 0)] = '\0';
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (text_starts_with(name, "unix"))
        file->protocol = SOCKET_UNIX;
    else if (strstr(name, "tcp"))
        file->protocol = SOCKET_TCP;
    else if (text_starts_with(name, "udp"))
        file->protocol = SOCKET_UDP;
}

bool proc_open_file(pid_t tid, int fd, struct open_file *file)
{
    SCOPED(free_memory) char *path = text_format("/proc/%d/fd/%d", tid, fd);
    if (!read_link_at(AT_FDCWD, path, file))
        return false;
    if (file->kind == OPEN_FILE_SOCKET)
        read_protocol(path, file);
    return true;
}

/* A main thread that has exited shows no descriptors; the other threads still do. */
static int *list_descriptors(pid_t pid, pid_t *live_tid, size_t *count)
{
    int *fds = proc_list(count, "%d/fd", *live_tid = pid);
    size_t thread_count = 0;
    SCOPED(free_memory)
    pid_t *tids = fds || proc_thread_count(pid) < 2 ? NULL : proc_threads(pid, &thread_count);
    return thread_count > 1 ? proc_list(count, "%d/fd", *live_tid = tids[1]) : fds;
}

bool proc_visit_descriptors(pid_t pid, uint64_t deadline_ns, descriptor_visitor *visit, void *context)
{
    pid_t tid;
    size_t count;
    SCOPED(free_memory) int *fds = list_descriptors(pid, &tid, &count);
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", tid);
    SCOPED(close_fd) int folder = count ? open(path, O_PATH | O_CLOEXEC) : -1;
    for (size_t i = 0; i < count; i++) {
        struct open_file file;
        if (monotonic_ns() > deadline_ns)
            return false;
        snprintf(path, sizeof path, "%d", fds[i]);
        if (read_link_at(folder, path, &file))
            visit(context, tid, fds[i], &file);
    }
    return true;
}

/* This link takes the same right as those in fd/, and is there even if no descriptor is. */
bool proc_hides_descriptors(pid_t pid)
{
    SCOPED(free_memory) char *program = proc_read_link("%d/exe", pid);
    return !program && (errno == EACCES || errno == EPERM);
}

/* "3: POSIX  ADVISORY  WRITE 4121 fe:01:1234 0 EOF", with "->" after the number for a request. */
static bool parse_lock(const char *line, struct file_lock *lock)
{
    line += strspn(line, "0123456789: ");
    *lock = (struct file_lock){.is_waiting = *line == '-', .last = UINT64_MAX};
    char kind[16], mode[16];
    unsigned device_major, device_minor;
    if (sscanf(line + strspn(line, "-> "), "%15s %*s %15s %d %x:%x:%" SCNu64 " %" SCNu64 " %" SCNu64, kind,
               mode, &lock->pid, &device_major, &device_minor, &lock->inode, &lock->first, &lock->last) < 7)
        return false;
    lock->device = makedev(device_major, device_minor);
    lock->is_exclusive = strcmp(mode, "READ") != 0;
    if (strcmp(kind, "FLOCK") == 0)
        lock->kind = FILE_LOCK_FLOCK;
    else if (strcmp(kind, "POSIX") == 0)
        lock->kind = FILE_LOCK_POSIX;
    else if (strcmp(kind, "OFDLCK") == 0)
        lock->kind = FILE_LOCK_OFD;
    return true;
}

struct file_lock *proc_file_locks(size_t *count)
{
    SCOPED(free_memory) char *text = proc_read("locks");
    struct file_lock *locks = NULL, lock;
    *count = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (parse_lock(line, &lock))
            *APPEND(locks, *count) = lock;
    return locks;
}

uint64_t proc_mount_device(pid_t tid, uint64_t mount_id)
{
    SCOPED(free_memory) char *text = proc_read("%d/mountinfo", tid);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        uint64_t id;
        unsigned device_major, device_minor;
        if (sscanf(line, "%" SCNu64 " %*s %u:%u", &id, &device_major, &device_minor) == 3 && id == mount_id)
            return makedev(device_major, device_minor);
    }
    return 0;
}

static void parse_fdinfo_field(const char *key, const char *value, struct descriptor_info *info)
{
    struct file_lock lock;
    if (strcmp(key, "pos") == 0) {
        info->position = strtoull(value, NULL, 10);
    } else if (strcmp(key, "flags") == 0) {
        info->flags = strtoull(value, NULL, 8);
    } else if (strcmp(key, "mnt_id") == 0) {
        info->mount_id = strtoull(value, NULL, 10);
    } else if (strcmp(key, "ino") == 0) {
        info->inode = strtoull(value, NULL, 10);
    } else if (strcmp(key, "lock") == 0 && parse_lock(value, &lock)) {
        *APPEND(info->locks, info->lock_count) = lock;
    } else if (strcmp(key, "Pid") == 0) {
        info->pidfd_pid = (pid_t)strtol(value, NULL, 10);
    } else if (strcmp(key, "tfd") == 0) {
        *APPEND(info->epoll_fds, info->epoll_count) = (int)strtol(value, NULL, 10);
    } else if (strcmp(key, "CQEs") == 0) {
        info->is_ring = true;
        info->ring_completions = strtoull(value, NULL, 10);
    } else if (info->is_ring) {
        info->ring_timed_out |= strstr(value, "res:-62,") != NULL; /* ETIME */
    }
}

bool proc_descriptor_info(pid_t tid, int fd, struct descriptor_info *info)
{
    SCOPED(free_memory) char *text = proc_read("%d/fdinfo/%d", tid, fd);
    char *rest = text;
    *info = (struct descriptor_info){0};
    for (struct proc_field field; proc_next_field(&rest, &field);)
        parse_fdinfo_field(field.key, field.value, info);
    return text;
}
