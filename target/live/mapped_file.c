#include "target/live/mapped_file.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/timed_task.h"
#include "elf/build_id_note.h"
#include "target/live/maps.h"
#include "target/live/proc_text.h"
#include "target/live/process.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#define FILE_TIMEOUT_NS (700 * NS_PER_MS)

struct wanted_file {
    const struct target_process *process;
    const struct map_entry *entry;
    int root_fd; /* the process's, or -1 */
};

struct probe_job {
    int root_fd;
    char path[PATH_MAX];
};

static void probe_file(void *data)
{
    const struct probe_job *job = data;
    SCOPED(close_fd) int fd = file_open_regular(job->root_fd, job->path);
    (void)!pread(fd, &(char){0}, 1, 0);
    fstatfs(fd, &(struct statfs){0});
}

/* For as long as the first try stays blocked, later ones fail at once. */
static bool file_system_answers(const struct wanted_file *wanted)
{
    const struct map_entry *entry = wanted->entry;
    struct probe_job job = {.root_fd = wanted->root_fd};
    snprintf(job.path, sizeof job.path, "%s", target_inner_path(wanted->process, entry->path));
    /* A negative id, made from the inode, so that a blocked try holds up no process and no other file. */
    pid_t subject = INT_MIN + (pid_t)(((entry->device << 32) + entry->inode) % (INT_MAX / 2));
    struct timed_task task = {.run = probe_file, .pid = subject, .timeout_ns = FILE_TIMEOUT_NS};
    return timed_task_run(&task, &job, sizeof job);
}

static bool start_matches_memory(const struct wanted_file *wanted, int fd, bool if_unreadable)
{
    unsigned char mapped[MAX_SIGNATURE_BYTES], stored[MAX_SIGNATURE_BYTES];
    uint64_t address = wanted->entry->header_address;
    if (!address || target_read_memory(wanted->process, address, mapped, sizeof mapped) != sizeof mapped)
        return if_unreadable;
    ssize_t size = pread(fd, stored, sizeof stored, 0);
    return size > 0 && memcmp(mapped, stored, elf_build_id_end(stored, (size_t)size) ?: (size_t)size) == 0;
}

/* Before Linux 6.8, maps has the inode of the layer beneath an overlay, which stat() need not give. So we map
 * the file, without touching it, and see how our own maps show it. */
static bool maps_would_show(int fd, const struct map_entry *entry)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    struct map_entry ours;
    SCOPED(close_fd) int maps_fd = maps_open(getpid());
    enum map_answer answer = maps_search(maps_fd, (uintptr_t)page, &ours);
    munmap(page, 1);
    return answer >= MAP_DATA && ours.device == entry->device && ours.inode == entry->inode;
}

/* Overlays and btrfs show one device in maps and another in stat. An equal inode may then be chance. */
static int open_if_mapped(const struct wanted_file *wanted, int root_fd, const char *path)
{
    const struct map_entry *entry = wanted->entry;
    SCOPED(close_fd) int fd = root_fd == -1 ? -1 : file_open_regular(root_fd, path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    bool same_ids = status.st_ino == entry->inode && status.st_dev == entry->device;
    if (same_ids &&
        !(file_is_on_overlay(fd, &status) && target_may_run_older_file(wanted->process, entry, &status)))
        return take_fd(&fd);
    bool same_inode = status.st_ino == entry->inode || maps_would_show(fd, entry);
    bool in_its_root = root_fd == wanted->root_fd;
    return same_inode && start_matches_memory(wanted, fd, same_ids || in_its_root) ? take_fd(&fd) : -1;
}

/* What was loaded before a chroot lies outside it, under the path that we are shown. */
static int open_by_path(const struct wanted_file *wanted)
{
    int fd = open_if_mapped(wanted, wanted->root_fd, target_inner_path(wanted->process, wanted->entry->path));
    if (fd >= 0)
        return fd;
    SCOPED(close_fd) int our_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return open_if_mapped(wanted, our_root, wanted->entry->path);
}

static int open_by_descriptor(const struct wanted_file *wanted, pid_t tid, int fd)
{
    SCOPED(free_memory) char *link = text_format("/proc/%d/fd/%d", tid, fd);
    return open_if_mapped(wanted, AT_FDCWD, link);
}

static int open_as_program(const struct wanted_file *wanted)
{
    SCOPED(free_memory) char *link = text_format("/proc/%d/exe", wanted->process->tid);
    return open_if_mapped(wanted, AT_FDCWD, link);
}

/* A program that loads a library from a memfd usually keeps the descriptor. */
static int open_among_descriptors(const struct wanted_file *wanted)
{
    pid_t tid = wanted->process->tid;
    size_t count;
    SCOPED(free_memory) int *fds = proc_list(&count, "%d/fd", tid);
    int found = -1;
    for (size_t i = 0; i < count && found < 0; i++) {
        SCOPED(free_memory) char *path = proc_read_link("%d/fd/%d", tid, fds[i]);
        if (path && text_starts_with(path, wanted->entry->path))
            found = open_by_descriptor(wanted, tid, fds[i]);
    }
    return found;
}

enum target_outcome live_open_mapped_file(struct target_process *process, const struct map_entry *entry,
                                          int *fd)
{
    SCOPED(close_fd) int root_fd = live_open_root(process);
    SCOPED(close_fd) int map_file = -1;
    struct wanted_file wanted = {process, entry, root_fd};
    *fd = -1;
    if (!entry->deleted && !file_system_answers(&wanted))
        return TARGET_SLOW_FILE;
    if (!entry->deleted)
        *fd = open_by_path(&wanted);
    if (*fd < 0 && !live_follow_map_file(process, entry, &map_file))
        return TARGET_BLOCKED;
    if (map_file >= 0)
        *fd = open_by_descriptor(&wanted, getpid(), map_file);
    if (*fd < 0)
        *fd = open_as_program(&wanted);
    if (*fd < 0 && entry->deleted)
        *fd = open_among_descriptors(&wanted);
    return *fd < 0 ? TARGET_GONE : TARGET_DONE;
}

enum file_obstacle live_file_obstacle(struct target_process *process, const struct map_entry *entry)
{
    if (entry->deleted)
        return text_starts_with(entry->path, "/memfd:") ? OBSTACLE_MEMFD : OBSTACLE_DELETED;
    SCOPED(close_fd) int root_fd = live_open_root(process);
    SCOPED(close_fd)
    int fd = root_fd < 0 ? -1 : file_open_regular(root_fd, target_inner_path(process, entry->path));
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == EACCES || errno == EPERM ? OBSTACLE_DENIED : OBSTACLE_HIDDEN;
    /* With `xino`, the highest bits of st_ino tell the layer. Before Linux 6.8, `maps` lacks them. */
    bool keeps_inode = (uint32_t)status.st_ino == (uint32_t)entry->inode;
    return keeps_inode && file_is_on_overlay(fd, &status) ? OBSTACLE_OVERWRITTEN : OBSTACLE_HIDDEN;
}

/* A copy of ours: it is the same in all 64-bit processes. */
int live_open_vdso(struct target_process *process)
{
    (void)process;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    SCOPED(close_fd) int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return -1;
    /* The kernel maps the whole file, which ends with its section headers. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return write(fd, header, size) == (ssize_t)size ? take_fd(&fd) : -1;
}
