#include "sampler/perf_events/event_ring.h"

#include "arch/registers.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* The clock's period is the tick's, times this. It keeps samples out of step with a target's own timers. */
#define PERIOD_RATIO 0.98381966

/* Events such as page faults come in short bursts, which need more samples than time does. */
enum { COUNTER_RATE_FACTOR = 10, HIGH_COUNTER_RATE_HZ = 1000 };
/* A change of a counter's rate cuts its present period short, which most samples must be spared. */
enum { SAMPLES_PER_RATE = 64 };
/* Its multiples, less their whole parts, are spread evenly. */
#define GOLDEN_RATIO 1.61803399
/* What a sample holds beside its stack, with some kernel frames. A record's size must fit into 16 bits. */
enum { SAMPLE_HEAD_BYTES = 512, LARGEST_RECORD = 65528 };

static unsigned counter_rate_hz(const struct sampler_config *config)
{
    return MAX(config->rate_hz, MIN(COUNTER_RATE_FACTOR * config->rate_hz, HIGH_COUNTER_RATE_HZ));
}

unsigned event_ring_rate_hz(const struct sampler_config *config)
{
    return config->rate_hz + (unsigned)config->counter_count * counter_rate_hz(config);
}

static size_t record_bytes(size_t copy_bytes)
{
    return MIN(copy_bytes + SAMPLE_HEAD_BYTES, LARGEST_RECORD);
}

size_t event_ring_bytes(size_t copy_bytes, size_t sample_count)
{
    size_t bytes = (size_t)getpagesize();
    while (bytes < sample_count * record_bytes(copy_bytes))
        bytes *= 2;
    return bytes;
}

static const struct event_spec *spec_of(const struct ring_request *request, size_t event)
{
    return event == CLOCK_EVENT ? &cpu_clock_event : &request->config->counters[event - FIRST_COUNTER];
}

/* A clock has a period. Every other event has a rate, from which the kernel finds its period. */
static bool is_clock(const struct event_spec *spec)
{
    return spec->type == PERF_TYPE_SOFTWARE &&
           (spec->config == PERF_COUNT_SW_CPU_CLOCK || spec->config == PERF_COUNT_SW_TASK_CLOCK);
}

static int open_event(const struct ring_request *request, size_t event)
{
    const struct sampler_config *config = request->config;
    struct perf_event_attr attributes = perf_attributes(spec_of(request, event), request->sees_kernel);
    unsigned rate_hz = event == CLOCK_EVENT ? config->rate_hz : counter_rate_hz(config);
    attributes.freq = !is_clock(spec_of(request, event));
    attributes.sample_period = attributes.freq ? rate_hz : (uint64_t)(PERIOD_RATIO * NS_PER_S / rate_hz);
    attributes.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER |
                             PERF_SAMPLE_STACK_USER | (config->kernel_frames ? PERF_SAMPLE_CALLCHAIN : 0);
    attributes.exclude_callchain_user = true;
    attributes.sample_regs_user = arch_perf_register_mask;
    attributes.sample_stack_user = (uint32_t)request->copy_bytes;
    attributes.use_clockid = true;
    attributes.clockid = CLOCK_MONOTONIC;
    /* Nobody polls, and each wakeup costs the thread an interrupt. */
    attributes.watermark = true;
    attributes.wakeup_watermark = (uint32_t)request->ring_bytes;
    return perf_open(&attributes, request->tid);
}

static size_t mapped_bytes(const struct event_ring *ring)
{
    return (size_t)getpagesize() + ring->request.ring_bytes;
}

static bool map_ring(struct event_ring *ring)
{
    void *mapped = mmap(NULL, mapped_bytes(ring), PROT_READ | PROT_WRITE, MAP_SHARED, ring->events->fd, 0);
    ring->control = mapped == MAP_FAILED ? NULL : mapped;
    errno = errno == EPERM ? ENOMEM : errno;
    return ring->control;
}

static bool add_event(struct event_ring *ring)
{
    size_t index = ring->event_count;
    struct ring_event *event = &ring->events[index];
    event->fd = open_event(&ring->request, index);
    if (event->fd < 0)
        return false;
    ring->event_count++;
    return ioctl(event->fd, PERF_EVENT_IOC_ID, &event->id) == 0 &&
           (index == CLOCK_EVENT ? map_ring(ring)
                                 : ioctl(event->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->events->fd) == 0);
}

struct event_ring *event_ring_open(const struct ring_request *request)
{
    struct event_ring *ring = NEW(struct event_ring);
    ring->request = *request;
    while (ring->event_count < FIRST_COUNTER + request->config->counter_count) {
        if (!add_event(ring)) {
            int error = errno;
            event_ring_close(ring);
            errno = error;
            return NULL;
        }
    }
    return ring;
}

void event_ring_close(struct event_ring *ring)
{
    if (ring->control)
        munmap(ring->control, mapped_bytes(ring));
    for (size_t i = 0; i < ring->event_count; i++)
        close(ring->events[i].fd);
    free(ring);
}

bool event_ring_is_detached(const struct event_ring *ring)
{
    struct pollfd clock = {.fd = ring->events->fd};
    return poll(&clock, 1, 0) > 0 && clock.revents & POLLHUP;
}

