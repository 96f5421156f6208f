/* Waits for a lock on a file: flock, POSIX and open file description locks. */
#include "diagnose/waits/examine.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/waits/descriptors.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/syscall.h>

struct lock_list {
    const struct file_lock *locks;
    size_t count;
};

static const struct lock_list *list_locks(struct dump_context *context)
{
    struct cache_key key = {.topic = "file locks"};
    const struct lock_list *known = cache_find(context, key);
    if (known)
        return known;
    struct lock_list list;
    SCOPED(free_memory)
    struct file_lock *locks = context->target->list_file_locks(context->target, &list.count);
    list.locks = context_keep(context, locks, list.count * sizeof *locks);
    return cache_store(context, key, &list, sizeof list);
}

static bool locks_equal(const struct file_lock *a, const struct file_lock *b)
{
    return a->kind == b->kind && a->pid == b->pid && a->device == b->device && a->inode == b->inode &&
           a->first == b->first && a->last == b->last && a->is_exclusive == b->is_exclusive;
}

/* A device of 0 is unknown. */
static bool conflicts(const struct file_lock *held, const struct file_lock *wanted)
{
    bool same_file = held->inode == wanted->inode && (!wanted->device || held->device == wanted->device);
    bool overlap = held->first <= wanted->last && wanted->first <= held->last;
    bool both_or_neither_flock = (held->kind == FILE_LOCK_FLOCK) == (wanted->kind == FILE_LOCK_FLOCK);
    bool is_own =
        held->kind == FILE_LOCK_POSIX && wanted->kind == FILE_LOCK_POSIX && held->pid == wanted->pid;
    return same_file && overlap && both_or_neither_flock && !is_own &&
           (held->is_exclusive || wanted->is_exclusive);
}

/* The conflicting lock that blocks a request of the same process and kind, or with `any_waiter` any
 * request. The kernel names no thread, so this is NULL where several locks fit. */
static const struct file_lock *find_blocker(const struct lock_list *list, const struct file_lock *wanted,
                                            bool any_waiter)
{
    const struct file_lock *held = NULL, *blocker = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const struct file_lock *lock = &list->locks[i];
        if (!lock->is_waiting) {
            held = lock;
        } else if (held && conflicts(held, wanted) &&
                   (any_waiter || (lock->pid == wanted->pid && lock->kind == wanted->kind))) {
            if (blocker && !locks_equal(blocker, held))
                return NULL;
            blocker = held;
        }
    }
    return blocker;
}

static bool holds_lock(const struct descriptor_info *info, const void *lock)
{
    for (size_t i = 0; i < info->lock_count; i++)
        if (locks_equal(&info->locks[i], lock))
            return true;
    return false;
}

/* Only a POSIX lock belongs to a process. The others belong to an open file, which children inherit: the
 * process that took the lock may be long gone. */
static void find_holders(struct dump_context *context, const struct described_file *file,
                         const struct file_lock *blocker, struct wait *wait)
{
    bool belongs_to_process = blocker->kind == FILE_LOCK_POSIX, complete = belongs_to_process;
    if (!belongs_to_process)
        wait_set_peers(wait, processes_with_open(context, file->key, holds_lock, blocker, &complete));
    if (wait->peer_count == 0 && blocker->pid > 0 && *dump_process_get(context, blocker->pid)->name) {
        wait_set_peers(wait, context_keep(context, (pid_t[]){blocker->pid, 0}, 2 * sizeof(pid_t)));
        complete = belongs_to_process;
    }
    wait->open_ended = !complete;
}

static bool holds_conflicting_lock(const struct descriptor_info *info, const void *wanted)
{
    for (size_t i = 0; i < info->lock_count; i++)
        if (conflicts(&info->locks[i], wanted))
            return true;
    return false;
}

/* In a PID namespace, the list leaves out a lock whose taker has exited. The descriptors of the processes
 * that inherited it still show it. */
