#include "sampler/perf_map_watch.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timed_task.h"
#include "target/live/memory.h"
#include "target/target.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

/* A file's time is that of the kernel's last tick, and there are at least 100 a second. */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)

void perf_map_watch_clear(struct perf_map_watch *watch)
{
    close_fd(&(int){watch->fd});
}

static struct map_state state_of(const struct stat *status)
{
    return (struct map_state){timespec_to_ns(status->st_mtim), (uint64_t)status->st_size};
}

struct map_state perf_map_watch_peek(const struct perf_map_watch *watch)
{
    struct stat status;
    int fd = watch->fd;
    /* A file that was removed may have a successor. */
    return fd >= 0 && file_cached_status(fd, &status) && status.st_nlink > 0 ? state_of(&status)
                                                                             : (struct map_state){0};
}

/* These file systems answer from memory, also while they are frozen. An overlay asks its layers, which may
 * have a server, and only statx() can tell them not to wait for it. */
static bool has_status_without_waiting(int fd)
{
    static const uint32_t types[] = {TMPFS_MAGIC, EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    bool is_known = fstatfs(fd, &system) == 0 &&
                    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &(struct statx){0}) == 0;
    for (size_t i = 0; is_known && i < COUNT_OF(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}

struct open_map_job {
    int root_fd;
    pid_t inner_pid;
    int fd;
    struct map_state state;
};

static void open_map(void *data)
{
    struct open_map_job *job = data;
    char path[32];
    snprintf(path, sizeof path, PERF_MAP_PATH, job->inner_pid);
    SCOPED(close_fd) int fd = file_open_regular(job->root_fd, path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    job->state = state_of(&status);
    if (has_status_without_waiting(fd))
        job->fd = take_fd(&fd);
}

static void discard_map(void *data)
{
    close_fd(&((struct open_map_job *)data)->fd);
}

/* The descriptor keeps its number, since a CPU worker may be using it. */
static void keep_descriptor(struct perf_map_watch *watch, int *fd)
{
    if (watch->fd >= 0)
        dup3(*fd, watch->fd, O_CLOEXEC);
    else if (descriptor_is_affordable(*fd))
        watch->fd = take_fd(fd);
}

/* The `age`-th from the latest. */
static const struct map_reading *reading_at(const struct perf_map_watch *watch, size_t age)
{
    return &watch->readings[(watch->reading_count - 1 - age) % COUNT_OF(watch->readings)];
}

static struct map_state read_state(struct perf_map_watch *watch, struct target_process *process)
{
    struct map_state state = perf_map_watch_peek(watch);
    if (state.modified_ns)
        return state;
    SCOPED(close_fd) int root_fd = process->target->open_root(process);
    struct open_map_job job = {root_fd, process->inner_pid, .fd = -1};
    /* An id of its own, so that a /tmp that hangs holds up no read of the process's memory. */
    struct timed_task task = {open_map, discard_map, .pid = -1 - process->pid,
                              .timeout_ns = WALK_READ_TIMEOUT_NS};
    if (!timed_task_run(&task, &job, sizeof job))
        return UNKNOWN_MAP_STATE;
    if (job.fd >= 0)
        keep_descriptor(watch, &job.fd);
    discard_map(&job);
    if (job.state.modified_ns)
        return job.state;
    /* The lines of a file that was removed still hold, and the runtime may go on writing to it. */
    struct stat status;
    return watch->fd >= 0 && file_cached_status(watch->fd, &status) ? state_of(&status)
                                                                    : reading_at(watch, 0)->state;
}

static void take_reading(struct perf_map_watch *watch, struct target_process *process)
{
    struct map_reading reading = {.start_ns = monotonic_ns()};
    reading.state = read_state(watch, process);
    reading.end_ns = monotonic_ns();
    watch->readings[watch->reading_count++ % COUNT_OF(watch->readings)] = reading;
}

static void note_if_stale(const struct perf_map_watch *watch, struct map_stamp *stamp, struct map_state state)
{
    if (state.modified_ns && state.modified_ns < watch->program_start_ns)
        stamp->stale = state;
}

void perf_map_watch_init(struct perf_map_watch *watch, struct target_process *process, uint64_t start_ns)
{
    uint64_t age_ns = excess(clock_ns(CLOCK_BOOTTIME), start_ns);
    *watch = (struct perf_map_watch){
        .fd = -1, .program_start_ns = excess(clock_ns(CLOCK_REALTIME_COARSE), age_ns + 2 * FILE_TIME_LAG_NS)};
    take_reading(watch, process);
    note_if_stale(watch, &watch->stamp, reading_at(watch, 0)->state);
}

/* For a sample that was not peeked at, as a perf event's: the readings on either side of it. */
static void enclose(struct perf_map_watch *watch, struct target_process *process, uint64_t taken_ns,
                    struct map_stamp *stamp)
{
    if (reading_at(watch, 0)->start_ns < taken_ns)
        take_reading(watch, process);
    stamp->before = (struct map_state){0};
    for (size_t age = 0; age < COUNT_OF(watch->readings); age++) {
        const struct map_reading *reading = reading_at(watch, age);
        if (reading->start_ns >= taken_ns) {
            stamp->after = reading->state;
        } else if (reading->end_ns <= taken_ns) {
            stamp->before = reading->state;
            break;
        }
    }
    uint64_t age_ns = monotonic_ns() - taken_ns;
    if (stamp->after.modified_ns < clock_ns(CLOCK_REALTIME_COARSE) - age_ns - FILE_TIME_LAG_NS)
        stamp->before = stamp->after;
}

bool perf_map_watch_has_changed(struct perf_map_watch *watch, struct map_state peeked)
{
    struct map_state before = watch->last_walked;
    watch->last_walked = peeked.modified_ns ? peeked : perf_map_watch_peek(watch);
    return !map_state_equal(before, watch->last_walked);
}

void perf_map_watch_note_walk(struct perf_map_watch *watch, const struct snapshot *snapshot,
                              uint32_t exec_count)
{
    if (exec_count != watch->stamp.program) {
        watch->stamp =
            (struct map_stamp){.stale = watch->stamp.after.size ? watch->stamp.after : watch->stamp.stale,
                               .program = exec_count};
        watch->program_start_ns = MAX(watch->program_start_ns, watch->last_sample_ns);
        watch->knows_program = false;
    }
    watch->last_sample_ns = snapshot->taken_file_time_ns;
}

bool perf_map_watch_update(struct perf_map_watch *watch, struct target_process *process,
                           const struct snapshot *snapshot, struct map_state peeked)
{
    struct map_stamp stamp = watch->stamp;
    struct thread_stat stat;
    if (!watch->knows_program &&
        process->target->thread_stat(process->target, process->pid, process->pid, &stat))
        stamp.is_forked = (stat.flags & THREAD_FORKED_WITHOUT_EXEC) != 0;
    stamp.before = stamp.after = peeked;
    /* Without a snapshot, the thread was walked where it rests. */
    if (!peeked.modified_ns)
        enclose(watch, process, snapshot->taken_ns ?: monotonic_ns(), &stamp);
    note_if_stale(watch, &stamp, stamp.after);
    bool has_changed = !watch->knows_program || memcmp(&stamp, &watch->stamp, sizeof stamp) != 0;
    watch->stamp = stamp;
    watch->knows_program = true;
    return has_changed;
}
