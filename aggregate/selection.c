#include "aggregate/selection.h"

#include "aggregate/counters.h"
#include "aggregate/selection/clock_span.h"
#include "aggregate/selection/paths.h"
#include "aggregate/selection/repetitions.h"
#include "aggregate/selection/timeline.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

/* The kernel's totals are read twice a second, so the ends of a span hold up to 0.25 s of system time that
 * belongs outside it. From this length on, that is within the tolerance. */
#define SHORTEST_SPAN_WITH_TOTALS_NS (5 * NS_PER_S)

struct selection_index {
    const struct selection *owner; /* a selection without idle threads borrows the index of the whole one */
    struct filter *filter;
    struct path_maker *paths;
    bool *kept_threads, *kept_processes;
    struct estimated_time *estimated; /* by thread */
    uint32_t thread_count;
    uint32_t *tally_paths; /* by tally id: its path, or NO_ID where the filters drop it */
    uint32_t tally_count;
};

static bool keeps_thread_and_state(const struct selection *selection, uint32_t thread, enum state state)
{
    const struct selection_index *index = selection->index;
    return thread < index->thread_count && index->kept_threads[thread] &&
           filter_keeps_state(index->filter, state);
}

static bool keeps_tally(const struct selection *selection, const struct tally *tally)
{
    const struct profile *profile = selection->profile;
    return keeps_thread_and_state(selection, tally->thread, tally->state) &&
           (selection->index->kept_processes[profile->threads[tally->thread].process] ||
            filter_keeps_title(selection->index->filter,
                               context_or_none(profile->stacks[tally->stack].context)->title));
}

bool selection_keeps_state(const struct selection *selection, enum state state)
{
    return filter_keeps_state(selection->index->filter, state);
}

static bool keeps_time(const struct selection *selection, uint32_t thread)
{
    const struct profile_thread *row = &selection->profile->threads[thread];
    return row->ran || (!selection->lacks_idle && (!selection->filters.no_idle || row->involvement));
}

static void set_count(const struct selection *selection, struct weight *weight, const struct counts *counts)
{
    weight->count = selection->counter == NO_ID ? 0 : counts->events[selection->counter];
    const uint64_t *gathered = selection->gathers_samples ? counts->samples : counts->events;
    weight->gathered = gathered[selection->gathered_counter] & INT64_MAX;
    for (size_t i = 0; i < selection->profile->run.counter_count; i++)
        weight->has_any_count |= counts->events[i] > 0;
}

struct weight *sums_by_thread(const struct selection *selection)
{
    const struct selection_index *index = selection->index;
    struct weight *weights = allocate(selection->profile->thread_count, sizeof *weights);
    for (uint32_t i = 0; i < selection->entry_count; i++)
        weight_add(&weights[selection->entries[i].thread], &selection->entries[i].weight);
    for (uint32_t id = 0; id < index->thread_count; id++)
        weights[id].uncertain_ns = system_time_error_ns(&index->estimated[id], weights[id].uncertain_ns);
    return weights;
}

struct weight *sums_by_process(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    SCOPED(free_memory) struct weight *by_thread = sums_by_thread(selection);
    SCOPED(free_memory) uint64_t *whole_ns = allocate(profile->process_count, sizeof *whole_ns);
    struct weight *weights = allocate(profile->process_count, sizeof *weights);
    for (uint32_t id = 0; id < profile->thread_count; id++)
        weight_add(&weights[profile->threads[id].process], &by_thread[id]);
    for (const struct tally *at = profile->tallies; at < profile->tallies + profile->tally_count; at++)
        whole_ns[profile->threads[at->thread].process] += at->weight.cpu_ns;
    for (uint32_t id = 0; id < profile->process_count; id++)
        split_as_process(&weights[id], &profile->processes[id], whole_ns[id]);
    return weights;
}

