#include "diagnose/waits/open_file_search.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

struct open_file {
    uint64_t name; /* the address of the kept text, which stands for it */
    pid_t pid, live_tid;
    int64_t fd;
};

struct census {
    const struct open_file *files; /* by name, then by pid */
    size_t count;
    uint64_t complete;
};

static uint64_t name_key(struct dump_context *context, const char *link)
{
    const char *name = path_base_name(link);
    return (uintptr_t)context_keep(context, name, strlen(name));
}

static int compare_files(const void *left, const void *right)
{
    const struct open_file *a = left, *b = right;
    return COMPARE(a->name, b->name) ?: COMPARE(a->pid, b->pid);
}

/* A main thread that has exited shows no descriptors; the other threads still do. */
static int *list_descriptors(pid_t pid, pid_t *live_tid, size_t *count)
{
    int *fds = proc_list(count, "%d/fd", *live_tid = pid);
    size_t thread_count = 0;
    SCOPED(free_memory) int *tids = fds ? NULL : proc_list(&thread_count, "%d/task", pid);
    return thread_count > 1 ? proc_list(count, "%d/fd", *live_tid = tids[1]) : fds;
}

static bool add_process(struct dump_context *context, pid_t pid, struct open_file **files, size_t *file_count)
{
    pid_t tid;
    size_t count;
    SCOPED(free_memory) int *fds = list_descriptors(pid, &tid, &count);
    char text[PATH_MAX], number[16];
    snprintf(text, sizeof text, "/proc/%d/fd", tid);
    SCOPED(close_fd) int folder = count ? open(text, O_PATH | O_CLOEXEC) : -1;
    for (size_t i = 0; i < count; i++) {
        if (monotonic_ns() > context->deadline_ns)
            return false;
        snprintf(number, sizeof number, "%d", fds[i]);
        ssize_t length = readlinkat(folder, number, text, sizeof text - 1);
        if (length < 0)
            continue;
        text[length] = '\0';
        *APPEND(*files, *file_count) = (struct open_file){name_key(context, text), pid, tid, fds[i]};
    }
    return true;
}

/* The newest processes come first: should time run out, the ends of a hung pipe are likelier among them. */
static const struct census *take_census(struct dump_context *context)
{
    struct cache_key key = {.topic = "open files"};
    const struct census *known = cache_find(context, key);
    if (known)
        return known;
    size_t count;
    SCOPED(free_memory) int *pids = proc_list(&count, ".");
    SCOPED(free_memory) struct open_file *files = NULL;
    struct census census = {.complete = true};
    for (pid_t ourselves = getpid(); count-- > 0 && census.complete;)
        if (pids[count] != ourselves && pids[count] != context->worker.pid)
            census.complete = add_process(context, pids[count], &files, &census.count);
    sort(files, census.count, sizeof *files, compare_files);
    census.files = context_keep(context, files, census.count * sizeof *files);
    return cache_store(context, key, &census, sizeof census);
}

static size_t first_named(const struct census *census, uint64_t name)
{
    size_t low = 0;
    for (size_t high = census->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (census->files[middle].name < name)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const pid_t *processes_with_open(struct dump_context *context, const char *link, descriptor_filter *filter,
                                 const void *wanted, bool *complete)
{
    const struct census *census = take_census(context);
    uint64_t name = name_key(context, link);
    SCOPED(free_memory) pid_t *pids = NULL;
    size_t count = 0;
    for (size_t i = first_named(census, name); i < census->count && census->files[i].name == name; i++) {
        const struct open_file *file = &census->files[i];
        if (count > 0 && pids[count - 1] == file->pid)
            continue;
        SCOPED(free_memory)
        char *info = filter ? proc_read("%d/fdinfo/%d", file->live_tid, (int)file->fd) : NULL;
        if (!filter || (info && filter(info, wanted)))
            *APPEND(pids, count) = file->pid;
    }
    *APPEND(pids, count) = 0;
    *complete = census->complete;
    return context_keep(context, pids, count * sizeof *pids);
}

bool descriptors_are_hidden(pid_t pid)
{
    SCOPED(free_memory) char *program = proc_read_link("%d/exe", pid);
    return !program && (errno == EACCES || errno == EPERM);
}
