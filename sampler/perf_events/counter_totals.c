#include "sampler/perf_events/counter_totals.h"

#include "base/descriptors.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/perf_events/perf_open.h"
#include "target/live/proc.h"

#include <sys/ioctl.h>

static int open_inherited(const struct event_spec *spec, pid_t tid, bool sees_kernel, bool with_children)
{
    struct perf_event_attr attributes = perf_attributes(spec, sees_kernel);
    attributes.inherit = true;
    attributes.enable_on_exec = tid == 0;
    if (with_children)
        return perf_open(&attributes, tid);
    struct perf_event_attr for_threads = attributes;
    perf_set_inherit_thread(&for_threads);
    int fd = perf_open(&for_threads, tid);
    /* Before Linux 5.13, children cannot be left out. */
    return fd < 0 && errno == EINVAL ? perf_open(&attributes, tid) : fd;
}

static void open_for_thread(struct counter_totals *totals, pid_t tid)
{
    const struct sampler_config *config = totals->config;
    for (size_t i = 0; i < config->counter_count && !totals->lacks_descriptors; i++) {
        int fd = open_inherited(&config->counters[i], tid, true, config->children);
        if (fd < 0 && errno != ESRCH)
            fd = open_inherited(&config->counters[i], tid, false, config->children);
        *APPEND(totals->fds, totals->fd_count) = fd;
        totals->lacks_descriptors = fd < 0 ? errno == EMFILE : !descriptor_is_affordable(fd);
    }
    while (totals->lacks_descriptors && totals->fd_count > 0)
        close_fd(&totals->fds[--totals->fd_count]);
}

void counter_totals_open_for_command(struct counter_totals *totals)
{
    /* Our own copies are never enabled, since we call no exec. */
    open_for_thread(totals, 0);
}

void counter_totals_open_for_process(struct counter_totals *totals, pid_t pid)
{
    size_t count = 0;
    SCOPED(free_memory) pid_t *tids = totals->config->counter_count ? proc_threads(pid, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        open_for_thread(totals, tids[i]);
}

void counter_totals_start(const struct counter_totals *totals)
{
    for (size_t i = 0; i < totals->fd_count && !totals->config->command; i++)
        ioctl(totals->fds[i], PERF_EVENT_IOC_ENABLE, 0);
}

void counter_totals_read(const struct counter_totals *totals, uint64_t counts[MAX_COUNTERS])
{
    struct event_reading reading;
    for (size_t i = 0; i < totals->fd_count; i++)
        if (perf_read(totals->fds[i], &reading))
            counts[i % totals->config->counter_count] +=
                perf_count_between(&(struct event_reading){0}, &reading);
}
