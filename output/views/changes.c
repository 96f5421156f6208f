#include "output/views/changes.h"

#include "aggregate/comparison/change.h"
#include "aggregate/counters.h"
#include "aggregate/selection/repetitions.h"
#include "base/memory.h"
#include "output/views/summary.h"

#include <math.h>
#include <string.h>

/* The cells of one kind of time. They hold formatted text for people, and numbers for programs. */
enum { WAS, IS, DIFFERENCE, RATIO, REAL, CELLS_PER_KIND };
enum { EXCLUSIVE = 0, INCLUSIVE = CELLS_PER_KIND, DETAIL = 2 * CELLS_PER_KIND, DUE_TO };
_Static_assert((int)DUE_TO < (int)ROW_CELLS, "a row holds both kinds");

// clang-format off
#define CHANGE_COLUMNS(suffix, title, first) \
    {.key = "before_" suffix, .heading = "before", .group = (title), .kind = COLUMN_REAL, .cell = (first) + WAS}, \
    {.key = "after_" suffix, .heading = "after", .group = (title), .kind = COLUMN_REAL, .cell = (first) + IS}, \
    {.key = "change_" suffix, .heading = "change", .group = (title), .kind = COLUMN_REAL, \
     .cell = (first) + DIFFERENCE}, \
    {.key = "ratio_" suffix, .heading = "ratio", .group = (title), .kind = COLUMN_REAL, .cell = (first) + RATIO}, \
    {.key = "significant_" suffix, .heading = "real", .group = (title), .kind = COLUMN_FLAG, \
     .cell = (first) + REAL, .audience = FOR_PROGRAMS}
// clang-format on

const struct column change_columns[] = {
    CHANGE_COLUMNS("excl", "exclusive", EXCLUSIVE),
    CHANGE_COLUMNS("incl", "inclusive", INCLUSIVE),
    {.key = "name", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "where", .kind = COLUMN_TEXT, .cell = DETAIL, .optional = true},
    {.key = "due_to", .heading = "~ is due to", .kind = COLUMN_TEXT, .cell = DUE_TO, .optional = true},
    {0},
};

static const struct {
    const char *view, *heading, *detail;
} subjects[] = {
    [SUBJECT_FUNCTIONS] = {"functions", "function", "module"},
    [SUBJECT_MODULES] = {"modules", "module", NULL},
    [SUBJECT_LINES] = {"lines", "line", "function"},
    [SUBJECT_THREADS] = {"threads", "thread", NULL},
};

static enum subject subject_of(const char *view)
{
    enum subject subject = 0;
    while (subject < COUNT_OF(subjects) && strcmp(subjects[subject].view, view) != 0)
        subject++;
    return subject;
}

bool changes_check(const char *view, struct error *err)
{
    if (subject_of(view) < COUNT_OF(subjects))
        return true;
    fail_usage(err, "the view '%s' cannot be compared", view);
    return fail_hint(err, "diff has the views functions, modules, lines and threads");
}

/* How a table's amounts are spelled. */
struct amount_style {
    double largest; /* sets the decimals of times */
    bool are_events;
};

static const char *spell_amount(struct table *table, double amount, struct amount_style style, bool with_sign)
{
    if (style.are_events && amount != 0)
        return table_text(table, "%s%s",
                          !with_sign   ? ""
                          : amount > 0 ? "+"
                                       : "-",
                          figure_events(fabs(amount)).text);
    double largest = style.largest;
    int decimals = largest < 9.5 ? 3 : 1 + (largest < 999);
    if (with_sign && fabs(amount) * pow(10, decimals) >= 0.5)
        return table_text(table, "%+.*f", decimals, amount);
    return amount == 0 ? "-" : table_text(table, "%.*f", decimals, fabs(amount));
}

static const char *spell_ratio(struct table *table, const struct change *change)
{
    const char *noise_mark = change->real ? "" : "~";
    if (change->before == 0 && change->after == 0)
        return NULL;
    if (change->before == 0 || change->after == 0)
        return table_text(table, "%s%s", noise_mark, change->before == 0 ? "new" : "gone");
    double ratio = change->after / change->before;
    return table_text(table, "%s%.*fx", noise_mark, (ratio < 9.995) + (ratio < 99.95), ratio);
}

static void spell_cells(struct table *table, union cell *cells, const struct change *change,
                        struct amount_style style)
{
    cells[WAS].text = spell_amount(table, change->before, style, false);
    cells[IS].text = spell_amount(table, change->after, style, false);
    cells[DIFFERENCE].text = spell_amount(table, change->after - change->before, style, true);
    cells[RATIO].text = spell_ratio(table, change);
    cells[REAL].number = change->real;
}

static void set_cells(union cell *cells, const struct change *change)
{
    cells[WAS].number = change->before;
    cells[IS].number = change->after;
    cells[DIFFERENCE].number = change->after - change->before;
    cells[RATIO].number = change->before > 0 ? change->after / change->before : NAN;
    cells[REAL].number = change->real;
}

struct pair_change {
    const struct pair *pair;
    struct change exclusive, inclusive;
};

static int compare_sizes(const struct change *a, const struct change *b)
{
    return COMPARE(fabs(b->own), fabs(a->own));
}

