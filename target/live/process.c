#include "target/live/process.h"

#include "base/descriptors.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/timed_task.h"
#include "target/live/maps.h"
#include "target/live/memory.h"
#include "target/live/proc.h"
#include "target/live/proc_text.h"
#include "target/mappings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum { LINK_SIZE = 80 };

struct live_process {
    struct target_process common;
    int maps_fd; /* kept only where the kernel answers queries */
    int root_fd; /* kept so that its files can be found after its exit; -1 where descriptors are scarce */
};

static struct live_process *live(struct target_process *process)
{
    return (struct live_process *)process;
}

struct target_process *live_open_process(struct target *target, pid_t pid)
{
    struct live_process *process = NEW(struct live_process);
    *process =
        (struct live_process){{target, pid, .tid = pid, .inner_pid = pid}, .maps_fd = -1, .root_fd = -1};
    return &process->common;
}

void live_close_process(struct target_process *process)
{
    close_fd(&live(process)->maps_fd);
    close_fd(&live(process)->root_fd);
    free(process->root_path);
    free(process);
}

static bool run_timed(const struct target_process *process, void (*run)(void *), void (*discard)(void *),
                      void *data, size_t size)
{
    return timed_task_run(&(struct timed_task){run, discard, process->pid, 0, WALK_READ_TIMEOUT_NS}, data,
                          size);
}

