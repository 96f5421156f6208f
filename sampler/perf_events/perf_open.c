#include "sampler/perf_events/perf_open.h"

#include "base/clock.h"

#include <sys/syscall.h>
#include <unistd.h>

struct perf_event_attr perf_attributes(const struct event_spec *spec, bool sees_kernel)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = spec->type,
        .config = spec->config,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID,
        .disabled = true,
        .exclude_user = spec->excludes_user,
        .exclude_kernel = spec->excludes_kernel || !sees_kernel,
    };
}

void perf_set_inherit_thread(struct perf_event_attr *attributes)
{
    /* Older headers lack this bit of the flags, which follow `read_format`. */
    enum { INHERIT_THREAD_BIT = 35 };
    unsigned char *flags = (unsigned char *)attributes + offsetof(struct perf_event_attr, read_format) +
                           sizeof attributes->read_format;
    flags[INHERIT_THREAD_BIT / 8] |= 1 << INHERIT_THREAD_BIT % 8;
}

int perf_open(const struct perf_event_attr *attributes, pid_t tid)
{
    /* The kernel writes to it on some errors. */
    struct perf_event_attr copy = *attributes;
    return (int)syscall(SYS_perf_event_open, &copy, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

bool perf_read(int fd, struct event_reading *reading)
{
    return read(fd, reading, sizeof *reading) == sizeof *reading;
}

uint64_t perf_count_between(const struct event_reading *earlier, const struct event_reading *later)
{
    uint64_t count = excess(later->value, earlier->value);
    uint64_t enabled_ns = excess(later->enabled_ns, earlier->enabled_ns);
    uint64_t running_ns = excess(later->running_ns, earlier->running_ns);
    return running_ns && running_ns < enabled_ns ? fraction(count, enabled_ns, running_ns) : count;
}
