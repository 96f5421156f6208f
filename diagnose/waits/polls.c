/* The descriptors that poll, select and epoll watch. */
#include "diagnose/waits/examine.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/syscall_table.h"
#include "diagnose/waits/descriptors.h"

#include <poll.h>
#include <string.h>

enum { NAMED_DESCRIPTORS = 3, MOST_READ = 1024, SELECT_SETS = 3 };

struct watched {
    int first[NAMED_DESCRIPTORS];
    unsigned count, is_partial;
};

static void add(struct watched *watched, int fd)
{
    if (watched->count < NAMED_DESCRIPTORS)
        watched->first[watched->count] = fd;
    watched->count++;
}

static void read_poll_array(struct dump_context *context, const struct dump_thread *thread,
                            struct watched *watched)
{
    struct pollfd entries[MOST_READ];
    size_t count = MIN((unsigned)thread->call.arguments[1], MOST_READ);
    watched->is_partial = (unsigned)thread->call.arguments[1] > count;
    if (!context_read_memory(context, thread, thread->call.arguments[0], entries, count * sizeof *entries))
        return;
    for (size_t i = 0; i < count; i++)
        if (entries[i].fd >= 0)
            add(watched, entries[i].fd);
}

static void read_fd_sets(struct dump_context *context, const struct dump_thread *thread,
                         struct watched *watched)
{
    unsigned char sets[SELECT_SETS][MOST_READ / 8] = {0};
    unsigned count = MIN((unsigned)thread->call.arguments[0], MOST_READ);
    watched->is_partial = (unsigned)thread->call.arguments[0] > count;
    for (size_t i = 0; i < SELECT_SETS; i++)
        if (thread->call.arguments[1 + i])
            context_read_memory(context, thread, thread->call.arguments[1 + i], sets[i], howmany(count, 8));
    for (unsigned fd = 0; fd < count; fd++)
        if (isset(sets[0], fd) || isset(sets[1], fd) || isset(sets[2], fd))
            add(watched, (int)fd);
}

static int compare_ints(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

static struct watched read_epoll(struct dump_context *context, const struct dump_thread *thread, int epoll)
{
    struct cache_key key = {"epoll", (uint64_t)thread->pid, (uint64_t)epoll};
    const struct watched *known = cache_find(context, key);
    if (known)
        return *known;
    SCOPED(free_memory) char *info = proc_read("%d/fdinfo/%d", thread->tid, epoll);
    SCOPED(free_memory) int *fds = NULL;
    size_t count = 0;
    for (const char *field = info; (field = proc_field(field, "tfd"));)
        *APPEND(fds, count) = (int)strtol(field, NULL, 10);
    sort(fds, count, sizeof *fds, compare_ints);
    struct watched watched = {0};
    for (size_t i = 0; i < count; i++)
        add(&watched, fds[i]);
    cache_store(context, key, &watched, sizeof watched);
    return watched;
}

void examine_poll(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    enum call_subject subject = syscall_info(thread->class.call_number).subject;
    struct watched watched = {0};
    if (subject == SUBJECT_EPOLL)
        watched = read_epoll(context, thread, (int)thread->call.arguments[0]);
    else if (subject == SUBJECT_POLL_ARRAY)
        read_poll_array(context, thread, &watched);
    else
        read_fd_sets(context, thread, &watched);

    for (unsigned i = 0; i < MIN(watched.count, NAMED_DESCRIPTORS); i++)
        wait->text = context_format(context, "%s%s %s", wait->text, i ? "," : " on",
                                    describe_descriptor(context, thread, watched.first[i]));
    if (watched.count > NAMED_DESCRIPTORS)
        wait->text = context_format(context, "%s and %s%u more", wait->text,
                                    watched.is_partial ? "over " : "", watched.count - NAMED_DESCRIPTORS);
    if (watched.count == 1)
        wait->fd = watched.first[0];
}
