#include "target/live/live_target.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timed_task.h"
#include "target/live/descriptors.h"
#include "target/live/mapped_file.h"
#include "target/live/maps.h"
#include "target/live/memory.h"
#include "target/live/proc.h"
#include "target/live/process.h"
#include "target/live/resident_pieces.h"
#include "target/live/sockets.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Pages may have to come from a disk. */
#define TIMEOUT_NS (250 * NS_PER_MS)

enum { RESIDENT_PIECE = TIMED_TASK_DATA_SIZE / 2 };

struct live_target {
    struct target operations;
    struct worker_process worker;
    struct piece_reader pieces;
};

/* In a process of its own, since the front must be able to exit while the call stays blocked. False if it
 * timed out; later ones about the same `subject` then fail too. */
static bool run_in_worker(struct target *target, pid_t subject, void (*run)(void *data), void *data,
                          size_t size)
{
    struct timed_task task = {.run = run, .pid = subject, .timeout_ns = TIMEOUT_NS};
    return timed_task_run_in(&((struct live_target *)target)->worker, &task, data, size);
}

static size_t read_memory(UNUSED struct target *target, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                          size_t size)
{
    return memory_read_within(TIMEOUT_NS, pid, tid, address, buffer, size);
}

static void read_pieces(UNUSED struct target *target, pid_t pid, pid_t tid, struct memory_piece *pieces,
                        size_t count)
{
    memory_read_pieces_within(TIMEOUT_NS, pid, tid, pieces, count);
}

struct resident_job {
    pid_t pid, tid;
    uint64_t address;
    size_t size;
    unsigned char bytes[RESIDENT_PIECE];
};

static void copy_resident(void *data)
{
    struct resident_job *job = data;
    job->size = memory_read_resident(job->pid, job->tid, job->address, job->bytes, job->size);
}

static size_t read_resident(struct target *target, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                            size_t size)
{
    size_t done = 0;
    for (bool goes_on = true; goes_on && done < size;) {
        size_t wanted = MIN(size - done, RESIDENT_PIECE);
        struct resident_job job = {pid, tid, address + done, wanted, {0}};
        if (!run_in_worker(target, pid, copy_resident, &job, offsetof(struct resident_job, bytes) + wanted))
            break;
        if (buffer)
            memcpy((char *)buffer + done, job.bytes, job.size);
        done += job.size;
        goes_on = job.size == wanted;
    }
    return done;
}

static void read_resident_pieces(struct target *target, pid_t pid, pid_t tid, struct memory_piece *pieces,
                                 size_t count)
{
    piece_reader_read(&((struct live_target *)target)->pieces, TIMEOUT_NS, pid, tid, pieces, count);
}

struct sharing_job {
    pid_t tid, other_tid;
    uint64_t address;
    enum memory_sharing answer;
};

static void compare_maps(void *data)
{
    struct sharing_job *job = data;
    struct map_entry entry;
    SCOPED(close_fd) int maps_fd = maps_open(job->tid);
    SCOPED(close_fd) int other_fd = maps_open(job->other_tid);
    enum map_answer found = maps_search(maps_fd, job->address, &entry);
    if (found == MAP_UNANSWERED)
        return;
    if (found == MAP_ABSENT || !entry.shared)
        job->answer = SHARING_PRIVATE;
    else if (other_fd < 0 ? job->other_tid != 0 : maps_have_file(other_fd, &entry))
        job->answer = SHARING_WITH_OTHER;
    else
        job->answer = SHARING_NOT_WITH_OTHER;
}

static enum memory_sharing memory_sharing(struct target *target, pid_t pid, pid_t tid, uint64_t address,
                                          pid_t other_tid)
{
    struct sharing_job job = {tid, other_tid, address, SHARING_UNKNOWN};
    run_in_worker(target, pid, compare_maps, &job, sizeof job);
    return job.answer;
}

struct stat_job {
    char path[48];
    struct statx status;
};

/* Not every network file system honours AT_STATX_DONT_SYNC. */
static void stat_file(void *data)
{
    struct stat_job *job = data;
    statx(AT_FDCWD, job->path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &job->status);
}

static bool identify_descriptor(struct target *target, pid_t pid, pid_t tid, int fd, struct open_file *file)
{
    if (!proc_open_file(tid, fd, file))
        return false;
    if (file->kind != OPEN_FILE_PATH)
        return true;
    struct stat_job job = {0};
    snprintf(job.path, sizeof job.path, "/proc/%d/fd/%d", tid, fd);
    /* The subject is not the pid, so that a dead mount does not keep us from reading the process's memory. */
    run_in_worker(target, -pid, stat_file, &job, sizeof job);
    file->inode = job.status.stx_ino;
    if (S_ISFIFO(job.status.stx_mode))
        file->kind = OPEN_FILE_FIFO;
    return true;
}

