#include "unwind/modules/timed_maps.h"

#include "base/scope.h"
#include "base/timed_task.h"

#include <limits.h>

static bool run(pid_t pid, void (*task)(void *), void (*discard)(void *), void *data, size_t size)
{
    return timed_task_run(&(struct timed_task){task, discard, pid, 0, WALK_READ_TIMEOUT_NS}, data, size);
}

struct read_job {
    pid_t tid;
    struct maps_reading reading;
};

static void read_maps(void *data)
{
    struct read_job *job = data;
    SCOPED(close_fd) int fd = maps_open(job->tid);
    job->reading.text = maps_read(fd, SIZE_MAX);
    if (job->reading.text && maps_query(fd, 0, &(struct map_entry){0}) != MAP_UNANSWERED)
        job->reading.fd = take_fd(&fd);
}

static void discard_reading(void *data)
{
    struct read_job *job = data;
    free(job->reading.text);
    close_fd(&job->reading.fd);
}

bool timed_maps_read(pid_t pid, pid_t tid, struct maps_reading *reading)
{
    struct read_job job = {tid, {.fd = -1}};
    bool done = run(pid, read_maps, discard_reading, &job, sizeof job);
    *reading = job.reading;
    return done;
}

struct query_job {
    int maps_fd;
    uint64_t address;
    enum map_answer answer;
    struct map_entry entry;
};

/* It uses the caller's descriptor in one system call only, and is given up only while it sleeps in that. */
static void query(void *data)
{
    struct query_job *job = data;
    job->answer = maps_query(job->maps_fd, job->address, &job->entry);
}

enum map_answer timed_maps_query(pid_t pid, int maps_fd, uint64_t address, struct map_entry *entry)
{
    struct query_job job = {maps_fd, address, .answer = MAP_UNANSWERED};
    if (maps_fd >= 0)
        run(pid, query, NULL, &job, sizeof job);
    *entry = job.entry;
    return job.answer;
}

struct path_job {
    pid_t tid;
    struct map_entry entry;
    bool differs;
    char path[PATH_MAX];
};

static void compare_path(void *data)
{
    struct path_job *job = data;
    job->entry.path = job->path;
    job->differs = mapped_path_differs(&(struct process_view){.tid = job->tid}, &job->entry);
}

bool timed_path_differs(pid_t pid, pid_t tid, const struct map_entry *entry)
{
    struct path_job job = {tid, *entry, .differs = true};
    snprintf(job.path, sizeof job.path, "%s", entry->path);
    run(pid, compare_path, NULL, &job, sizeof job);
    return job.differs;
}