static void add_up_totals(struct selection *selection)
{
    SCOPED(free_memory) struct weight *by_process = sums_by_process(selection);
    SCOPED(free_memory) struct weight *weights = sums_by_thread(selection);
    selection->total = (struct weight){0};
    for (uint32_t id = 0; id < selection->profile->process_count; id++)
        weight_add(&selection->total, &by_process[id]);
    selection->estimated = (struct estimated_time){0};
    for (uint32_t id = 0; id < selection->index->thread_count; id++) {
        if (weights[id].cpu_ns > 0) {
            selection->estimated.cpu_ns += selection->index->estimated[id].cpu_ns;
            selection->estimated.has_samples |= selection->index->estimated[id].has_samples;
            selection->estimated.lesser_ns += selection->index->estimated[id].lesser_ns;
        }
    }
}

struct span_reader {
    const struct selection *selection;
    struct thread_timeline *timelines; /* NULL leaves each sample at its ticks */
    sample_visitor *visit;
    void *context;
};

static bool visit_in_span(void *context, const struct sample *whole)
{
    const struct span_reader *reader = context;
    struct repetition run = repetition_of_thread(reader->selection->profile, whole->thread);
    struct time_span span = repetition_span(&run, &reader->selection->filters);
    struct sample sample = *whole;
    /* A span leaves out its end, and the last counts come as the run ends. */
    if (sample.has_counts)
        sample.time_ns = MIN(sample.time_ns, excess(run.offset_ns + run.duration_ns, 1));
    else if (reader->timelines)
        timeline_place(reader->timelines, reader->selection->profile, &sample);
    return !sample_clip(&sample, span.from_ns, span.to_ns) || reader->visit(reader->context, &sample);
}

/* The profile's samples, cut down to the span of --time. */
static bool each_sample_in_span(const struct selection *selection, enum sample_placement placement,
                                sample_visitor *visit, void *context, struct error *err)
{
    const struct profile *profile = selection->profile;
    if (!profile->samples.each)
        return fail(err, "the order of samples was not kept");
    SCOPED(free_memory)
    struct thread_timeline *timelines = placement == PLACED_BY_WEIGHT ? timelines_create(profile) : NULL;
    return profile->samples.each(profile->samples.source, visit_in_span,
                                 &(struct span_reader){selection, timelines, visit, context}, err);
}

struct span_tallies {
    const struct profile *profile;
    struct weight *weights; /* by tally id */
    struct counts *counts;  /* as the profile's */
};

static bool count_in_span(void *context, const struct sample *sample)
{
    const struct span_tallies *span = context;
    uint32_t tally = profile_find_tally(span->profile, sample);
    if (tally == NO_ID)
        return true;
    weight_add(&span->weights[tally], &sample->weight);
    uint32_t counts = span->profile->tallies[tally].counts;
    if (sample->has_counts && counts)
        counts_add(&span->counts[counts - 1], &sample->counts);
    return true;
}

/* `in_span` has the tallies' weights in the span of --time, or is NULL. */
static void find_estimated_time(struct selection *selection, const struct weight *in_span)
{
    const struct profile *profile = selection->profile;
    bool has_totals =
        in_span && selection->duration_ns / repetition_count(profile) >= SHORTEST_SPAN_WITH_TOTALS_NS;
    SCOPED(free_memory) struct weight *totals = allocate(profile->thread_count, sizeof *totals);
    for (uint32_t id = 0; id < profile->tally_count; id++)
        weight_add(&totals[profile->tallies[id].thread],
                   has_totals ? &in_span[id] : &profile->tallies[id].weight);
    for (uint32_t id = 0; id < profile->thread_count; id++)
        selection->index->estimated[id] = estimated_time_of(profile, id, &totals[id]);
}