void event_ring_set_enabled(struct event_ring *ring, bool is_enabled)
{
    for (size_t i = 0; i < ring->event_count; i++)
        ioctl(ring->events[i].fd, is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* A position in a ring. */
struct ring_reader {
    const struct event_ring *ring;
    uint64_t position;
};

static void read_bytes(struct ring_reader *reader, void *buffer, size_t size)
{
    const char *data = (const char *)reader->ring->control + reader->ring->control->data_offset;
    size_t ring_bytes = reader->ring->request.ring_bytes;
    size_t at = reader->position % ring_bytes, first = MIN(size, ring_bytes - at);
    memcpy(mempcpy(buffer, data + at, first), data, size - first);
    reader->position += size;
}

static uint64_t read_word(struct ring_reader *reader)
{
    uint64_t word;
    read_bytes(reader, &word, sizeof word);
    return word;
}

static void read_kernel_pcs(struct ring_reader *reader, struct event_sample *sample)
{
    for (uint64_t left = read_word(reader); left > 0; left--) {
        uint64_t pc = read_word(reader);
        if (pc < (uint64_t)PERF_CONTEXT_MAX)
            *APPEND(sample->kernel_pcs, sample->kernel_depth) = pc;
    }
}

static void read_user_state(struct ring_reader *reader, struct snapshot *snapshot)
{
    uint64_t registers[ARCH_PERF_REGISTER_COUNT];
    if (read_word(reader) != PERF_SAMPLE_REGS_ABI_64)
        return;
    read_bytes(reader, registers, sizeof registers);
    snapshot->registers = arch_perf_registers(registers);
    /* After the room for the stack comes the number of its bytes that could be read. */
    uint64_t room = read_word(reader);
    struct ring_reader after = {reader->ring, reader->position + room};
    size_t size = room ? read_word(&after) : 0;
    struct memory_copy copy = {snapshot->registers.sp, size, reallocate(NULL, size, 1)};
    read_bytes(reader, copy.bytes, size);
    *APPEND(snapshot->copies, snapshot->copy_count) = copy;
}

static struct event_sample advance(struct event_ring *ring, size_t index, const struct event_reading *reading)
{
    struct ring_event *event = &ring->events[index];
    struct event_sample sample = {index, perf_count_between(&event->last, reading),
                                  .follows_loss = event->has_lost};
    event->last = *reading;
    event->has_lost = false;
    return sample;
}

/* The kernel steers a counter's period towards its rate. At a steady rate it falls into step with a program
 * whose loop takes about one period, and then meets the same part of that loop each time. */
static void vary_rate(const struct event_ring *ring, struct ring_event *event)
{
    if (++event->sample_count % SAMPLES_PER_RATE)
        return;
    uint64_t full_hz = counter_rate_hz(ring->request.config), step = event->sample_count / SAMPLES_PER_RATE;
    uint64_t cut_hz = (uint64_t)(fmod((double)step * GOLDEN_RATIO, 1) * (double)full_hz / 2);
    ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){full_hz - cut_hz});
}

static struct event_sample read_sample(struct event_ring *ring, struct ring_reader *reader, unsigned misc)
{
    uint64_t time_ns = read_word(reader);
    struct event_reading reading;
    read_bytes(reader, &reading, sizeof reading);
    size_t index = ring->event_count - 1;
    while (index > CLOCK_EVENT && ring->events[index].id != reading.id)
        index--;
    struct event_sample sample = advance(ring, index, &reading);
    if (!is_clock(spec_of(&ring->request, index)))
        vary_rate(ring, &ring->events[index]);
    sample.is_in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
    sample.snapshot = (struct snapshot){.lacks_red_zone = true,
                                        .taken_ns = time_ns,
                                        .taken_file_time_ns = clock_ns(CLOCK_REALTIME_COARSE) -
                                                              excess(monotonic_ns(), time_ns)};
    if (ring->request.config->kernel_frames)
        read_kernel_pcs(reader, &sample);
    read_user_state(reader, &sample.snapshot);
    return sample;
}

static void note_loss(struct event_ring *ring, struct ring_reader *reader)
{
    reader->position += sizeof ring->events->id;
    ring->lost_records += read_word(reader);
    for (size_t i = 0; i < ring->event_count; i++)
        ring->events[i].has_lost = true;
}

static uint64_t head_of(const struct event_ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static void free_up_to(struct event_ring *ring, uint64_t position)
{
    __atomic_store_n(&ring->control->data_tail, position, __ATOMIC_RELEASE);
}

bool event_ring_next(struct event_ring *ring, struct event_sample *sample)
{
    struct perf_event_header header = {0};
    uint64_t head = head_of(ring);
    if (head - ring->control->data_tail + record_bytes(ring->request.copy_bytes) >= ring->request.ring_bytes)
        ring->full_head = head;
    while (header.type != PERF_RECORD_SAMPLE && ring->control->data_tail != head_of(ring)) {
        struct ring_reader reader = {ring, ring->control->data_tail};
        read_bytes(&reader, &header, sizeof header);
        if (header.type == PERF_RECORD_SAMPLE)
            *sample = read_sample(ring, &reader, header.misc);
        else if (header.type == PERF_RECORD_LOST)
            note_loss(ring, &reader);
        ring->throttlings += header.type == PERF_RECORD_THROTTLE;
        free_up_to(ring, ring->control->data_tail + header.size);
    }
    return header.type == PERF_RECORD_SAMPLE;
}

void event_ring_discard(struct event_ring *ring)
{
    free_up_to(ring, head_of(ring));
}

struct event_sample event_ring_remainder(struct event_ring *ring, size_t event)
{
    struct event_reading reading = ring->events[event].last;
    perf_read(ring->events[event].fd, &reading);
    /* The kernel tells of a loss only with the next sample, and there has been none. */
    ring->events[event].has_lost |= ring->full_head && ring->full_head == head_of(ring);
    return advance(ring, event, &reading);
}
