#include "aggregate/comparison/gate.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>

/* Of equal programs, at most this share fails, however many functions they have. */
#define FALSE_ALARM_RATE 0.01

struct gate_builder {
    struct gate *gate;
    const struct comparison *comparison;
    size_t test_count;
    double most_gone[2]; /* the largest function that only the earlier side has: exclusive, then inclusive */
};

/* A row that is too small to pass the limit is no test. Its size is that of both sides together, which says
 * nothing of their difference, so leaving it out keeps the rate of false alarms. */
static void test_row(struct gate_builder *builder, const struct row_estimate *row, const char *function,
                     bool is_inclusive)
{
    struct gate *gate = builder->gate;
    struct change change = own_change_of(builder->comparison, row, gate->metric);
    double limit = gate->share * gate->base;
    builder->test_count += change.before + change.after > limit;
    if (change.own > limit)
        *APPEND(gate->growths, gate->growth_count) =
            (struct growth){function ? text_copy(function) : NULL, is_inclusive, .change = change};
}

static bool is_missing(const struct pair *pair, enum side side)
{
    return weight_is_zero(&pair->sums[side].inclusive);
}

static void find_most_gone(struct gate_builder *builder, const struct sum_estimate *estimates)
{
    const struct comparison *comparison = builder->comparison;
    for (uint32_t id = 0; id < comparison->pair_count; id++) {
        const struct row_estimate *rows[] = {&estimates[id].exclusive, &estimates[id].inclusive};
        for (size_t i = 0; i < COUNT_OF(rows) && is_missing(&comparison->pairs[id], AFTER); i++)
            builder->most_gone[i] =
                fmax(builder->most_gone[i], own_change_of(comparison, rows[i], builder->gate->metric).before);
    }
}

/* A new function may be one that is gone, under another name. Its callers and the total still judge it. */
static void test_function(struct gate_builder *builder, const struct pair *pair,
                          const struct row_estimate *row, bool is_inclusive)
{
    bool may_be_renamed =
        is_missing(pair, BEFORE) && own_change_of(builder->comparison, row, builder->gate->metric).after <=
                                        2 * builder->most_gone[is_inclusive];
    if (!may_be_renamed)
        test_row(builder, row, pair->name, is_inclusive);
}

/* "[unsampled]" is no function, and one that is named by its address is new in every build. */
static bool is_comparable(const struct comparison *comparison, uint32_t label)
{
    const struct selection *after = comparison->selections[AFTER];
    if (after->labels[label].function == NO_ID)
        return false;
    const struct profile_function *function = &after->profile->functions[after->labels[label].function];
    const struct pair *pair = &comparison->pairs[comparison->pair_of[AFTER][label]];
    return function->module != NO_ID && (function->named || !is_missing(pair, BEFORE));
}

static bool has_callees(const struct pair *pair)
{
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        if (pair->sums[side].inclusive.wall_ns != pair->sums[side].exclusive.wall_ns ||
            pair->sums[side].inclusive.count != pair->sums[side].exclusive.count)
            return true;
    return false;
}

/* Callers repeat the growth of their callees, but it is a smaller part of their time. */
static double rank_of(const struct growth *growth)
{
    return growth->is_inclusive ? growth->change.own / growth->change.after : growth->change.own;
}

static int compare_growths(const void *left, const void *right)
{
    const struct growth *a = left, *b = right;
    return COMPARE(b->real, a->real) ?: COMPARE(!b->function, !a->function) ?: COMPARE(a->is_inclusive, b->is_inclusive) ?: COMPARE(rank_of(b), rank_of(a)) ?: COMPARE(a->change.after, b->change.after) ?: strcmp(a->function, b->function);
}

struct gate *gate_create(const struct selection *before, const struct selection *after, enum metric metric,
                         double share)
{
    struct comparison *comparison = comparison_create(before, after, SUBJECT_FUNCTIONS);
    struct row_estimate total = estimate_total(comparison);
    struct change all = change_of(comparison, &total, metric);
    struct gate *gate = NEW(struct gate);
    *gate = (struct gate){
        .share = share,
        .base = own_change_of(comparison, &total, metric).before,
        .is_empty = before->entry_count == 0 || after->entry_count == 0 || all.before + all.after == 0,
        .per_second = comparison->per_second,
        .metric = metric,
        .run_counts = {comparison->run_counts[BEFORE], comparison->run_counts[AFTER]},
    };
    struct gate_builder builder = {.gate = gate, .comparison = comparison};
    test_row(&builder, &total, NULL, false);
    SCOPED(free_memory) struct sum_estimate *estimates = estimate_pairs(comparison);
    find_most_gone(&builder, estimates);
    for (uint32_t label = 0; label < after->label_count; label++) {
        uint32_t id = comparison->pair_of[AFTER][label];
        if (!is_comparable(comparison, label))
            continue;
        test_function(&builder, &comparison->pairs[id], &estimates[id].exclusive, false);
        if (has_callees(&comparison->pairs[id]))
            test_function(&builder, &comparison->pairs[id], &estimates[id].inclusive, true);
    }
    /* Bonferroni's correction. `chance` is of a difference either way, and only growth fails. */
    for (struct growth *growth = gate->growths; growth != gate->growths + gate->growth_count; growth++) {
        growth->real =
            growth->change.real && growth->change.chance / 2 * (double)builder.test_count < FALSE_ALARM_RATE;
        gate->failed |= growth->real;
    }
    sort(gate->growths, gate->growth_count, sizeof *gate->growths, compare_growths);
    comparison_destroy(comparison);
    return gate;
}

void gate_destroy(struct gate *gate)
{
    for (size_t i = 0; gate && i < gate->growth_count; i++)
        free(gate->growths[i].function);
    if (gate)
        free(gate->growths);
    free(gate);
}