static bool add_entries(struct selection *selection, struct error *err)
{
    const struct profile *profile = selection->profile;
    SCOPED(free_memory) struct weight *in_span = NULL;
    selection->counts = duplicate(profile->counts, profile->counts_count * sizeof *profile->counts);
    if (selection->filters.from_ns || selection->filters.to_ns) {
        memset(selection->counts, 0, profile->counts_count * sizeof *profile->counts);
        in_span = allocate(profile->tally_count, sizeof *in_span);
        if (!each_sample_in_span(selection, PLACED_BY_WEIGHT, count_in_span,
                                 &(struct span_tallies){profile, in_span, selection->counts}, err))
            return false;
    }
    find_estimated_time(selection, in_span);
    for (uint32_t id = 0; id < profile->tally_count; id++) {
        const struct tally *tally = &profile->tallies[id];
        struct selection_entry entry = {tally->thread, NO_ID, tally->state, tally->counts,
                                        in_span ? in_span[id] : tally->weight};
        if (entry.counts)
            set_count(selection, &entry.weight, entry_counts(selection, &entry));
        if (!keeps_time(selection, entry.thread))
            entry.weight = weight_without_time(&entry.weight);
        if (!weight_is_zero(&entry.weight) && keeps_tally(selection, tally))
            entry.path = path_make(selection->index->paths, tally->thread, tally->stack);
        selection->index->tally_paths[id] = entry.path;
        entry.weight.uncertain_ns =
            selection->index->estimated[tally->thread].cpu_ns ? entry.weight.cpu_ns : 0;
        if (entry.path != NO_ID)
            *APPEND(selection->entries, selection->entry_count) = entry;
        if (entry.path != NO_ID && entry.counts)
            counts_add(&selection->count_totals, entry_counts(selection, &entry));
    }
    add_up_totals(selection);
    return true;
}

static struct selection_index *create_index(struct selection *selection, struct filter *filter)
{
    const struct profile *profile = selection->profile;
    struct selection_index *index = NEW(struct selection_index);
    *index = (struct selection_index){
        .owner = selection,
        .filter = filter,
        .paths = path_maker_create(selection, filter),
        .kept_threads = allocate(profile->thread_count, sizeof(bool)),
        .kept_processes = allocate(profile->process_count, sizeof(bool)),
        .estimated = allocate(profile->thread_count, sizeof(struct estimated_time)),
        .thread_count = profile->thread_count,
        .tally_paths = allocate(profile->tally_count, sizeof(uint32_t)),
        .tally_count = profile->tally_count,
    };
    for (uint32_t id = 0; id < profile->thread_count; id++)
        index->kept_threads[id] = filter_keeps_thread(filter, profile, id);
    for (uint32_t id = 0; id < profile->process_count; id++)
        index->kept_processes[id] = filter_keeps_process(filter, &profile->processes[id]);
    return index;
}

struct selection *selection_create(const struct profile *profile, const struct filters *filters,
                                   struct error *err)
{
    uint32_t counter = NO_ID;
    if (filters->counter && !counter_choose(&profile->run, filters->counter, "this run", &counter, err))
        return NULL;
    struct filters resolved = *filters;
    struct filter *filter =
        resolve_clock_span(&resolved, profile, err) ? filter_create(&resolved, err) : NULL;
    if (!filter)
        return NULL;
    SCOPED(destroy_selection) struct selection *selection = NEW(struct selection);
    selection->profile = profile;
    selection->filters = resolved;
    selection->counter = counter;
    for (uint32_t i = 0; i < repetition_count(profile); i++) {
        struct repetition run = repetition_at(profile, i);
        selection->duration_ns += repetition_kept_ns(&run, &resolved);
    }
    selection->index = create_index(selection, filter);
    return add_entries(selection, err) ? TAKE(selection) : NULL;
}

static bool has_idle_time(const struct selection *selection)
{
    for (uint32_t i = 0; i < selection->entry_count; i++)
        if (!selection->profile->threads[selection->entries[i].thread].ran &&
            weight_has_time(&selection->entries[i].weight))
            return true;
    return false;
}

