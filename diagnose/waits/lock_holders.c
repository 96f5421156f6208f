/* From the id in a lock to the thread that it means. */
#include "diagnose/waits/examine.h"

#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/pid_namespace.h"
#include "diagnose/waits/libc_lock_layouts.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

enum { FORKED_WITHOUT_EXEC = 0x40, PAGE_BYTES = 4096, PAGES_AROUND = 8 };

struct sharing {
    pid_t waiter, other;
    uint64_t address;
    bool is_shared, other_maps_it;
};

/* A timed task: reading `maps` takes the mmap lock. */
static void find_sharing(void *data)
{
    struct sharing *sharing = data;
    SCOPED(free_memory) char *maps = proc_read("%d/maps", sharing->waiter);
    SCOPED(free_memory) char *others = proc_read("%d/maps", sharing->other);
    char *rest, modes[5], device[16], inode[24], file[48];
    for (char *line = maps ? strtok_r(maps, "\n", &rest) : NULL; line; line = strtok_r(NULL, "\n", &rest)) {
        uint64_t start, end;
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*s %15s %23s", &start, &end, modes, device, inode) !=
                5 ||
            sharing->address < start || sharing->address >= end)
            continue;
        snprintf(file, sizeof file, " %s %s ", device, inode);
        sharing->is_shared = strchr(modes, 's');
        /* Another user's process hides its mappings. */
        sharing->other_maps_it = others ? strstr(others, file) != NULL : sharing->other != 0;
    }
}

/* Ids are handed out in rising order, so the holder is older than the process. */
static bool was_held_at_fork(struct dump_context *context, pid_t pid, pid_t inner_tid)
{
    struct thread_stat stat;
    SCOPED(free_memory) char *status = proc_read("%d/status", pid);
    if (!proc_stat(pid, pid, &stat) || !(stat.flags & FORKED_WITHOUT_EXEC))
        return false;
    return inner_tid < id_at_depth(status, namespace_depth(status)) ||
           thread_by_inner_id(context, stat.parent, inner_tid);
}

static enum holder find_elsewhere(struct dump_context *context, const struct dump_thread *waiter,
                                  pid_t inner_tid, struct wait *wait)
{
    struct sharing sharing = {waiter->tid, process_by_inner_id(context, waiter->pid, inner_tid),
                              wait->address, false, false};
    if (!inquiry_run_timed(context, waiter->pid, find_sharing, &sharing, sizeof sharing))
        return HOLDER_NOT_FOUND;
    if (!sharing.is_shared)
        return HOLDER_UNKNOWN;
    if (!sharing.other_maps_it)
        return HOLDER_NOT_FOUND;
    wait->owner_pid = sharing.other;
    wait->owner_tid = thread_by_inner_id(context, sharing.other, inner_tid);
    return HOLDER_ALIVE;
}

void find_holder(struct dump_context *context, const struct dump_thread *waiter, pid_t inner_tid, bool shared,
                 struct wait *wait)
{
    pid_t tid = thread_by_inner_id(context, waiter->pid, inner_tid);
    wait->owner_tid = tid ?: inner_tid;
    if (tid) {
        wait->holder = HOLDER_ALIVE;
        wait->owner_pid = waiter->pid;
        return;
    }
    /* Every robust mutex is marked as shared, wherever it lies. */
    wait->holder = shared ? find_elsewhere(context, waiter, inner_tid, wait) : HOLDER_UNKNOWN;
    if (wait->holder == HOLDER_UNKNOWN)
        wait->holder = was_held_at_fork(context, waiter->pid, inner_tid) ? HOLDER_BEFORE_FORK : HOLDER_EXITED;
    wait->owner_is_inner = wait->holder != HOLDER_ALIVE && dump_process_get(context, waiter->pid)->depth > 0;
}

static bool waits_on_pi_futex(const struct dump_thread *thread)
{
    uint32_t command = (uint32_t)thread->call.arguments[1] & (uint32_t)FUTEX_CMD_MASK;
    return thread->activity == ACTIVITY_BLOCKED && thread->class.call_number == SYS_futex &&
           (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2);
}

static void collect_pi_futexes(struct dump_context *context, pid_t pid, struct intern_table *futexes,
                               struct intern_table *pages)
{
    const struct dump_process *process = dump_process_get(context, pid);
    for (size_t i = 0; i < process->thread_count; i++) {
        const struct dump_thread *thread = context->diagnosis->threads[process->threads[i]];
        uint64_t address = thread->call.arguments[0];
        if (!waits_on_pi_futex(thread))
            continue;
        intern(futexes, &address, sizeof address, NULL);
        for (int step = -PAGES_AROUND; step <= PAGES_AROUND; step++) {
            uint64_t page = address / PAGE_BYTES + (uint64_t)step;
            intern(pages, &page, sizeof page, NULL);
        }
    }
}

/* The parked thread has dropped the mutex's address. But its attempt has marked the mutex as contended, which
 * no waiter accounts for; it is looked for near the mutexes that do have waiters. */
bool find_refused_mutex(struct dump_context *context, const struct dump_thread *parked, uint64_t *address,
                        pid_t *inner_tid)
{
    SCOPED(intern_clear) struct intern_table futexes = {0}, pages = {0};
    collect_pi_futexes(context, parked->pid, &futexes, &pages);
    unsigned found = 0;
    for (uint32_t id = 0; id < pages.count && found < 2; id++) {
        unsigned char bytes[PAGE_BYTES + GLIBC_MUTEX_SIZE] = {0};
        uint64_t start = *(const uint64_t *)intern_key(&pages, id) * PAGE_BYTES;
        if (!context_read_memory(context, parked, start, bytes, sizeof bytes))
            context_read_memory(context, parked, start, bytes, PAGE_BYTES);
        for (uint64_t at = start; at < start + PAGE_BYTES; at += sizeof(uint64_t)) {
            pid_t holder = glibc_contended_pi_holder(bytes + (at - start));
            if (holder && intern_find(&futexes, &at, sizeof at) == NO_ID) {
                found++;
                *address = at;
                *inner_tid = holder;
            }
        }
    }
    if (found != 1)
        *address = *inner_tid = 0;
    return found == 1;
}
