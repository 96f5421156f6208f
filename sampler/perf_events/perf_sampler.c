#include "sampler/perf_events/perf_sampler.h"

#include "arch/registers.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/perf_events/ring_size.h"

/* Memory and descriptors come free as other threads end, or their rings shrink. */
#define RETRY_AFTER_NS (500 * NS_PER_MS)

/* Where stops are allowed, and can be repaired. Half are kept for threads that a stop would harm. */
enum { MOST_RINGS = 128 };
enum { SAMPLES_TO_KNOW_DEPTH = 32, SMALL_RING = 512 << 10 };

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
    return sampler->is_detached ? PERF_NONE : sampler->coverage;
}

/* The main loop's side. */

static size_t fair_ring_bytes(const struct perf_context *context, size_t copy_bytes)
{
    return ring_bytes_fair(ring_bytes_wanted(context->config, copy_bytes),
                           excess(context->allowance_bytes, context->ring_bytes));
}

/* Other programs of the user draw on the same allowance, so less may be left than we think. */
static struct event_ring *open_ring(struct perf_sampler *sampler, size_t copy_bytes, bool sees_kernel)
{
    struct perf_context *context = sampler->context;
    size_t needed = ring_bytes_needed(copy_bytes);
    struct ring_request request = {context->config, sampler->thread->files.tid, copy_bytes,
                                   MAX(fair_ring_bytes(context, copy_bytes), needed), sees_kernel};
    struct event_ring *ring;
    while (!(ring = event_ring_open(&request)) && errno == ENOMEM && request.ring_bytes > needed)
        request.ring_bytes /= 2;
    context->ring_bytes += ring ? request.ring_bytes : 0;
    context->ring_count += ring != NULL;
    return ring;
}

static void close_ring(struct perf_context *context, struct event_ring *ring)
{
    if (!ring)
        return;
    context->ring_bytes -= ring->request.ring_bytes;
    context->ring_count--;
    event_ring_close(ring);
}

/* Until its depth is known, a thread gets the largest copy that memory allows. */
static struct event_ring *open_first_ring(struct perf_sampler *sampler, bool sees_kernel)
{
    bool has_room =
        fair_ring_bytes(sampler->context, LARGEST_PERF_COPY) >= ring_bytes_needed(LARGEST_PERF_COPY);
    struct event_ring *ring = has_room ? open_ring(sampler, LARGEST_PERF_COPY, sees_kernel) : NULL;
    return ring || (has_room && errno != ENOMEM) ? ring : open_ring(sampler, SMALLEST_PERF_COPY, sees_kernel);
}

/* NULL with errno on failure. */
static struct event_ring *open_as_allowed(struct perf_sampler *sampler)
{
    struct perf_context *context = sampler->context;
    size_t most_rings = sampler->purpose == PERF_FOR_SAFETY ? MOST_RINGS : MOST_RINGS / 2;
    bool can_stop_instead = STOPS_SHOW_CALLS && !context->config->no_stop;
    if ((can_stop_instead && context->ring_count >= most_rings) || descriptors_are_short()) {
        errno = EMFILE;
        return NULL;
    }
    context->allowance_bytes = context->allowance_bytes ?: ring_memory_allowance();
    struct event_ring *ring = open_first_ring(sampler, true);
    bool may_be_for_kernel = !ring && (errno == EACCES || errno == EPERM);
    return may_be_for_kernel && sampler->purpose > PERF_FOR_ALL_CODE ? open_first_ring(sampler, false) : ring;
}

static void note_failure(struct perf_context *context, int error)
{
    if (error != ESRCH)
        context->gaps |= error == ENOMEM                      ? GAP_LOCKED_MEMORY
                         : error == EMFILE || error == ENFILE ? GAP_DESCRIPTORS
                                                              : GAP_EVENT_REMOVED;
}

static void open_events(struct perf_sampler *sampler)
{
    struct perf_context *context = sampler->context;
    struct event_ring *ring = open_as_allowed(sampler);
    sampler->ring = ring;
    sampler->retry_ns = 0;
    if (!ring && context->config->no_stop) {
        note_failure(context, errno);
        sampler->retry_ns = monotonic_ns() + RETRY_AFTER_NS;
    }
    if (ring && !ring->request.sees_kernel && context->config->counter_count)
        context->gaps |= GAP_KERNEL_TIME;
    if (context->schedule->start_ns)
        perf_sampler_start(sampler);
    sampler->coverage = !ring ? PERF_NONE : ring->request.sees_kernel ? PERF_ALL_CODE : PERF_USER_CODE;
}

void perf_sampler_start(struct perf_sampler *sampler)
{
    if (sampler->ring)
        event_ring_set_enabled(sampler->ring, true);
}