struct selection *selection_without_idle(const struct selection *whole)
{
    struct selection *selection = duplicate(whole, sizeof *whole);
    selection->lacks_idle = true;
    selection->borrows_entries = !has_idle_time(whole);
    if (selection->borrows_entries)
        return selection;
    selection->entries = NULL;
    selection->entry_count = 0;
    for (uint32_t i = 0; i < whole->entry_count; i++) {
        struct selection_entry entry = whole->entries[i];
        if (!keeps_time(selection, entry.thread))
            entry.weight = weight_without_time(&entry.weight);
        if (!weight_is_zero(&entry.weight))
            *APPEND(selection->entries, selection->entry_count) = entry;
    }
    add_up_totals(selection);
    return selection;
}

static struct selection *copy_with_entries(const struct selection *whole)
{
    struct selection *selection = duplicate(whole, sizeof *whole);
    selection->entries = duplicate(whole->entries, whole->entry_count * sizeof *whole->entries);
    selection->borrows_entries = false;
    return selection;
}

struct selection *selection_with_counter(const struct selection *whole, uint32_t counter)
{
    struct selection *selection = copy_with_entries(whole);
    selection->counter = counter;
    selection->filters.counter = whole->profile->run.counters[counter].name;
    for (uint32_t i = 0; i < whole->entry_count; i++)
        set_count(selection, &selection->entries[i].weight, entry_counts(whole, &whole->entries[i]));
    add_up_totals(selection);
    return selection;
}

struct selection *selection_gathering(const struct selection *whole, uint32_t counter, bool samples)
{
    struct selection *selection = copy_with_entries(whole);
    selection->gathered_counter = counter;
    selection->gathers_samples = samples;
    for (uint32_t i = 0; i < whole->entry_count; i++)
        set_count(selection, &selection->entries[i].weight, entry_counts(whole, &whole->entries[i]));
    add_up_totals(selection);
    return selection;
}

void selection_destroy(struct selection *selection)
{
    if (!selection)
        return;
    struct selection_index *index = selection->index;
    if (index->owner == selection) {
        path_maker_destroy(index->paths);
        filter_destroy(index->filter);
        free(index->kept_threads);
        free(index->kept_processes);
        free(index->estimated);
        free(index->tally_paths);
        free(selection->counts);
        free(index);
    }
    if (!selection->borrows_entries)
        free(selection->entries);
    free(selection);
}

struct sample_relay {
    const struct selection *selection;
    entry_visitor *visit; /* one of these two is NULL */
    count_visitor *visit_count;
    void *context;
};

static bool relay_sample(void *context, const struct sample *sample)
{
    const struct sample_relay *relay = context;
    const struct selection *selection = relay->selection;
    if (sample->has_counts != (relay->visit_count != NULL) ||
        !keeps_thread_and_state(selection, sample->thread, sample->state) ||
        (!sample->has_counts && !keeps_time(selection, sample->thread)))
        return true;
    uint32_t tally = profile_find_tally(selection->profile, sample);
    if (tally >= selection->index->tally_count || selection->index->tally_paths[tally] == NO_ID)
        return true;
    struct selection_entry entry = {sample->thread, selection->index->tally_paths[tally], sample->state,
                                    .weight = sample->weight};
    if (relay->visit_count) {
        set_count(selection, &entry.weight, &sample->counts);
        return relay->visit_count(relay->context, &entry, sample->time_ns, &sample->counts);
    }
    return relay->visit(relay->context, &entry, sample->time_ns, sample->span_ns);
}

bool selection_each_sample(const struct selection *selection, enum sample_placement placement,
                           entry_visitor *visit, void *context, struct error *err)
{
    return each_sample_in_span(selection, placement, relay_sample,
                               &(struct sample_relay){selection, visit, NULL, context}, err);
}

bool selection_each_count(const struct selection *selection, count_visitor *visit, void *context,
                          struct error *err)
{
    return selection->profile->counts_count == 0 ||
           each_sample_in_span(selection, PLACED_BY_TICKS, relay_sample,
                               &(struct sample_relay){selection, NULL, visit, context}, err);
}