static void find_unlisted_flock(struct dump_context *context, const struct described_file *file,
                                const struct file_lock *request, struct wait *wait)
{
    bool complete;
    wait_set_peers(wait, processes_with_open(context, file->key, holds_conflicting_lock, request, &complete));
    wait->open_ended = !complete;
}

/* The device by which the list of locks knows the file. stat() gives another on btrfs and on overlays. */
static uint64_t device_of(struct dump_context *context, const struct dump_thread *thread, int fd)
{
    struct target *target = context->target;
    SCOPED(descriptor_info_clear) struct descriptor_info info;
    if (!target->descriptor_info(target, thread->tid, fd, &info))
        return 0;
    struct cache_key key = {"mount device", (uint64_t)thread->pid, info.mount_id};
    const uint64_t *known = cache_find(context, key);
    if (known)
        return *known;
    uint64_t device = target->mount_device(target, thread->tid, info.mount_id);
    cache_store(context, key, &device, sizeof device);
    return device;
}

/* Where its range cannot be read, the request is taken to cover the whole file. So is one that counts from
 * the file's position or end, which may have moved. */
static struct file_lock request_of(struct dump_context *context, const struct dump_thread *thread,
                                   uint64_t inode)
{
    const uint64_t *arguments = thread->call.arguments;
    struct file_lock request = {.kind = FILE_LOCK_POSIX,
                                .pid = thread->pid,
                                .device = device_of(context, thread, (int)arguments[0]),
                                .inode = inode,
                                .last = UINT64_MAX,
                                .is_exclusive = true};
    if (thread->class.call_number == SYS_flock) {
        request.kind = FILE_LOCK_FLOCK;
        request.is_exclusive = !(arguments[1] & LOCK_SH);
        return request;
    }
    if ((int)arguments[1] == F_OFD_SETLKW) {
        request.kind = FILE_LOCK_OFD;
        request.pid = -1;
    }
    struct flock range;
    if (!context_read_memory(context, thread, arguments[2], &range, sizeof range))
        return request;
    request.is_exclusive = range.l_type != F_RDLCK;
    if (range.l_whence == SEEK_SET) {
        request.first = (uint64_t)range.l_start + (uint64_t)MIN(range.l_len, 0);
        request.last = range.l_len ? (uint64_t)range.l_start + (uint64_t)MAX(range.l_len, 0) - 1 : UINT64_MAX;
    }
    return request;
}

void examine_file_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    wait->fd = (int)thread->call.arguments[0];
    wait->text = context_format(context, "the lock on %s", describe_descriptor(context, thread, wait->fd));
    const struct described_file *file = describe_file(context, thread, wait->fd);
    if (!file)
        return;
    wait->object = file->text;
    struct file_lock request = request_of(context, thread, file->inode);
    const struct file_lock *blocker = find_blocker(list_locks(context), &request, false);
    /* Linux 5.0 to 5.12 leave out a waiter that is queued behind another. A stopped thread is in no queue. */
    bool is_queued = thread->activity != ACTIVITY_STOPPED;
    if (!blocker && is_queued)
        blocker = find_blocker(list_locks(context), &request, true);
    if (blocker)
        find_holders(context, file, blocker, wait);
    else if (is_queued && request.kind == FILE_LOCK_FLOCK)
        find_unlisted_flock(context, file, &request, wait);
    if (wait->peer_count == 0)
        return;
    /* Another process is the likelier holder, where several share the descriptor. */
    bool skips_own = wait->peers[0] == thread->pid && wait->peer_count > 1;
    wait->owner_pid = wait->peers[skips_own ? 1 : 0];
    wait->text = context_format(context, "%s, held by process %s", wait->text,
                                describe_processes(context, wait->peers, wait->peer_count));
    /* These calls take no timeout. Programs set an alarm instead, which cannot be seen from outside. */
    wait->open_ended |= (dump_process_get(context, thread->pid)->caught_signals >> (SIGALRM - 1)) & 1;
}