/* A smaller copy shortens the pause if the kernel finds so much to copy, and lets more samples into the ring.
 */
static size_t better_copy_bytes(const struct perf_sampler *sampler, const struct ring_request *present)
{
    const struct snapshot_hints *hints = &sampler->thread->hints;
    if (hints->outgrew_perf_copy)
        return sampler->cannot_grow ? present->copy_bytes : LARGEST_PERF_COPY;
    size_t fitted = perf_copy_bytes_for(hints->extent.recent_size);
    bool is_wasteful = sampler->longest_copy > fitted ||
                       present->ring_bytes < ring_bytes_wanted(present->config, present->copy_bytes) ||
                       present->ring_bytes > SMALL_RING;
    bool knows_depth = sampler->sample_count >= SAMPLES_TO_KNOW_DEPTH && hints->was_whole;
    return knows_depth && is_wasteful ? MIN(fitted, present->copy_bytes) : present->copy_bytes;
}

static void renew_ring(struct perf_sampler *sampler)
{
    /* The worker clears `next` last, so the other two stand still after this. */
    if (sampler->next)
        return;
    close_ring(sampler->context, atomic_exchange(&sampler->retired, NULL));
    const struct ring_request *present = &((struct event_ring *)sampler->ring)->request;
    size_t copy_bytes = better_copy_bytes(sampler, present);
    bool is_detached = event_ring_is_detached(sampler->ring), grows = copy_bytes > present->copy_bytes;
    if (monotonic_ns() < sampler->retry_ns || (copy_bytes == present->copy_bytes && !is_detached))
        return;
    struct event_ring *next = open_ring(sampler, copy_bytes, present->sees_kernel);
    if (!next && (grows || is_detached) && (present->config->no_stop || errno == ENOMEM))
        note_failure(sampler->context, errno);
    sampler->retry_ns = next ? 0 : monotonic_ns() + RETRY_AFTER_NS;
    sampler->cannot_grow |= !next && grows;
    sampler->is_detached = !next && is_detached;
    sampler->sample_count = 0;
    sampler->next = next;
}

void perf_sampler_serve(struct perf_sampler *sampler)
{
    if (sampler->ring)
        renew_ring(sampler);
    else if (sampler->coverage == PERF_OPENING || (sampler->retry_ns && monotonic_ns() > sampler->retry_ns))
        open_events(sampler);
}

void perf_sampler_close(struct perf_sampler *sampler)
{
    close_ring(sampler->context, sampler->ring);
    close_ring(sampler->context, sampler->next);
    close_ring(sampler->context, sampler->retired);
}

/* The CPU worker's side. */

static struct raw_sample *new_sample(const struct perf_sampler *sampler, const struct event_sample *taken,
                                     uint64_t time_ns)
{
    const struct tick_schedule *schedule = sampler->context->schedule;
    struct raw_sample *sample = NEW(struct raw_sample);
    *sample = (struct raw_sample){
        .kind = SAMPLE_NO_STACK,
        .thread = sampler->thread,
        .is_from_perf = true,
        .keeps_weight = sampler->context->config->no_stop,
        .observation = {.thread = sampler->thread->id,
                        .activity = ACTIVITY_RUNNING,
                        .tick = MIN(schedule_tick_after(schedule, time_ns),
                                    schedule_period_at(schedule, schedule->end_ns - 1)),
                        .ticks = 1,
                        .source = taken->event == CLOCK_EVENT ? SOURCE_PERF_CLOCK : SOURCE_COUNTER,
                        .call.number = NO_SYSCALL},
    };
    if (taken->event != CLOCK_EVENT)
        sample->observation.counted = (struct counted_events){(uint32_t)(taken->event - FIRST_COUNTER),
                                                              taken->follows_loss, taken->count};
    return sample;
}

static struct raw_sample *convert_sample(struct perf_sampler *sampler, const struct event_sample *taken,
                                         bool cannot_stop)
{
    const struct ring_request *request = &((struct event_ring *)sampler->ring)->request;
    const struct snapshot *snapshot = &taken->snapshot;
    struct raw_sample *sample = new_sample(sampler, taken, snapshot->taken_ns);
    struct observation *observation = &sample->observation;
    size_t copied = snapshot_size(snapshot);
    bool is_in_call = taken->is_in_kernel && arch_entered_by_call(&snapshot->registers, (struct bytes){0});
    sample->may_be_in_call = taken->is_in_kernel && !STOPS_SHOW_CALLS;
    observation->call.number = is_in_call ? UNKNOWN_SYSCALL : NO_SYSCALL;
    observation->in_fault = taken->is_in_kernel && !is_in_call;
    observation->misses_kernel = cannot_stop && !request->sees_kernel;
    /* A thread that is exiting has no user stack left. */
    sample->kind = snapshot->copy_count ? SAMPLE_SNAPSHOT : SAMPLE_NO_STACK;
    observation->truncated = !snapshot->copy_count && taken->kernel_depth;
    sample->snapshot = *snapshot;
    sample->kernel =
        (struct kernel_stack){taken->kernel_pcs, taken->kernel_depth * sizeof *taken->kernel_pcs, false};
    sample->cannot_stop = cannot_stop;
    sample->perf_copy_can_grow =
        copied == request->copy_bytes && copied < LARGEST_PERF_COPY && !sampler->cannot_grow;
    /* What a perf event has not copied is gone, and only a stop or a larger copy could get it next time. */
    sample->is_complete = cannot_stop && !sample->perf_copy_can_grow;
    sampler->longest_copy = MAX(sampler->longest_copy, copied);
    sampler->sample_count++;
    return sample;
}

