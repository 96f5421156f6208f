/* Waits for a file's lock. /proc/locks lists each lock, and below it, marked "->", who waits for it. */
#include "diagnose/waits/examine.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/waits/descriptors.h"
#include "diagnose/waits/open_file_search.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

struct file_lock {
    char text[160]; /* without its number, as a holder's fdinfo repeats it */
    char class[16];
    pid_t pid; /* -1 for an open file description's lock */
    uint64_t inode, first, last;
    bool is_waiting;
};

static bool parse_lock(const char *line, struct file_lock *lock)
{
    line += strspn(line, "0123456789: ");
    lock->is_waiting = *line == '-';
    line += strspn(line, "-> ");
    lock->last = UINT64_MAX; /* which the kernel writes as "EOF" */
    return sscanf(line, "%159[^\n]", lock->text) == 1 &&
           sscanf(lock->text, "%15s %*s %*s %d %*x:%*x:%" SCNu64 " %" SCNu64 " %" SCNu64, lock->class,
                  &lock->pid, &lock->inode, &lock->first, &lock->last) >= 4;
}

static const char *read_locks(struct dump_context *context)
{
    struct cache_key key = {.topic = "file locks"};
    const char *known = cache_find(context, key);
    if (known)
        return known;
    SCOPED(free_memory) char *text = proc_read("locks");
    return cache_store(context, key, text, text ? strlen(text) : 0);
}

static bool overlaps(const struct file_lock *held, const struct file_lock *wanted)
{
    bool both_or_neither_flock = !strcmp(held->class, "FLOCK") == !strcmp(wanted->class, "FLOCK");
    return held->inode == wanted->inode && both_or_neither_flock && held->first <= wanted->last &&
           wanted->first <= held->last;
}

/* The lock on the wanted bytes that has a waiter: one of the wanted lock's process and class, or with
 * `any_waiter` any. The kernel names no thread, so this is false where several locks fit. */
static bool find_blocker(const char *locks, const struct file_lock *wanted, bool any_waiter,
                         struct file_lock *blocker)
{
    struct file_lock held = {0}, lock;
    *blocker = held;
    for (const char *line = locks; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        char copy[sizeof lock.text + 64] = "";
        memcpy(copy, line, MIN(strcspn(line, "\n"), sizeof copy - 1));
        if (!parse_lock(copy, &lock))
            continue;
        if (!lock.is_waiting) {
            held = lock;
        } else if (overlaps(&held, wanted) &&
                   (any_waiter || (lock.pid == wanted->pid && !strcmp(lock.class, wanted->class)))) {
            if (blocker->inode && strcmp(blocker->text, held.text) != 0)
                return false;
            *blocker = held;
        }
    }
    return blocker->inode != 0;
}

static bool shows_lock(const char *info, const void *text)
{
    return strstr(info, text);
}

/* Only a POSIX lock belongs to a process. The others belong to an open file, which children inherit: the
 * process that took the lock may be long gone. */
static void find_holders(struct dump_context *context, const struct descriptor *file,
                         const struct file_lock *blocker, struct wait *wait)
{
    bool belongs_to_process = strcmp(blocker->class, "POSIX") == 0, complete = belongs_to_process;
    if (!belongs_to_process)
        wait_set_peers(wait, processes_with_open(context, file->link, shows_lock, blocker->text, &complete));
    if (wait->peer_count == 0 && blocker->pid > 0 && *dump_process_get(context, blocker->pid)->name) {
        wait_set_peers(wait, context_keep(context, (pid_t[]){blocker->pid, 0}, 2 * sizeof(pid_t)));
        complete = belongs_to_process;
    }
    wait->open_ended = !complete;
}

static bool shows_flock(const char *info, const void *inode)
{
    static const char field[] = "\nlock:\t";
    struct file_lock lock;
    for (const char *line = info; (line = strstr(line, field));)
        if (parse_lock(line += strlen(field), &lock) && !strcmp(lock.class, "FLOCK") &&
            lock.inode == *(const uint64_t *)inode)
            return true;
    return false;
}

/* In a PID namespace, /proc/locks leaves out a lock whose taker has exited. Those who inherited it show it.
 */
static void find_unlisted_flock(struct dump_context *context, const struct descriptor *file,
                                struct wait *wait)
{
    bool complete;
    wait_set_peers(wait, processes_with_open(context, file->link, shows_flock, &file->inode, &complete));
    wait->open_ended = !complete;
}

/* A range that counts from the file's position or end, which may have moved, is taken for the whole file. */
static struct file_lock request_of(struct dump_context *context, const struct dump_thread *thread,
                                   uint64_t inode)
{
    if (thread->class.call_number == SYS_flock)
        return (struct file_lock){.class = "FLOCK", .pid = thread->pid, .inode = inode, .last = UINT64_MAX};
    struct file_lock request = {.class = "POSIX", .pid = thread->pid};
    if ((int)thread->call.arguments[1] == F_OFD_SETLKW)
        request = (struct file_lock){.class = "OFDLCK", .pid = -1};
    struct flock range;
    if (!context_read_memory(context, thread, thread->call.arguments[2], &range, sizeof range) ||
        range.l_whence != SEEK_SET)
        range = (struct flock){0};
    request.inode = inode;
    request.first = (uint64_t)range.l_start + (uint64_t)MIN(range.l_len, 0);
    request.last = range.l_len ? (uint64_t)range.l_start + (uint64_t)MAX(range.l_len, 0) - 1 : UINT64_MAX;
    return request;
}

void examine_file_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    wait->fd = (int)thread->call.arguments[0];
    wait->text = context_format(context, "the lock on %s", describe_descriptor(context, thread, wait->fd));
    const struct descriptor *file = descriptor_examine(context, thread, wait->fd);
    if (!file)
        return;
    wait->object = file->text;
    struct file_lock request = request_of(context, thread, file->inode), blocker;
    /* Linux 5.0 to 5.12 leave out a waiter that is queued behind another. A stopped thread is in no queue. */
    const char *locks = read_locks(context);
    bool is_queued = thread->activity != ACTIVITY_STOPPED;
    if (find_blocker(locks, &request, false, &blocker) ||
        (is_queued && find_blocker(locks, &request, true, &blocker)))
        find_holders(context, file, &blocker, wait);
    else if (is_queued && thread->class.call_number == SYS_flock)
        find_unlisted_flock(context, file, wait);
    if (wait->peer_count == 0)
        return;
    wait->owner_pid = wait->peers[wait->peers[0] == thread->pid && wait->peer_count > 1];
    wait->text = context_format(context, "%s, held by process %s", wait->text,
                                describe_processes(context, wait->peers, wait->peer_count));
    /* These calls take no timeout. Programs set an alarm instead, which cannot be seen from outside. */
    wait->open_ended |= (dump_process_get(context, thread->pid)->caught_signals >> (SIGALRM - 1)) & 1;
}
