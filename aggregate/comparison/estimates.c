#include "aggregate/comparison/estimates.h"

#include "aggregate/selection/repetitions.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <math.h>

/* How often the kernel's totals are read. Between two readings, the end of a span is placed by samples. */
#define READING_GAP_NS (500 * NS_PER_MS)

/* Time that the kernel counted as one amount, and the samples that it was shared among. */
struct counted_time {
    double ns, samples;
};

struct thread_strata {
    struct counted_time parts[WALL_PART_COUNT];
    uint32_t first_entry; /* plus one */
};

/* A row's time in the thread that is being added. */
struct thread_share {
    double exclusive_ns[WALL_PART_COUNT], inclusive_ns[WALL_PART_COUNT];
    uint32_t last_entry; /* plus one; 0 while the thread has no time in the row */
};

/* A row's time in the runs that have been added. */
struct earlier_runs {
    double total_ns[WALL_PART_COUNT];
    double mean[WALL_PART_COUNT]; /* in the comparison's unit */
};

struct estimator {
    const struct comparison *comparison;
    const struct row_grouping *grouping;
    enum side side;
    const struct selection *selection;
    bool keeps_whole_threads, is_exact;
    struct sum_estimate *rows; /* while threads are added, `dispersion` holds the variance */
    struct thread_share *shares;
    uint32_t *touched_rows;
    size_t touched_count;
};

static void split_wall_time(double *parts_ns, enum state state, const struct weight *weight, bool is_idle)
{
    parts_ns[PART_CPU] += (double)weight->cpu_ns;
    parts_ns[PART_EVENTS] += (double)weight->count;
    enum wall_part wait = is_idle ? PART_IDLE : PART_BLOCKED;
    parts_ns[state <= STATE_RUNNABLE ? PART_QUEUED : wait] += (double)weight_ns(weight, METRIC_WAIT);
}

static void add_to_strata(struct thread_strata *thread, enum state state, const struct weight *weight)
{
    double parts_ns[WALL_PART_COUNT] = {0};
    split_wall_time(parts_ns, state, weight, false);
    parts_ns[PART_IDLE] = parts_ns[PART_BLOCKED];
    const bool is_sampled[] = {state == STATE_RUNNING, state <= STATE_RUNNABLE, state > STATE_RUNNABLE,
                               state > STATE_RUNNABLE};
    for (enum wall_part part = 0; part < PART_EVENTS; part++) {
        thread->parts[part].ns += parts_ns[part];
        thread->parts[part].samples += is_sampled[part] ? (double)weight->samples : 0;
    }
}

static void add_events(struct thread_strata *thread, const struct counts *all, uint32_t id, uint32_t counter)
{
    if (id == 0 || counter == NO_ID)
        return;
    thread->parts[PART_EVENTS].ns += (double)all[id - 1].events[counter];
    thread->parts[PART_EVENTS].samples += (double)all[id - 1].samples[counter];
}

/* Where a filter keeps a part of a thread, even the selection's total is a sampled share. */
static struct thread_strata *find_strata(const struct estimator *estimator)
{
    const struct selection *selection = estimator->selection;
    const struct profile *profile = selection->profile;
    struct thread_strata *threads = allocate(profile->thread_count, sizeof *threads);
    for (uint32_t i = 0; estimator->keeps_whole_threads && i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        add_to_strata(&threads[entry->thread], entry->state, &entry->weight);
        add_events(&threads[entry->thread], selection->counts, entry->counts, selection->counter);
    }
    for (uint32_t i = 0; !estimator->keeps_whole_threads && i < profile->tally_count; i++) {
        const struct tally *tally = &profile->tallies[i];
        add_to_strata(&threads[tally->thread], tally->state, &tally->weight);
        add_events(&threads[tally->thread], profile->counts, tally->counts, selection->counter);
    }
    return threads;
}

static void add_entry(struct estimator *estimator, uint32_t id)
{
    const struct row_grouping *grouping = estimator->grouping;
    const struct selection_entry *entry = &estimator->selection->entries[id];
    bool is_idle = estimator->comparison->is_idle[estimator->side][id];
    uint32_t depth = grouping->has_whole_threads ? 1 : estimator->selection->paths[entry->path].depth;
    for (uint32_t level = 0; level < depth; level++) {
        uint32_t row = grouping->row_at(grouping->context, estimator->side, entry, level);
        if (row == NO_ID)
            continue;
        struct thread_share *share = &estimator->shares[row];
        if (share->last_entry == 0)
            estimator->touched_rows[estimator->touched_count++] = row;
        if (share->last_entry != id + 1)
            split_wall_time(share->inclusive_ns, entry->state, &entry->weight, is_idle);
        if (level == depth - 1)
            split_wall_time(share->exclusive_ns, entry->state, &entry->weight, is_idle);
        share->last_entry = id + 1;
    }
}