/* Real changes first, and of those the largest of the program's own. */
static int compare_changes(const struct pair_change *a, const struct pair_change *b, bool inclusive)
{
    const struct change *a_main = inclusive ? &a->inclusive : &a->exclusive;
    const struct change *b_main = inclusive ? &b->inclusive : &b->exclusive;
    const struct change *a_other = inclusive ? &a->exclusive : &a->inclusive;
    const struct change *b_other = inclusive ? &b->exclusive : &b->inclusive;
    int order = COMPARE(b_main->real ? 2 : b_other->real, a_main->real ? 2 : a_other->real);
    if (!order && (a_main->real || !a_other->real))
        order = compare_sizes(a_main, b_main);
    order = order ?: compare_sizes(a_other, b_other);
    return order ?: COMPARE(fabs(b_main->after - b_main->before), fabs(a_main->after - a_main->before));
}

static int compare_pair_changes(const void *left, const void *right, void *context)
{
    const struct pair_change *a = left, *b = right;
    enum sort_order sort = *(const enum sort_order *)context;
    int order = compare_changes(a, b, sort == SORT_INCLUSIVE);
    return order && sort != SORT_NAME ? order : strcmp(a->pair->name, b->pair->name);
}

static struct pair_change *list_pair_changes(struct comparison *comparison,
                                             const struct report_options *options)
{
    struct pair_change *changes = allocate(comparison->pair_count, sizeof *changes);
    SCOPED(free_memory) struct sum_estimate *estimates = estimate_pairs(comparison);
    for (uint32_t id = 0; id < comparison->pair_count; id++)
        changes[id] = (struct pair_change){
            &comparison->pairs[id],
            change_of(comparison, &estimates[id].exclusive, options->metric),
            change_of(comparison, &estimates[id].inclusive, options->metric),
        };
    qsort_r(changes, comparison->pair_count, sizeof *changes, compare_pair_changes,
            &(enum sort_order){options->sort});
    return changes;
}

static void head_for_people(struct table *table, enum subject subject)
{
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        if (column->kind == COLUMN_REAL)
            column->kind = COLUMN_FIGURE;
        else if (column_is_text(column) && column->cell != DUE_TO)
            column->heading =
                column->kind == COLUMN_NAME ? subjects[subject].heading : subjects[subject].detail;
        /* A thread has no separate exclusive and inclusive time. */
        if (subject == SUBJECT_THREADS && column->group) {
            column->audience = column->cell >= INCLUSIVE ? FOR_PROGRAMS : column->audience;
            column->group = NULL;
        }
    }
}

static void add_pair_change(struct table *table, const struct pair_change *change, struct amount_style style,
                            bool for_people)
{
    struct row *row = table_add(table, &(struct row){.name = table_text(table, "%s", change->pair->name)});
    row->cells[DETAIL].text = table_text(table, "%s", change->pair->detail);
    row->cells[DUE_TO].text = change->exclusive.due_to ?: change->inclusive.due_to;
    row->style = change->exclusive.real || change->inclusive.real ? ROW_PLAIN : ROW_FAINT;
    if (for_people) {
        spell_cells(table, &row->cells[EXCLUSIVE], &change->exclusive, style);
        spell_cells(table, &row->cells[INCLUSIVE], &change->inclusive, style);
    } else {
        set_cells(&row->cells[EXCLUSIVE], &change->exclusive);
        set_cells(&row->cells[INCLUSIVE], &change->inclusive);
    }
}

struct table *changes_table(const struct report *report, const char *view, bool for_people)
{
    enum subject subject = subject_of(view);
    struct comparison *comparison = comparison_create(report->before, report->selection, subject);
    SCOPED(free_memory) struct pair_change *changes = list_pair_changes(comparison, report->options);
    struct row_estimate estimate = estimate_total(comparison);
    struct change total = change_of(comparison, &estimate, report->options->metric);

    struct table *table = table_create(change_columns, &report->selection->total);
    size_t count = MIN(comparison->pair_count, row_limit(table, report->options, for_people));
    for (size_t i = 0; i < count; i++)
        add_pair_change(
            table, &changes[i],
            (struct amount_style){fmax(total.before, total.after), report->options->metric == METRIC_COUNT},
            for_people);
    if (for_people)
        head_for_people(table, subject);
    table->view = subjects[subject].view;
    table->left_out = comparison->pair_count - count;
    table->ordered = table->limited = true;
    comparison_destroy(comparison);
    return table;
}

static void title_side(struct table *table, const char *heading, const struct selection *selection)
{
    const struct run *run = &selection->profile->run;
    const char *labels = "";
    for (size_t i = 0; i < run->label_count; i++)
        labels = table_text(table, "%s; %s", labels, run->labels[i]);
    uint32_t runs = repetition_count(selection->profile);
    const char *target =
        runs > 1 ? table_text(table, "%u runs of %s, on average", runs,
                              selection->profile->process_count ? selection->profile->processes->name
                                                                : "no process")
                 : table_text(table, "%s,", summary_target(table, selection));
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
    spell_cells(table, cells, change, (struct amount_style){fmax(change->before, change->after), are_events});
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
        [METRIC_WALL] = "wall time", [METRIC_CPU] = "CPU time", [METRIC_WAIT] = "waiting"};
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
