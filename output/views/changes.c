#include "output/views/changes.h"

#include "aggregate/counters.h"
#include "aggregate/selection/repetitions.h"
#include "base/memory.h"
#include "output/views/changes/rows.h"
#include "output/views/summary.h"
#include "output/views/thread_starts.h"

#include <math.h>
#include <string.h>

static const struct column pair_columns[] = {
    CHANGE_COLUMNS,
    {.key = "name", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "where", .kind = COLUMN_TEXT, .cell = DETAIL, .optional = true},
    DUE_TO_COLUMN,
    {0},
};

/* By pair: whether either side's own table of functions would have it. */
static bool *find_listed_functions(const struct change_request *request)
{
    const struct comparison *comparison = request->comparison;
    bool *is_listed = allocate(comparison->pair_count, sizeof *is_listed);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct selection *selection = comparison->selections[side];
        SCOPED(free_memory)
        bool *left_out = thread_starts_left_out(selection, request->options, request->for_people);
        for (uint32_t id = 0; id < selection->label_count; id++)
            if (!left_out[id] && comparison->pair_of[side][id] != NO_ID)
                is_listed[comparison->pair_of[side][id]] = true;
    }
    return is_listed;
}

static bool fill_pairs(struct table *table, const struct change_request *request, struct error *err)
{
    (void)err;
    struct comparison *comparison = request->comparison;
    SCOPED(free_memory) struct row_change *changes = allocate(comparison->pair_count, sizeof *changes);
    SCOPED(free_memory) struct sum_estimate *estimates = estimate_pairs(comparison);
    SCOPED(free_memory)
    bool *is_listed = comparison->subject == SUBJECT_FUNCTIONS ? find_listed_functions(request) : NULL;
    size_t count = 0;
    for (uint32_t id = 0; id < comparison->pair_count; id++)
        if (!is_listed || is_listed[id])
            changes[count++] = row_change_of(request, &estimates[id], comparison->pairs[id].name,
                                             comparison->pairs[id].detail);
    add_ranked_changes(table, request, changes, count);
    return true;
}

static const struct change_view pair_views[] = {
    {"functions", SUBJECT_FUNCTIONS, pair_columns, fill_pairs, "function", .detail = "module"},
    {"modules", SUBJECT_MODULES, pair_columns, fill_pairs, .heading = "module"},
    {"lines", SUBJECT_LINES, pair_columns, fill_pairs, "line", .detail = "function"},
    {"threads", SUBJECT_THREADS, pair_columns, fill_pairs, "thread", .has_one_time = true},
};

static const struct change_view *find_view(const char *typed, const char **argument, struct error *err)
{
    static const struct change_view *const others[] = {&tree_changes, &wait_changes, &source_changes};
    const struct view *view = view_find(typed, argument, err);
    if (!view)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(pair_views); i++)
        if (strcmp(pair_views[i].name, view->name) == 0)
            return &pair_views[i];
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcmp(others[i]->name, view->name) == 0)
            return others[i];
    fail_usage(err, "the view '%s' cannot be compared", typed);
    fail_hint(err, "diff has the views functions, modules, lines, threads, tree, waits and source=FUNCTION");
    return NULL;
}

const struct column *changes_columns(const char *typed, struct error *err)
{
    const struct change_view *view = find_view(typed, &(const char *){NULL}, err);
    return view ? view->columns : NULL;
}

static void head_for_people(struct table *table, const struct change_view *view)
{
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        if (column->kind == COLUMN_REAL)
            column->kind = COLUMN_FIGURE;
        else if (column_is_text(column) && !column->heading)
            column->heading = column->kind == COLUMN_NAME ? view->heading : view->detail;
        if (view->has_one_time && column->group) {
            column->audience = column->cell < INCLUSIVE ? FOR_PROGRAMS : column->audience;
            column->group = NULL;
        }
    }
}

struct table *changes_table(const struct report *report, const char *typed, bool for_people,
                            struct error *err)
{
    struct change_request request = {.options = report->options, .for_people = for_people};
    const struct change_view *view = find_view(typed, &request.argument, err);
    if (!view)
        return NULL;
    request.comparison = comparison_create(report->before, report->selection, view->subject);
    request.metric = view->is_waiting ? METRIC_WAIT : report->options->metric;
    struct row_estimate estimate = estimate_total(request.comparison);
    struct change total = change_of(request.comparison, &estimate, request.metric);
    request.style = (struct amount_style){fmax(total.before, total.after), request.metric == METRIC_COUNT};

    SCOPED(destroy_table) struct table *table = table_create(view->columns, &report->selection->total);
    table->view = view->name;
    table->argument = request.argument;
    table->ordered = table->limited = true;
    if (for_people)
        head_for_people(table, view);
    bool filled = view->fill(table, &request, err);
    comparison_destroy(request.comparison);
    return filled ? TAKE(table) : NULL;
}