/* A row is listed after its parent, so end_thread() can pass each sum on to the parent. */
static void add_entry_to_tree(struct estimator *estimator, uint32_t id)
{
    const struct row_grouping *grouping = estimator->grouping;
    const struct selection_entry *entry = &estimator->selection->entries[id];
    uint32_t last = grouping->row_at(grouping->context, estimator->side, entry, 0), count = 0;
    for (uint32_t row = last; row != NO_ID && !estimator->shares[row].last_entry;
         row = grouping->parents[row])
        count++;
    estimator->touched_count += count;
    for (uint32_t row = last, i = 1; i <= count; row = grouping->parents[row], i++) {
        estimator->touched_rows[estimator->touched_count - i] = row;
        estimator->shares[row].last_entry = id + 1;
    }
    split_wall_time(estimator->shares[last].inclusive_ns, entry->state, &entry->weight,
                    estimator->comparison->is_idle[estimator->side][id]);
}

/* The count of samples is binomial. One more is taken to have fallen elsewhere, since a few samples that all
 * agree do not show that the row has all of the time. */
static double variance_of(const struct estimator *estimator, double ns, const struct counted_time *whole)
{
    /* Which row gets time that no sample met is chance, as with a single sample. */
    if (ns == 0 || whole->samples == 0)
        return estimator->is_exact ? 0 : ns * ns;
    const struct selection *selection = estimator->selection;
    double elsewhere = estimator->is_exact ? 0 : 1 - ns / whole->ns + 1 / whole->samples;
    /* Each end holds, on average, a sixth of the variance of the samples between two readings. */
    uint32_t runs = estimator->comparison->run_counts[estimator->side];
    uint64_t from_ns = runs * selection->filters.from_ns;
    double ends =
        runs * ((from_ns > 0) + (from_ns + selection->duration_ns < selection->profile->run.duration_ns));
    elsewhere += ends * (double)READING_GAP_NS / 6 / (double)MAX(selection->duration_ns, 1);
    return ns * whole->ns / whole->samples * fmin(fmax(elsewhere, 0), 1);
}

static void add_share(const struct estimator *estimator, struct row_estimate *row, const double *parts_ns,
                      const struct thread_strata *thread)
{
    for (enum wall_part part = 0; part < WALL_PART_COUNT; part++) {
        if (parts_ns[part] == 0)
            continue;
        row->parts[estimator->side][part].amount += parts_ns[part];
        row->parts[estimator->side][part].dispersion +=
            variance_of(estimator, parts_ns[part], &thread->parts[part]);
    }
}

static void end_thread(struct estimator *estimator, const struct thread_strata *thread)
{
    while (estimator->touched_count > 0) {
        uint32_t row = estimator->touched_rows[--estimator->touched_count];
        add_share(estimator, &estimator->rows[row].exclusive, estimator->shares[row].exclusive_ns, thread);
        add_share(estimator, &estimator->rows[row].inclusive, estimator->shares[row].inclusive_ns, thread);
        uint32_t parent = estimator->grouping->parents ? estimator->grouping->parents[row] : NO_ID;
        for (enum wall_part part = 0; parent != NO_ID && part < WALL_PART_COUNT; part++)
            estimator->shares[parent].inclusive_ns[part] += estimator->shares[row].inclusive_ns[part];
        estimator->shares[row] = (struct thread_share){0};
    }
}

static void finish_row(const struct estimator *estimator, struct row_estimate *row,
                       const struct counted_time *sampled)
{
    for (enum wall_part part = 0; part < WALL_PART_COUNT; part++) {
        struct part_estimate *estimate = &row->parts[estimator->side][part];
        if (estimate->amount > 0)
            estimate->dispersion /= estimate->amount;
        else if (!estimator->is_exact && sampled[part].samples > 0)
            estimate->dispersion = sampled[part].ns / sampled[part].samples;
        estimate->amount *= part_scale(estimator->comparison, estimator->side, part);
        estimate->dispersion *= part_scale(estimator->comparison, estimator->side, part);
    }
}

/* Welford's update, for the run with this index. */
static void add_to_scatter(const struct estimator *estimator, struct row_estimate *row,
                           struct earlier_runs *earlier, uint32_t index, double scale)
{
    double deviations[WALL_PART_COUNT];
    for (enum wall_part part = 0; part < WALL_PART_COUNT; part++) {
        double total_ns = row->parts[estimator->side][part].amount;
        deviations[part] =
            (total_ns - earlier->total_ns[part]) * scale * part_factor(part) - earlier->mean[part];
        earlier->total_ns[part] = total_ns;
        earlier->mean[part] += deviations[part] / (index + 1);
    }
    for (enum wall_part part = 0; part < WALL_PART_COUNT; part++)
        for (enum wall_part other = 0; other < WALL_PART_COUNT; other++)
            row->scatter[part][other] += (float)(deviations[part] * deviations[other] * index / (index + 1));
}

