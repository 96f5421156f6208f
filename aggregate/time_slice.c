#include "aggregate/time_slice.h"

#include "aggregate/coalesce.h"
#include "aggregate/idle_threads.h"
#include "aggregate/packed_sample.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

struct thread_baseline {
    uint64_t minor_faults, major_faults, voluntary_switches, involuntary_switches;
};

struct process_baseline {
    uint64_t user_ns, system_ns;
};

struct time_slice {
    /* At its start. Of the run, only the figures are valid. Rows that came later have no baseline. */
    struct run run;
    struct thread_baseline *threads;
    struct process_baseline *processes;
    uint32_t thread_count, process_count;

    char *packed;
    size_t size, capacity;
    struct coalescer coalescer; /* holds the waits that may go on */
};

struct time_slice *slice_create(const struct profile *profile)
{
    struct time_slice *slice = NEW(struct time_slice);
    *slice = (struct time_slice){
        .run = profile->run,
        .threads = allocate(profile->thread_count, sizeof *slice->threads),
        .processes = allocate(profile->process_count, sizeof *slice->processes),
        .thread_count = profile->thread_count,
        .process_count = profile->process_count,
    };
    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct profile_thread *thread = &profile->threads[id];
        slice->threads[id] =
            (struct thread_baseline){thread->minor_faults, thread->major_faults, thread->voluntary_switches,
                                     thread->involuntary_switches};
    }
    for (uint32_t id = 0; id < profile->process_count; id++)
        slice->processes[id] =
            (struct process_baseline){profile->processes[id].user_ns, profile->processes[id].system_ns};
    return slice;
}

void slice_destroy(struct time_slice *slice)
{
    if (!slice)
        return;
    coalescer_clear(&slice->coalescer);
    free(slice->packed);
    free(slice->threads);
    free(slice->processes);
    free(slice);
}

static void pack(void *context, const struct sample *sample)
{
    struct time_slice *slice = context;
    if (slice->size + sizeof *sample > slice->capacity) {
        slice->capacity = 2 * (slice->size + sizeof *sample);
        slice->packed = reallocate(slice->packed, slice->capacity, 1);
    }
    slice->size += sample_pack(slice->packed + slice->size, sample);
}

void slice_add(struct time_slice *slice, const struct sample *sample)
{
    coalescer_add(&slice->coalescer, sample, pack, slice);
}

/* Puts every sample so far into `packed`. */
static void flush(struct time_slice *slice)
{
    for (uint32_t thread = 0; thread < slice->coalescer.thread_count; thread++)
        if (slice->coalescer.held[thread].present)
            pack(slice, &slice->coalescer.held[thread].sample);
    coalescer_clear(&slice->coalescer);
}

void slice_close(struct time_slice *slice)
{
    flush(slice);
    slice->capacity = slice->size;
    slice->packed = reallocate(slice->packed, slice->capacity, 1);
}

uint64_t slice_start_ns(const struct time_slice *slice)
{
    return slice->run.duration_ns;
}

bool slice_is_empty(struct time_slice *slice)
{
    flush(slice);
    return slice->size == 0;
}

/* Moves `offset` past the sample. False at the end. */
static bool next_sample(const struct time_slice *slice, size_t *offset, struct sample *sample)
{
    if (*offset == slice->size)
        return false;
    *offset += sample_unpack(sample, slice->packed + *offset, slice->size - *offset);
    return true;
}

void slice_mark_threads(struct time_slice *slice, bool *has_sample)
{
    flush(slice);
    struct sample sample = {0};
    for (size_t offset = 0; next_sample(slice, &offset, &sample);)
        has_sample[sample.thread] = true;
}

/* Rows of `size` bytes, each at the place that `ids` gives for it among `new_count`. */
static void *move_rows(void *rows, uint32_t count, size_t size, const uint32_t *ids, uint32_t new_count)
{
    char *moved = allocate(new_count, size);
    for (uint32_t id = 0; id < count; id++)
        if (ids[id] != NO_ID)
            memcpy(moved + ids[id] * size, (char *)rows + id * size, size);
    free(rows);
    return moved;
}

void slice_move(struct time_slice *slice, struct profile_copy *copy)
{
    flush(slice);
    struct sample sample = {0};
    for (size_t start = 0, end = 0; next_sample(slice, &end, &sample); start = end) {
        copy_sample(copy, &sample);
        sample_pack(slice->packed + start, &sample);
    }
    slice->threads = move_rows(slice->threads, slice->thread_count, sizeof *slice->threads, copy->threads,
                               copy->to->thread_count);
    slice->processes = move_rows(slice->processes, slice->process_count, sizeof *slice->processes,
                                 copy->processes, copy->to->process_count);
    slice->thread_count = copy->to->thread_count;
    slice->process_count = copy->to->process_count;
}

