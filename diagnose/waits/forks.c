#include "diagnose/waits/forks.h"

#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/futex.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

/* The waiting call's own frames, which a copy that fork() made earlier cannot have. */
enum { STACK_BYTES_COMPARED = 512 };

static struct thread_stat stat_of(struct dump_context *context, pid_t pid)
{
    struct cache_key key = {"process stat", (uint64_t)pid, 0};
    const struct thread_stat *known = cache_find(context, key);
    if (known)
        return *known;
    struct thread_stat stat = {0};
    context->target->thread_stat(context->target, pid, pid, &stat);
    cache_store(context, key, &stat, sizeof stat);
    return stat;
}

bool is_forked(struct dump_context *context, pid_t pid)
{
    return stat_of(context, pid).flags & THREAD_FORKED_WITHOUT_EXEC;
}

void add_forked_children(struct dump_context *context, pid_t pid)
{
    for (const pid_t *child = children_of(context, pid); *child; child++)
        if (is_forked(context, *child))
            dump_add_threads_of(context, *child);
}

static void add_if_in_futex(struct dump_context *context, pid_t child)
{
    struct blocked_at blocked;
    if (is_forked(context, child) &&
        context->target->thread_call(context->target, child, child, &blocked) == CALL_BLOCKED &&
        blocked.call.number == SYS_futex && blocked.call.arguments[1] & FUTEX_PRIVATE_FLAG)
        dump_add_threads_of(context, child);
}

/* Nearly every dump asks this, so it avoids children_of(), which reads every process of the machine. */
void add_children_in_futex(struct dump_context *context, pid_t pid)
{
    struct target *target = context->target;
    size_t count;
    SCOPED(free_memory)
    pid_t *listed = target->list_children ? target->list_children(target, pid, &count) : NULL;
    if (listed)
        for (size_t i = 0; i < count; i++)
            add_if_in_futex(context, listed[i]);
    else
        for (const pid_t *child = children_of(context, pid); *child; child++)
            add_if_in_futex(context, *child);
}

static const struct session_process *forking_parent(struct dump_context *context, pid_t pid)
{
    struct thread_stat stat = stat_of(context, pid);
    uint32_t index = dump_thread_index(context, stat.parent);
    const struct session_thread *parent = index == NO_ID ? NULL : context->diagnosis->threads[index]->sampled;
    /* The parent may have called exec since, or have adopted the process. */
    if (!parent || !is_forked(context, pid) || stat_of(context, stat.parent).code_start != stat.code_start)
        return NULL;
    return &context->diagnosis->session->processes[parent->process];
}

const struct module_load *find_loaded_module(struct dump_context *context, const struct dump_thread *thread,
                                             uint64_t address)
{
    const struct session *session = context->diagnosis->session;
    const struct session_process *process = thread->sampled ? &session->processes[thread->sampled->process]
                                                            : forking_parent(context, thread->pid);
    const struct module_load *load = process ? session_load_at(process, address) : NULL;
    return load && (thread->sampled || is_runtime_module(session->modules[load->module].path)) ? load : NULL;
}

static bool has_same_bytes(struct dump_context *context, const struct dump_thread *thread, uint64_t address,
                           pid_t other)
{
    struct target *target = context->target;
    unsigned char own[STACK_BYTES_COMPARED], others[STACK_BYTES_COMPARED];
    uint64_t code_start = stat_of(context, other).code_start,
             own_start = stat_of(context, thread->pid).code_start;
    if (!other || (code_start && own_start && code_start != own_start))
        return false;
    size_t size = target->read_resident(target, thread->pid, thread->tid, address, own, sizeof own);
    return size > 0 && target->read_resident(target, other, other, address, others, size) == size &&
           memcmp(own, others, size) == 0;
}

/* kcmp() would tell, but many kernels lack it, and containers forbid it. */
bool shares_address_space(struct dump_context *context, const struct dump_thread *thread)
{
    struct blocked_at blocked = {0};
    if (context->target->thread_call(context->target, thread->pid, thread->tid, &blocked) != CALL_BLOCKED)
        blocked.sp = thread->sampled ? thread->sampled->sp : 0;
    if (is_forked(context, thread->pid) &&
        has_same_bytes(context, thread, blocked.sp, stat_of(context, thread->pid).parent))
        return true;
    for (const pid_t *child = children_of(context, thread->pid); *child; child++)
        if (is_forked(context, *child) && has_same_bytes(context, thread, blocked.sp, *child))
            return true;
    return false;
}
