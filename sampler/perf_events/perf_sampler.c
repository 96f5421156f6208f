#include "sampler/perf_events/perf_sampler.h"

#include "arch/registers.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

/* Room for the sample that we read, and for the ones that the kernel may write meanwhile. */
enum { LARGEST_RECORD = 1 << 16, RING_BYTES = 4 * LARGEST_RECORD };

/* Each sample costs the thread about 10 us. */
#define SHORTEST_PERIOD_NS (191 * NS_PER_US)

/* Each ring is locked in memory. Half are kept for threads that a stop would harm. */
enum { MOST_EVENTS = 128 };
static int event_count;

struct perf_event {
    int fd;
    struct perf_event_mmap_page *control;
    size_t mapped_size;
    uint64_t period_ns;
    uint64_t head; /* of the last sample taken. The ring is written backwards, so this falls */
    bool enabled;
};

/* The stack follows, and after it the number of its bytes that could be read. */
struct sample_record {
    struct perf_event_header header;
    uint64_t time_ns, abi;
    uint64_t registers[ARCH_PERF_REGISTER_COUNT];
    uint64_t stack_size;
};

static int open_event(pid_t tid, uint64_t period_ns, bool sees_kernel)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = arch_perf_register_mask,
        .sample_stack_user = PERF_STACK_BYTES,
        .disabled = true,
        .exclude_kernel = !sees_kernel,
        .write_backward = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

void perf_sampler_request(struct perf_sampler *sampler, enum perf_purpose purpose)
{
    if (purpose <= sampler->purpose)
        return;
    sampler->purpose = purpose;
    if (sampler->coverage == PERF_NONE)
        sampler->coverage = PERF_OPENING;
}

enum perf_coverage perf_sampler_coverage(const struct perf_sampler *sampler)
{
    return sampler->coverage;
}

static enum perf_coverage open_and_map(struct perf_sampler *sampler, pid_t tid, uint64_t period_ns)
{
    SCOPED(close_fd) int fd = open_event(tid, period_ns, true);
    enum perf_coverage coverage = fd >= 0 ? PERF_ALL_CODE : PERF_USER_CODE;
    struct perf_event event = {.period_ns = period_ns, .mapped_size = (size_t)getpagesize() + RING_BYTES};
    if (fd < 0)
        fd = open_event(tid, period_ns, false);
    /* A ring that we cannot write to is overwritten, so the newest sample is never lost. */
    event.control = fd < 0 ? MAP_FAILED : mmap(NULL, event.mapped_size, PROT_READ, MAP_SHARED, fd, 0);
    if (event.control == MAP_FAILED)
        return PERF_NONE;
    event_count++;
    event.fd = take_fd(&fd);
    sampler->event = duplicate(&event, sizeof event);
    return coverage;
}

void perf_sampler_serve_request(struct perf_sampler *sampler, pid_t tid, uint64_t tick_period_ns)
{
    /* A sample is then close to its tick. The odd ratio keeps it out of step with the target's own timers. */
    uint64_t period_ns = MAX(tick_period_ns * 382 / 1000, SHORTEST_PERIOD_NS);
    int most_events = sampler->purpose == PERF_FOR_SAFETY ? MOST_EVENTS : MOST_EVENTS / 2;
    if (sampler->coverage == PERF_OPENING)
        sampler->coverage = event_count < most_events ? open_and_map(sampler, tid, period_ns) : PERF_NONE;
}

void perf_sampler_close(struct perf_sampler *sampler)
{
    struct perf_event *event = sampler->event;
    *sampler = (struct perf_sampler){0};
    if (!event)
        return;
    munmap(event->control, event->mapped_size);
    close(event->fd);
    free(event);
    event_count--;
}

static uint64_t read_head(const struct perf_event *event)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&event->control->data_head, __ATOMIC_ACQUIRE);
}

static void read_ring(const struct perf_event *event, uint64_t position, void *buffer, size_t size)
{
    const char *ring = (const char *)event->control + event->control->data_offset;
    size_t at = position % RING_BYTES, first = MIN(size, RING_BYTES - at);
    memcpy(mempcpy(buffer, ring + at, first), ring, size - first);
}

bool perf_sampler_take(struct perf_sampler *sampler, struct snapshot *snapshot, enum cpu_mode *mode)
{
    struct perf_event *event = sampler->event;
    struct sample_record record;
    uint64_t head = read_head(event), stack_at = head + sizeof record, size;
    if (!event->enabled)
        event->enabled = ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
    if (head == event->head)
        return false;
    event->head = head;
    read_ring(event, head, &record, sizeof record);
    if (record.header.type != PERF_RECORD_SAMPLE || record.abi != PERF_SAMPLE_REGS_ABI_64 ||
        !record.stack_size || record.time_ns + event->period_ns < monotonic_ns())
        return false;
    read_ring(event, stack_at + record.stack_size, &size, sizeof size);
    size = MIN(size, PERF_STACK_BYTES);
    SCOPED(free_memory) unsigned char *stack = reallocate(NULL, size, 1);
    read_ring(event, stack_at, stack, size);
    if (head - read_head(event) > RING_BYTES - 2 * LARGEST_RECORD)
        return false;
    struct registers registers = arch_perf_registers(record.registers);
    bool is_in_kernel = (record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    *mode = !is_in_kernel ? IN_USER_CODE : arch_entered_by_call(&registers) ? IN_CALL : IN_FAULT;
    *snapshot = (struct snapshot){.registers = registers,
                                  .lacks_red_zone = true,
                                  .taken_ns = record.time_ns,
                                  .taken_file_time_ns = clock_ns(CLOCK_REALTIME_COARSE) - event->period_ns};
    *APPEND(snapshot->copies, snapshot->copy_count) = (struct memory_copy){registers.sp, size, TAKE(stack)};
    return true;
}
