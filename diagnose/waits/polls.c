/* Waits in poll, select and epoll: the descriptors that they watch. */
#include "diagnose/waits/examine.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/syscall_table.h"
#include "diagnose/waits/descriptors.h"

#include <poll.h>

enum { NAMED_DESCRIPTORS = 3, MOST_READ = 1024, SELECT_SETS = 3 };

struct polled_fds {
    int first[NAMED_DESCRIPTORS];
    unsigned count, is_partial;
};

static void add(struct polled_fds *polled, int fd)
{
    if (polled->count < NAMED_DESCRIPTORS)
        polled->first[polled->count] = fd;
    polled->count++;
}

static void read_poll_array(struct dump_context *context, const struct dump_thread *thread,
                            struct polled_fds *polled)
{
    struct pollfd entries[MOST_READ];
    size_t count = MIN((unsigned)thread->call.arguments[1], MOST_READ);
    polled->is_partial = (unsigned)thread->call.arguments[1] > count;
    if (!context_read_memory(context, thread, thread->call.arguments[0], entries, count * sizeof *entries))
        return;
    for (size_t i = 0; i < count; i++)
        if (entries[i].fd >= 0)
            add(polled, entries[i].fd);
}

static void read_fd_sets(struct dump_context *context, const struct dump_thread *thread,
                         struct polled_fds *polled)
{
    unsigned char sets[SELECT_SETS][MOST_READ / 8] = {0};
    unsigned count = MIN((unsigned)thread->call.arguments[0], MOST_READ);
    polled->is_partial = (unsigned)thread->call.arguments[0] > count;
    for (size_t i = 0; i < SELECT_SETS; i++)
        if (thread->call.arguments[1 + i])
            context_read_memory(context, thread, thread->call.arguments[1 + i], sets[i], howmany(count, 8));
    for (unsigned fd = 0; fd < count; fd++)
        if (isset(sets[0], fd) || isset(sets[1], fd) || isset(sets[2], fd))
            add(polled, (int)fd);
}

static int compare_ints(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

static struct polled_fds read_epoll(struct dump_context *context, const struct dump_thread *thread, int epoll)
{
    struct cache_key key = {"epoll", (uint64_t)thread->pid, (uint64_t)epoll};
    const struct polled_fds *known = cache_find(context, key);
    if (known)
        return *known;
    SCOPED(descriptor_info_clear) struct descriptor_info info;
    context->target->descriptor_info(context->target, thread->tid, epoll, &info);
    sort(info.epoll_fds, info.epoll_count, sizeof *info.epoll_fds, compare_ints);
    struct polled_fds polled = {0};
    for (size_t i = 0; i < info.epoll_count; i++)
        add(&polled, info.epoll_fds[i]);
    cache_store(context, key, &polled, sizeof polled);
    return polled;
}

void examine_poll(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    enum call_subject subject = syscall_info(thread->class.call_number).subject;
    struct polled_fds polled = {0};
    if (subject == SUBJECT_EPOLL)
        polled = read_epoll(context, thread, (int)thread->call.arguments[0]);
    else if (subject == SUBJECT_POLL_ARRAY)
        read_poll_array(context, thread, &polled);
    else
        read_fd_sets(context, thread, &polled);

    for (unsigned i = 0; i < MIN(polled.count, NAMED_DESCRIPTORS); i++)
        wait->text = context_format(context, "%s%s %s", wait->text, i ? "," : " on",
                                    describe_descriptor(context, thread, polled.first[i]));
    if (polled.count > NAMED_DESCRIPTORS)
        wait->text = context_format(context, "%s and %s%u more", wait->text, polled.is_partial ? "over " : "",
                                    polled.count - NAMED_DESCRIPTORS);
    if (polled.count == 1)
        wait->fd = polled.first[0];
}