static void subtract_run(struct run *run, const struct run *before)
{
    run->start_realtime_ns += before->duration_ns;
    run->duration_ns -= before->duration_ns;
    run->ticks -= before->ticks;
    run->missed_ticks = MIN(excess(run->missed_ticks, before->missed_ticks), run->ticks);
    run->stops -= before->stops;
    run->pause_ns -= before->pause_ns;
    run->repaired_calls -= before->repaired_calls;
    run->disturbed_calls -= before->disturbed_calls;
    run->lost_samples -= before->lost_samples;
    run->throttlings -= before->throttlings;
    run->slowed = run->slowed && run->missed_ticks > 0;
}

static void subtract_baselines(struct profile_copy *copy, const struct time_slice *first)
{
    subtract_run(&copy->to->run, &first->run);
    for (uint32_t id = 0; id < first->thread_count; id++) {
        if (copy->threads[id] == NO_ID)
            continue;
        struct profile_thread *thread = &copy->to->threads[copy->threads[id]];
        const struct thread_baseline *before = &first->threads[id];
        thread->minor_faults = excess(thread->minor_faults, before->minor_faults);
        thread->major_faults = excess(thread->major_faults, before->major_faults);
        thread->voluntary_switches = excess(thread->voluntary_switches, before->voluntary_switches);
        thread->involuntary_switches = excess(thread->involuntary_switches, before->involuntary_switches);
    }
    for (uint32_t id = 0; id < first->process_count; id++) {
        if (copy->processes[id] == NO_ID)
            continue;
        struct profile_process *process = &copy->to->processes[copy->processes[id]];
        process->user_ns = excess(process->user_ns, first->processes[id].user_ns);
        process->system_ns = excess(process->system_ns, first->processes[id].system_ns);
    }
}

static bool each_sample(void *slice, sample_visitor *visit, void *context, struct error *err)
{
    (void)err;
    struct sample sample = {0};
    for (size_t offset = 0; next_sample(slice, &offset, &sample) && visit(context, &sample);)
        continue;
    return true;
}

static void destroy_samples(void *slice)
{
    slice_destroy(slice);
}

/* What a thread did before the slices does not count. As in builder.c, two running ticks in a row do. */
static void mark_threads_that_ran(struct profile *profile)
{
    SCOPED(free_memory) uint64_t *running_until_ns = allocate(profile->thread_count, sizeof(uint64_t));
    for (uint32_t id = 0; id < profile->thread_count; id++)
        profile->threads[id].ran = profile->threads[id].tid == 0;
    struct sample sample = {0};
    for (size_t offset = 0; next_sample(profile->samples.source, &offset, &sample);) {
        if (sample.state != STATE_RUNNING || sample.span_ns == 0)
            continue;
        profile->threads[sample.thread].ran |=
            sample.span_ns > run_period_ns(&profile->run) ||
            (sample.time_ns > 0 && sample.time_ns == running_until_ns[sample.thread]);
        running_until_ns[sample.thread] = sample.time_ns + sample.span_ns;
    }
    mark_busy_threads(profile);
}

struct profile *slices_to_profile(struct time_slice *const *slices, size_t count, const struct profile *whole)
{
    SCOPED(profile_copy_end) struct profile_copy copy = profile_copy_begin(whole);
    struct profile *part = copy.to;
    struct time_slice *joined = slice_create(part);
    SCOPED(free_memory) bool *has_sample = allocate(whole->thread_count, sizeof *has_sample);
    for (size_t i = 0; i < count; i++)
        slice_mark_threads(slices[i], has_sample);
    copy_threads(&copy, has_sample);
    subtract_baselines(&copy, slices[0]);

    uint64_t first_tick_ns = slices[0]->run.ticks * run_period_ns(&whole->run);
    struct sample sample = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t offset = 0; next_sample(slices[i], &offset, &sample);) {
            copy_sample(&copy, &sample);
            sample.time_ns = MIN(excess(sample.time_ns, first_tick_ns), part->run.duration_ns);
            profile_count(part, &sample);
            slice_add(joined, &sample);
        }
    slice_close(joined);
    part->samples = (struct sample_reader){.each = each_sample, .destroy = destroy_samples, .source = joined};
    mark_threads_that_ran(part);
    return part;
}