static void title_side(struct table *table, const char *heading, const struct selection *selection)
{
    const struct run *run = &selection->profile->run;
    const char *labels = "";
    for (size_t i = 0; i < run->label_count; i++)
        labels = table_text(table, "%s; %s", labels, run->labels[i]);
    uint32_t runs = repetition_count(selection->profile);
    const char *target =
        table_text(table, "%s,%s", summary_target(table, selection), runs > 1 ? " on average" : "");
    table_title(table, "%s%s %s for %s, %s CPU%s", heading, target, run->launched ? "ran" : "sampled",
                figure_seconds((double)selection->duration_ns / runs).text,
                figure_seconds((double)selection->total.cpu_ns / runs).text, labels);
    if (*run->verdict)
        table_title(table, "         %.*s", (int)strcspn(run->verdict, "\n"), run->verdict);
}

static void title_total(struct table *table, const char *heading, const struct change *change,
                        bool are_events, const char *remark)
{
    union cell cells[CELLS_PER_KIND];
    spell_change(table, cells, change,
                 (struct amount_style){fmax(change->before, change->after), are_events});
    if (cells[RATIO].text)
        table_title(table, "%s%s before, %s after: %s%s%s%s", heading, cells[WAS].text, cells[IS].text,
                    cells[RATIO].text, change->due_to ? ", due to " : "", change->due_to ?: "", remark);
}

static const char load_words[] =
    "the runs differ in waiting for a CPU: the machine's load changed, or the number of busy threads";

const char *changes_caveat(const struct report *report)
{
    return total_changes_of(report->before, report->selection, report->options->metric).queued.real
               ? load_words
               : NULL;
}

static void title_totals(struct table *table, const struct report *report)
{
    struct total_changes totals =
        total_changes_of(report->before, report->selection, report->options->metric);
    bool by_counter = report->options->metric == METRIC_COUNT;
    title_total(table, "Total    ", &totals.all, by_counter,
                totals.all.due_to ? "" : " (~ means within noise)");
    if (totals.active.before + totals.active.after < totals.all.before + totals.all.after)
        title_total(table, "Active   ", &totals.active, by_counter, " (without the waits of idle threads)");
    if (totals.cpu.before != totals.all.before || totals.cpu.after != totals.all.after)
        title_total(table, "CPU      ", &totals.cpu, false, by_counter ? " (in seconds)" : "");
    if (totals.queued.real)
        table_title(table, "Load     %.3f before, %.3f after; %s", totals.queued.before, totals.queued.after,
                    load_words);
}

static void title_counter(struct table *table, const struct comparison *comparison, const char *name)
{
    SCOPED(counter_comparison_clear) struct counter_comparison counted = {0};
    if (!comparison_by_counter(&counted, comparison, name)) {
        table_title(table, "Counts   %s: not counted throughout both runs", name);
        return;
    }
    struct change change =
        total_changes_of(counted.selections[BEFORE], counted.selections[AFTER], METRIC_COUNT).all;
    title_total(table,
                table_text(table, "Counts   %s%s: ", name, comparison->per_second ? " per second" : ""),
                &change, true, "");
}

static void title_counters(struct table *table, const struct comparison *comparison)
{
    const struct run *before = &comparison->selections[BEFORE]->profile->run,
                     *after = &comparison->selections[AFTER]->profile->run;
    for (size_t i = 0; i < after->counter_count; i++)
        if (i != comparison->selections[AFTER]->counter)
            title_counter(table, comparison, after->counters[i].name);
    for (size_t i = 0; i < before->counter_count; i++)
        if (counter_find(after, before->counters[i].name) == NO_ID)
            title_counter(table, comparison, before->counters[i].name);
}

struct table *changes_opening(const struct report *report)
{
    static const char *const metrics[] = {
        [METRIC_WALL] = "wall time", [METRIC_CPU] = "CPU time", [METRIC_WAIT] = "off-CPU time"};
    struct table *table = table_create(NULL, &report->selection->total);
    struct comparison comparison = comparison_of_totals(report->before, report->selection);
    title_side(table, "Before   ", report->before);
    title_side(table, "After    ", report->selection);
    if (report->options->metric == METRIC_COUNT)
        table_title(table, "Unit     %s%s", metric_name(report->options),
                    comparison.per_second ? " per second of run, since a run was attached"
                                          : " in all, since both commands were launched");
    else
        table_title(table, "Unit     %s in %s", metrics[report->options->metric],
                    comparison.per_second ? "seconds per second of run, since a run was attached"
                                          : "seconds, since both commands were launched");
    title_totals(table, report);
    title_counters(table, &comparison);
    return table;
}