static int open_current_root(pid_t tid)
{
    char link[LINK_SIZE];
    snprintf(link, sizeof link, "/proc/%d/root", tid);
    return open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int live_open_root(struct target_process *process)
{
    int kept = live(process)->root_fd;
    return kept < 0 ? open_current_root(process->tid) : fcntl(kept, F_DUPFD_CLOEXEC, 0);
}

/* What cannot be read stays as it was. */
static void update_root_and_ids(struct target_process *process)
{
    SCOPED(close_fd) int root_fd = open_current_root(process->tid);
    if (root_fd < 0)
        return;
    close_fd(&live(process)->root_fd);
    if (descriptor_is_affordable(root_fd))
        live(process)->root_fd = take_fd(&root_fd);
    SCOPED(free_memory) char *path = proc_read_link("%d/root", process->tid);
    free(process->root_path);
    process->root_path = path && strcmp(path, "/") != 0 ? TAKE(path) : NULL;
    struct thread_status status;
    if (proc_status(process->tid, process->tid, &status)) {
        process->inner_pid = status.inner_pid;
        process->uid = status.uids[ID_FILE_SYSTEM];
    }
}

bool live_has_executed(struct target_process *process)
{
    struct thread_stat stat;
    return proc_stat(process->pid, process->pid, &stat) && !(stat.flags & THREAD_FORKED_WITHOUT_EXEC);
}

struct program_job {
    char link[LINK_SIZE];
    struct stat status;
};

static void stat_program(void *data)
{
    struct program_job *job = data;
    stat(job->link, &job->status);
}

bool live_find_program(struct target_process *process, struct map_entry *entry)
{
    struct thread_stat stat;
    struct program_job job = {0};
    snprintf(job.link, sizeof job.link, "/proc/%d/exe", process->tid);
    /* The subject is not the pid, so that a dead mount does not keep us from reading the process's memory. */
    struct timed_task task = {.run = stat_program, .pid = -process->pid, .timeout_ns = WALK_READ_TIMEOUT_NS};
    SCOPED(free_memory) char *path = proc_read_link("%d/exe", process->tid);
    if (!path || !proc_stat(process->pid, process->tid, &stat) || !timed_task_run(&task, &job, sizeof job) ||
        !job.status.st_ino)
        return false;
    *entry = (struct map_entry){.start = stat.code_start,
                                .end = stat.code_end,
                                .device = job.status.st_dev,
                                .inode = job.status.st_ino,
                                .deleted = path_cut_deleted(path)};
    entry->path = TAKE(path);
    return true;
}

struct read_job {
    pid_t tid;
    char *text; /* NULL if the thread has ended */
    int fd;     /* -1 where the kernel answers no queries */
};

static void read_maps(void *data)
{
    struct read_job *job = data;
    SCOPED(close_fd) int fd = maps_open(job->tid);
    job->text = maps_read(fd, SIZE_MAX);
    if (job->text && maps_query(fd, 0, &(struct map_entry){0}) != MAP_UNANSWERED)
        job->fd = take_fd(&fd);
}

static void discard_maps(void *data)
{
    struct read_job *job = data;
    free(job->text);
    close_fd(&job->fd);
}

static enum target_outcome read_through(struct target_process *process, pid_t tid, map_visitor *visit,
                                        void *context)
{
    struct read_job job = {tid, .fd = -1};
    if (!run_timed(process, read_maps, discard_maps, &job, sizeof job))
        return TARGET_BLOCKED;
    if (!job.text)
        return TARGET_GONE;
    maps_parse(job.text, visit, context);
    close_fd(&live(process)->maps_fd);
    if (descriptor_is_affordable(job.fd))
        live(process)->maps_fd = take_fd(&job.fd);
    discard_maps(&job);
    process->answers_queries = live(process)->maps_fd >= 0;
    process->tid = tid;
    update_root_and_ids(process);
    return TARGET_DONE;
}

enum target_outcome live_read_mappings(struct target_process *process, map_visitor *visit, void *context)
{
    struct thread_stat stat = {.flags = THREAD_FORKED_WITHOUT_EXEC};
    proc_stat(process->pid, process->pid, &stat);
    process->may_share_memory = stat.flags & THREAD_FORKED_WITHOUT_EXEC;
    process->program_code = stat.code_start;
    enum target_outcome outcome = read_through(process, process->tid, visit, context);
    if (outcome != TARGET_DONE && process->tid != process->pid)
        outcome = read_through(process, process->pid, visit, context);
    return outcome;
}

struct query_job {
    int maps_fd;
    uint64_t address;
    enum map_answer answer;
    struct map_entry entry;
};

/* The caller may close the descriptor after a timeout. By then, the one call that uses it has begun. */
static void query(void *data)
{
    struct query_job *job = data;
    job->answer = maps_query(job->maps_fd, job->address, &job->entry);
}

enum map_answer live_query_mapping(struct target_process *process, uint64_t address, struct map_entry *entry)
{
    struct query_job job = {live(process)->maps_fd, address, .answer = MAP_UNANSWERED};
    if (process->answers_queries)
        run_timed(process, query, NULL, &job, sizeof job);
    *entry = job.entry;
    return job.answer;
}

/* Any lookup of that link takes the mmap lock, also one that is then refused. */
static void name_map_file(char link[LINK_SIZE], pid_t tid, const struct map_entry *entry)
{
    snprintf(link, LINK_SIZE, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, entry->start, entry->end);
}

struct path_job {
    char link[LINK_SIZE];
    char path[PATH_MAX]; /* stays empty on failure */
};

static void read_link(void *data)
{
    struct path_job *job = data;
    (void)!readlink(job->link, job->path, sizeof job->path - 1);
}

bool live_mapping_path_differs(struct target_process *process, const struct map_entry *entry)
{
    struct path_job job = {0};
    name_map_file(job.link, process->tid, entry);
    if (!run_timed(process, read_link, NULL, &job, sizeof job))
        return true;
    return *job.path && (!text_starts_with(job.path, entry->path) ||
                         strcmp(job.path + strlen(entry->path), entry->deleted ? " (deleted)" : "") != 0);
}

struct follow_job {
    char link[LINK_SIZE];
    int fd;
};

static void follow_link(void *data)
{
    struct follow_job *job = data;
    job->fd = open(job->link, O_PATH | O_CLOEXEC);
}

static void discard_file(void *data)
{
    close_fd(&((struct follow_job *)data)->fd);
}

bool live_follow_map_file(const struct target_process *process, const struct map_entry *entry, int *fd)
{
    struct follow_job job = {.fd = -1};
    name_map_file(job.link, process->tid, entry);
    bool done = run_timed(process, follow_link, discard_file, &job, sizeof job);
    *fd = job.fd;
    return done;
}
