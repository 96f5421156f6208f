#include "diagnose/pid_namespace.h"

#include "base/clock.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"

pid_t live_thread_id(struct dump_context *context, pid_t pid, pid_t tid, unsigned depth)
{
    struct thread_status status;
    context->target->thread_status(context->target, pid, tid, &status);
    return state_is_dead(status.state) ? 0 : status.tids[depth];
}

/* With an inner id of 0, it says that all the process's threads have been stored. */
static struct cache_key outer_id_key(pid_t pid, pid_t inner_tid)
{
    return (struct cache_key){"outer id", (uint64_t)pid, (uint64_t)inner_tid};
}

static void store_outer_ids(struct dump_context *context, pid_t pid, unsigned depth)
{
    size_t count;
    SCOPED(free_memory) pid_t *tids = context->target->list_threads(context->target, pid, &count);
    for (size_t i = 0; i < count; i++)
        cache_store(context, outer_id_key(pid, live_thread_id(context, pid, tids[i], depth)), &tids[i],
                    sizeof *tids);
    cache_store(context, outer_id_key(pid, 0), &(pid_t){0}, sizeof(pid_t));
}

pid_t thread_by_inner_id(struct dump_context *context, pid_t pid, pid_t inner_tid)
{
    unsigned depth = dump_process_get(context, pid)->namespace_depth;
    if (depth > 0 && !cache_find(context, outer_id_key(pid, 0)))
        store_outer_ids(context, pid, depth);
    const pid_t *known = cache_find(context, outer_id_key(pid, inner_tid));
    if (known || depth > 0)
        return known ? *known : 0;
    pid_t tid = live_thread_id(context, pid, inner_tid, 0);
    cache_store(context, outer_id_key(pid, inner_tid), &tid, sizeof tid);
    return tid;
}

pid_t process_by_inner_id(struct dump_context *context, pid_t neighbour, pid_t inner_tid)
{
    struct target *target = context->target;
    if (dump_process_get(context, neighbour)->namespace_depth == 0) {
        struct thread_status status;
        target->thread_status(target, inner_tid, inner_tid, &status);
        return state_is_dead(status.state) ? 0 : status.pid;
    }
    size_t count;
    SCOPED(free_memory) pid_t *pids = target->list_processes(target, &count);
    uint64_t wanted = target->namespace_of(target, neighbour, NAMESPACE_PID);
    for (size_t i = 0; wanted && i < count && monotonic_ns() < context->deadline_ns; i++)
        if (target->namespace_of(target, pids[i], NAMESPACE_PID) == wanted &&
            thread_by_inner_id(context, pids[i], inner_tid))
            return pids[i];
    return 0;
}