static bool visit_descriptors(struct target *target, pid_t pid, uint64_t deadline_ns,
                              descriptor_visitor *visit, void *context)
{
    return pid == getpid() || pid == ((struct live_target *)target)->worker.pid ||
           proc_visit_descriptors(pid, deadline_ns, visit, context);
}

static pid_t *list_processes(UNUSED struct target *target, size_t *count)
{
    return proc_user_processes(count);
}

static pid_t *list_threads(UNUSED struct target *target, pid_t pid, size_t *count)
{
    return proc_threads(pid, count);
}

static pid_t *list_children(UNUSED struct target *target, pid_t pid, size_t *count)
{
    return proc_children(pid, count);
}

static bool thread_status(UNUSED struct target *target, pid_t pid, pid_t tid, struct thread_status *status)
{
    return proc_status(pid, tid, status);
}

static bool thread_stat(UNUSED struct target *target, pid_t pid, pid_t tid, struct thread_stat *stat)
{
    return proc_stat(pid, tid, stat);
}

static bool thread_times(UNUSED struct target *target, pid_t pid, pid_t tid, struct sched_times *times)
{
    return proc_times(pid, tid, times);
}

static enum call_answer thread_call(UNUSED struct target *target, pid_t pid, pid_t tid,
                                    struct blocked_at *blocked)
{
    return proc_blocked(pid, tid, blocked);
}

static char *kernel_stack(UNUSED struct target *target, pid_t pid, pid_t tid)
{
    return proc_kernel_stack(pid, tid);
}

static bool is_frozen(UNUSED struct target *target, const struct thread_status *process)
{
    return proc_is_frozen(process->pid, process->state);
}

static uint64_t namespace_of(UNUSED struct target *target, pid_t tid, enum namespace_kind kind)
{
    return proc_namespace(tid, kind);
}

static bool descriptor_info(UNUSED struct target *target, pid_t tid, int fd, struct descriptor_info *info)
{
    return proc_descriptor_info(tid, fd, info);
}

static bool hides_descriptors(UNUSED struct target *target, pid_t pid)
{
    return proc_hides_descriptors(pid);
}

static void visit_sockets(UNUSED struct target *target, pid_t tid, enum socket_protocol protocol,
                          socket_visitor *visit, void *context)
{
    proc_visit_sockets(tid, protocol, visit, context);
}

static uint64_t mount_device(UNUSED struct target *target, pid_t tid, uint64_t mount_id)
{
    return proc_mount_device(tid, mount_id);
}

static struct file_lock *list_file_locks(UNUSED struct target *target, size_t *count)
{
    return proc_file_locks(count);
}

struct target *live_target_create(void)
{
    struct live_target *target = NEW(struct live_target);
    target->operations = (struct target){
        .read_memory = read_memory,
        .read_pieces = read_pieces,
        .read_resident = read_resident,
        .read_resident_pieces = read_resident_pieces,
        .memory_sharing = memory_sharing,
        .open_process = live_open_process,
        .close_process = live_close_process,
        .read_mappings = live_read_mappings,
        .decode_mappings = maps_parse,
        .query_mapping = live_query_mapping,
        .find_program = live_find_program,
        .has_executed = live_has_executed,
        .mapping_path_differs = live_mapping_path_differs,
        .open_mapped_file = live_open_mapped_file,
        .file_obstacle = live_file_obstacle,
        .open_vdso = live_open_vdso,
        .open_root = live_open_root,
        .list_processes = list_processes,
        .list_threads = list_threads,
        .list_children = list_children,
        .thread_status = thread_status,
        .thread_stat = thread_stat,
        .thread_times = thread_times,
        .thread_call = thread_call,
        .kernel_stack = kernel_stack,
        .is_frozen = is_frozen,
        .namespace_of = namespace_of,
        .identify_descriptor = identify_descriptor,
        .descriptor_info = descriptor_info,
        .visit_descriptors = visit_descriptors,
        .hides_descriptors = hides_descriptors,
        .visit_sockets = visit_sockets,
        .mount_device = mount_device,
        .list_file_locks = list_file_locks,
    };
    return &target->operations;
}

void live_target_prepare(struct target *target)
{
    worker_process_prepare(&((struct live_target *)target)->worker);
}

void live_target_destroy(struct target *target)
{
    worker_process_end(&((struct live_target *)target)->worker);
    piece_reader_clear(&((struct live_target *)target)->pieces);
    free(target);
}