/* Each of these three adds to a list at `end`, and returns its new end. */

/* Samples without a stack for the start of a thread's life, or its later code would get that time. A sample
 * stands for half a period on either side, so the half period after the events' opening is missed too. */
static struct raw_sample **add_missed_start(struct perf_sampler *sampler, const struct event_sample *first,
                                            struct raw_sample **end)
{
    uint64_t period_ns = sampler->context->schedule->period_ns, time_ns = first->snapshot.taken_ns;
    /* Rounds up or down by chance, so that the sum over many threads is right. */
    uint64_t count = (sampler->missed_ns + period_ns / 2 + time_ns % period_ns) / period_ns;
    for (sampler->missed_ns = 0; count > 0; count--, end = &(*end)->next)
        *end = new_sample(sampler, first, time_ns);
    return end;
}

static struct raw_sample **take_samples(struct perf_sampler *sampler, bool cannot_stop,
                                        struct raw_sample **end)
{
    struct event_ring *ring = sampler->ring;
    /* A ring that fills as fast as it is read must not keep us from the other threads. */
    uint64_t until_ns = monotonic_ns(), time_ns = 0;
    for (struct event_sample taken; time_ns < until_ns && event_ring_next(ring, &taken);
         end = &(*end)->next) {
        time_ns = taken.snapshot.taken_ns;
        if (sampler->missed_ns && taken.event == CLOCK_EVENT)
            end = add_missed_start(sampler, &taken, end);
        *end = convert_sample(sampler, &taken, cannot_stop);
    }
    sampler->context->lost_samples += ring->lost_records;
    sampler->context->throttlings += ring->throttlings;
    ring->lost_records = ring->throttlings = 0;
    return end;
}

static struct raw_sample **take_remainders(struct perf_sampler *sampler, struct raw_sample **end)
{
    struct event_ring *ring = sampler->ring;
    /* Only a loss that the kernel has not reported is still to be counted. */
    ring->events[CLOCK_EVENT].has_lost = false;
    struct event_sample clock = event_ring_remainder(ring, CLOCK_EVENT);
    if (clock.follows_loss)
        sampler->context->lost_samples += clock.count / sampler->context->schedule->period_ns;
    for (size_t event = FIRST_COUNTER; event < ring->event_count; event++, end = &(*end)->next) {
        struct event_sample rest = event_ring_remainder(ring, event);
        *end = new_sample(sampler, &rest, monotonic_ns());
    }
    return end;
}

static struct raw_sample *take_all(struct perf_sampler *sampler, bool cannot_stop)
{
    struct raw_sample *first = NULL;
    take_remainders(sampler, take_samples(sampler, cannot_stop, &first));
    return first;
}

static struct raw_sample *replace_ring(struct perf_sampler *sampler, bool cannot_stop)
{
    event_ring_set_enabled(sampler->ring, false);
    event_ring_set_enabled(sampler->next, true);
    struct raw_sample *first = take_all(sampler, cannot_stop);
    sampler->retired = atomic_exchange(&sampler->ring, sampler->next);
    sampler->next = NULL;
    return first;
}

struct raw_sample *perf_sampler_take(struct perf_sampler *sampler, bool cannot_stop)
{
    struct raw_sample *first = NULL;
    if (sampler->next)
        return replace_ring(sampler, cannot_stop);
    if (sampler->coverage > PERF_OPENING)
        take_samples(sampler, cannot_stop, &first);
    return first;
}

void perf_sampler_discard(struct perf_sampler *sampler)
{
    if (sampler->coverage > PERF_OPENING)
        event_ring_discard(sampler->ring);
}

struct raw_sample *perf_sampler_take_rest(struct perf_sampler *sampler)
{
    if (sampler->coverage <= PERF_OPENING)
        return NULL;
    event_ring_set_enabled(sampler->ring, false);
    return take_all(sampler, true);
}
