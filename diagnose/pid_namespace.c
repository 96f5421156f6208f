#include "diagnose/pid_namespace.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <string.h>

unsigned namespace_depth(const char *status)
{
    unsigned depth = 0;
    for (const char *at = proc_field(status, "NSpid"); at && *at && *at != '\n'; at++)
        depth += *at == '\t';
    return depth;
}

pid_t id_at_depth(const char *status, unsigned depth)
{
    const char *ids = proc_field(status, "NSpid") ?: proc_field(status, "Pid");
    if (!ids || depth > namespace_depth(status))
        return 0;
    while (depth--)
        ids = strchr(ids, '\t') + 1;
    return (pid_t)strtol(ids, NULL, 10);
}

/* 0 for a thread that has exited, as a main thread that stays listed. */
static pid_t live_id(pid_t pid, pid_t tid, unsigned depth)
{
    SCOPED(free_memory) char *status = proc_read("%d/task/%d/status", pid, tid);
    const char *state = proc_field(status, "State");
    return state && !strchr("ZX", *state) ? id_at_depth(status, depth) : 0;
}

static struct cache_key outer_id_of(pid_t pid, pid_t inner_tid)
{
    return (struct cache_key){"outer id", (uint64_t)pid, (uint64_t)inner_tid};
}

static void learn_inner_ids(struct dump_context *context, pid_t pid, unsigned depth)
{
    size_t count;
    SCOPED(free_memory) int *tids = proc_list(&count, "%d/task", pid);
    for (size_t i = 0; i < count; i++)
        cache_store(context, outer_id_of(pid, live_id(pid, tids[i], depth)), &tids[i], sizeof *tids);
    cache_store(context, outer_id_of(pid, 0), &(pid_t){0}, sizeof(pid_t));
}

pid_t thread_by_inner_id(struct dump_context *context, pid_t pid, pid_t inner_tid)
{
    unsigned depth = dump_process_get(context, pid)->depth;
    if (depth > 0 && !cache_find(context, outer_id_of(pid, 0)))
        learn_inner_ids(context, pid, depth);
    const pid_t *known = cache_find(context, outer_id_of(pid, inner_tid));
    if (known || depth > 0)
        return known ? *known : 0;
    pid_t tid = live_id(pid, inner_tid, 0);
    cache_store(context, outer_id_of(pid, inner_tid), &tid, sizeof tid);
    return tid;
}

pid_t process_by_inner_id(struct dump_context *context, pid_t neighbour, pid_t inner_tid)
{
    if (dump_process_get(context, neighbour)->depth == 0) {
        SCOPED(free_memory) char *status = proc_read("%d/status", inner_tid);
        pid_t pid = (pid_t)proc_number(status, "Tgid", 10);
        return live_id(pid, inner_tid, 0) ? pid : 0;
    }
    size_t count;
    SCOPED(free_memory) int *pids = proc_list(&count, ".");
    SCOPED(free_memory) char *wanted = proc_read_link("%d/ns/pid", neighbour);
    for (size_t i = 0; wanted && i < count && monotonic_ns() < context->deadline_ns; i++) {
        SCOPED(free_memory) char *namespace = proc_read_link("%d/ns/pid", pids[i]);
        if (namespace && strcmp(namespace, wanted) == 0 && thread_by_inner_id(context, pids[i], inner_tid))
            return pids[i];
    }
    return 0;
}

struct kinship {
    pid_t pid, parent_pid, tracer_tid;
};

/* Ends with a row of zeros. */
static const struct kinship *list_kinships(struct dump_context *context)
{
    struct cache_key key = {.topic = "kinships"};
    const struct kinship *known = cache_find(context, key);
    if (known)
        return known;
    size_t count;
    SCOPED(free_memory) int *pids = proc_list(&count, ".");
    SCOPED(free_memory) struct kinship *rows = allocate(count + 1, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        SCOPED(free_memory) char *status = proc_read("%d/status", pids[i]);
        rows[i] = (struct kinship){pids[i], (pid_t)proc_number(status, "PPid", 10),
                                   (pid_t)proc_number(status, "TracerPid", 10)};
    }
    return cache_store(context, key, rows, (count + 1) * sizeof *rows);
}

const pid_t *children_of(struct dump_context *context, pid_t pid)
{
    struct cache_key key = {"children", (uint64_t)pid, 0};
    const pid_t *known = cache_find(context, key);
    if (known)
        return known;
    SCOPED(free_memory) pid_t *children = NULL;
    size_t count = 0;
    for (const struct kinship *row = list_kinships(context); row->pid; row++)
        if (row->parent_pid == pid || (row->tracer_tid && live_id(pid, row->tracer_tid, 0)))
            *APPEND(children, count) = row->pid;
    *APPEND(children, count) = 0;
    return cache_store(context, key, children, count * sizeof *children);
}
