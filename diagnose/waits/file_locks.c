/* Waits for a file's lock. /proc/locks lists each lock, and below it, marked "->", who waits for it. */
#include "diagnose/waits/waits.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/waits/descriptors.h"
#include "diagnose/waits/open_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

struct file_lock {
    char text[160]; /* without its number, as a holder's fdinfo repeats it */
    char class[16];
    pid_t pid; /* -1 for an open file description's lock */
    uint64_t inode;
    bool is_waiting;
};

static bool parse_lock(const char *line, struct file_lock *lock)
{
    line += strspn(line, "0123456789: ");
    lock->is_waiting = *line == '-';
    line += strspn(line, "-> ");
    return sscanf(line, "%159[^\n]", lock->text) == 1 &&
           sscanf(lock->text, "%15s %*s %*s %d %*x:%*x:%" SCNu64, lock->class, &lock->pid, &lock->inode) == 3;
}

static const char *read_locks(struct inquiry *inquiry)
{
    struct question question = {.topic = "file locks"};
    const char *known = inquiry_recall(inquiry, question);
    if (known)
        return known;
    SCOPED(free_memory) char *text = proc_read("locks");
    return inquiry_remember(inquiry, question, text, text ? strlen(text) : 0);
}

/* The kernel names the waiting process, not the thread. False where its threads wait behind different locks.
 */
static bool find_blocker(const char *locks, const struct file_lock *wanted, struct file_lock *blocker)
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
        } else if (lock.pid == wanted->pid && lock.inode == wanted->inode &&
                   !strcmp(lock.class, wanted->class)) {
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
static void find_holders(struct inquiry *inquiry, const struct descriptor *file,
                         const struct file_lock *blocker, struct wait *wait)
{
    bool belongs_to_process = strcmp(blocker->class, "POSIX") == 0, complete = belongs_to_process;
    if (!belongs_to_process)
        wait_set_peers(wait, processes_with_open(inquiry, file->link, shows_lock, blocker->text, &complete));
    if (wait->peer_count == 0 && blocker->pid > 0 && *inquiry_process(inquiry, blocker->pid)->name) {
        wait_set_peers(wait, inquiry_keep(inquiry, (pid_t[]){blocker->pid, 0}, 2 * sizeof(pid_t)));
        complete = belongs_to_process;
    }
    wait->open_ended = !complete;
}

static struct file_lock request_of(const struct examined_thread *thread, uint64_t inode)
{
    if (thread->class.call_number == SYS_flock)
        return (struct file_lock){.class = "FLOCK", .pid = thread->pid, .inode = inode};
    if ((int)thread->call.arguments[1] == F_OFD_SETLKW)
        return (struct file_lock){.class = "OFDLCK", .pid = -1, .inode = inode};
    return (struct file_lock){.class = "POSIX", .pid = thread->pid, .inode = inode};
}

void examine_file_lock(struct inquiry *inquiry, const struct examined_thread *thread, struct wait *wait)
{
    wait->fd = (int)thread->call.arguments[0];
    wait->words = inquiry_text(inquiry, "the lock on %s", descriptor_words(inquiry, thread, wait->fd));
    const struct descriptor *file = descriptor_examine(inquiry, thread, wait->fd);
    if (!file)
        return;
    wait->object = file->words;
    struct file_lock request = request_of(thread, file->inode), blocker;
    if (find_blocker(read_locks(inquiry), &request, &blocker))
        find_holders(inquiry, file, &blocker, wait);
    if (wait->peer_count == 0)
        return;
    wait->owner_pid = wait->peers[wait->peers[0] == thread->pid && wait->peer_count > 1];
    wait->words = inquiry_text(inquiry, "%s, held by process %s", wait->words,
                               inquiry_name_processes(inquiry, wait->peers, wait->peer_count));
    /* These calls take no timeout. Programs set an alarm instead, which cannot be seen from outside. */
    wait->open_ended |= (inquiry_process(inquiry, thread->pid)->caught_signals >> (SIGALRM - 1)) & 1;
}