static void end_run(const struct estimator *estimator, struct earlier_runs (*earlier)[2], uint32_t index)
{
    struct repetition run = repetition_at(estimator->selection->profile, index);
    uint64_t kept_ns = repetition_kept_ns(&run, &estimator->selection->filters);
    double scale = estimator->comparison->per_second ? 1 / (double)MAX(kept_ns, 1) : 1e-9;
    for (uint32_t row = 0; row < estimator->grouping->row_count; row++) {
        add_to_scatter(estimator, &estimator->rows[row].exclusive, &earlier[row][0], index, scale);
        add_to_scatter(estimator, &estimator->rows[row].inclusive, &earlier[row][1], index, scale);
    }
}

static void estimate_side(struct estimator *estimator)
{
    const struct selection *selection = estimator->selection;
    SCOPED(free_memory) struct thread_strata *threads = find_strata(estimator);
    SCOPED(free_memory) uint32_t *next_entries = allocate(selection->entry_count, sizeof *next_entries);
    for (uint32_t id = 0; id < selection->entry_count; id++) {
        next_entries[id] = threads[selection->entries[id].thread].first_entry;
        threads[selection->entries[id].thread].first_entry = id + 1;
    }
    struct counted_time sampled[WALL_PART_COUNT] = {0};
    uint32_t runs = estimator->comparison->run_counts[estimator->side];
    SCOPED(free_memory)
    struct earlier_runs(*earlier)[2] =
        runs > 1 ? allocate(estimator->grouping->row_count, sizeof *earlier) : NULL;
    const struct thread_strata *thread = threads;
    for (uint32_t run = 0; run < runs; run++) {
        for (; thread < threads + repetition_at(selection->profile, run).thread_end; thread++) {
            for (uint32_t next = thread->first_entry; next; next = next_entries[next - 1])
                (estimator->grouping->parents ? add_entry_to_tree : add_entry)(estimator, next - 1);
            end_thread(estimator, thread);
            for (enum wall_part part = 0; part < WALL_PART_COUNT; part++) {
                sampled[part].ns += thread->parts[part].ns;
                sampled[part].samples += thread->parts[part].samples;
            }
        }
        if (earlier)
            end_run(estimator, earlier, run);
    }
    for (uint32_t row = 0; row < estimator->grouping->row_count; row++) {
        finish_row(estimator, &estimator->rows[row].exclusive, sampled);
        finish_row(estimator, &estimator->rows[row].inclusive, sampled);
    }
}

struct sum_estimate *estimate_rows(const struct comparison *comparison, const struct row_grouping *grouping)
{
    struct sum_estimate *rows = allocate(grouping->row_count, sizeof *rows);
    SCOPED(free_memory) struct thread_share *shares = allocate(grouping->row_count, sizeof *shares);
    SCOPED(free_memory) uint32_t *touched_rows = allocate(grouping->row_count, sizeof *touched_rows);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct selection *selection = comparison->selections[side];
        const struct filters *filters = &selection->filters;
        bool keeps_whole_threads = !filters->focus && !filters->ignore && !filters->states;
        estimate_side(&(struct estimator){
            .comparison = comparison,
            .grouping = grouping,
            .side = side,
            .selection = selection,
            .keeps_whole_threads = keeps_whole_threads,
            .is_exact = keeps_whole_threads && grouping->has_whole_threads,
            .rows = rows,
            .shares = shares,
            .touched_rows = touched_rows,
        });
    }
    return rows;
}

static uint32_t pair_at(void *context, enum side side, const struct selection_entry *entry, uint32_t level)
{
    return comparison_pair_at(context, side, entry, level);
}

struct sum_estimate *estimate_pairs(struct comparison *comparison)
{
    return estimate_rows(comparison, &(struct row_grouping){pair_at, comparison, comparison->pair_count,
                                                            comparison->subject == SUBJECT_THREADS, NULL});
}

static uint32_t only_row(void *context, enum side side, const struct selection_entry *entry, uint32_t level)
{
    (void)context, (void)side, (void)entry, (void)level;
    return 0;
}

struct row_estimate estimate_total(const struct comparison *comparison)
{
    SCOPED(free_memory)
    struct sum_estimate *total =
        estimate_rows(comparison, &(struct row_grouping){only_row, NULL, 1, true, NULL});
    return total->inclusive;
}
