/* Which tables a report has, and in what order. */
#include "output/counter_columns.h"
#include "output/view.h"
#include "output/views/changes.h"
#include "output/views/idle.h"
#include "output/views/summary.h"

#include <math.h>
#include <string.h>

struct table_list {
    const struct report *report;
    bool for_people;
    struct selection *active; /* without the idle threads, which text output lists separately; or NULL */
    bool idle_shown;
    bool idle_left_out;
    struct table *first, **end;
};

static void table_list_clear(struct table_list *list)
{
    table_destroy(list->first);
    selection_destroy(list->active);
}

static struct table *append(struct table_list *list, struct table *table)
{
    *list->end = table;
    list->end = &table->next;
    return table;
}

static bool is_asked(const struct report_options *options, const char *name)
{
    size_t count;
    const char *const *asked = views_asked(options, &count);
    while (count > 0 && strcmp(asked[count - 1], name) != 0)
        count--;
    return count > 0;
}

static void add_idle_threads(struct table_list *list)
{
    if (!list->idle_shown)
        append(list, idle_table(list->report->selection, list->report->options, list->idle_left_out));
    list->idle_shown = true;
}

static void open_for_people(struct table_list *list)
{
    const struct selection *selection = list->report->selection;
    const char *verdict = selection->profile->run.verdict;
    if (verdict && *verdict && !(*selection->profile->run.dump && is_asked(list->report->options, "dump"))) {
        struct table *table = append(list, table_create(NULL, &selection->total));
        for (const char *line = verdict, *end; *line; line = end + (*end == '\n')) {
            end = strchrnul(line, '\n');
            table_title(table, "%.*s", (int)(end - line), line);
        }
        table->alarming = true;
    }
    list->active = selection_without_idle(selection);
    if (is_asked(list->report->options, "functions") && !is_asked(list->report->options, "summary"))
        append(list, summary_brief(selection, list->active));
}

static void explain_emptiness(struct table *table, const struct selection *selection)
{
    if (selection->entry_count == 0)
        table_note(table, selection->profile->tally_count ? "No samples pass the filters."
                                                          : "No samples were taken.");
    else if (table->title_count + table->note_count == 0)
        table_note(table, "The view %s has nothing to show.", table->view);
}

static void show_wait_for_cpu(struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        if (column->audience != FOR_PEOPLE && column_is_sum(column) &&
            (column->measure == MEASURE_CPU || column->measure == MEASURE_WAIT))
            column->audience = column->measure == MEASURE_WAIT ? FOR_ALL : FOR_PROGRAMS;
    }
}

static bool is_only_in_active_threads(const struct table_list *list, const char *function)
{
    struct error ignored;
    uint32_t label;
    if (!selection_find_label(list->report->selection, function, &label, &ignored))
        return false;
    SCOPED(free_memory) struct sum *all = sums_by_label(list->report->selection);
    SCOPED(free_memory) struct sum *active = sums_by_label(list->active);
    return all[label].inclusive.wall_ns == active[label].inclusive.wall_ns;
}

static const struct selection *choose_selection(struct table_list *list, const struct view *view,
                                                const char *function)
{
    const struct selection *whole = list->report->selection;
    if (!list->active || list->active->entry_count == whole->entry_count)
        return whole;
    /* So that one function's shares are those of the table of functions. */
    if (function)
        return is_only_in_active_threads(list, function) ? list->active : whole;
    if (!view->idle_apart)
        return whole;
    list->idle_left_out = weight_has_time(&list->active->total);
    if (list->idle_left_out)
        return list->active;
    add_idle_threads(list); /* nothing ran, so the waits come first */
    return whole;
}

static void hide_unknown_splits(struct table *table, const struct selection *selection)
{
    table->is_total_split_unknown = !system_time_is_known(&selection->estimated, &table->total);
    for (size_t i = 0; selection->estimated.cpu_ns > 0 && i < table->row_count; i++) {
        struct row *row = &table->rows[i];
        row->is_split_unknown[0] = !system_time_is_known(&selection->estimated, &row->sum.exclusive);
        row->is_split_unknown[1] = !system_time_is_known(&selection->estimated, &row->sum.inclusive);
        for (const struct column *column = table->columns; column < table->columns + table->column_count;
             column++)
            table->lacks_split |= measure_is_split(column->measure) && isnan(row_number(row, column));
    }
}

static bool add_view(struct table_list *list, const char *typed, struct error *err)
{
    const struct report *report = list->report;
    struct view_request request = {report->selection, report->options, NULL, list->for_people};
    const struct view *view = view_find(typed, &request.argument, err);
    if (!view)
        return false;
    request.selection = choose_selection(list, view, request.argument);

    struct table *table = append(list, table_create(view->columns, &request.selection->total));
    table->view = view->name;
    table->argument = request.argument ? table_text(table, "%s", request.argument) : NULL;
    if (report->options->metric == METRIC_WAIT)
        show_wait_for_cpu(table);
    counter_columns_add(table, &request.selection->profile->run);
    if (!view->fill(table, &request, err) || !counter_columns_fill(table, view, &request, err))
        return false;
    table_shape(table, report->options, list->for_people);
    hide_unknown_splits(table, request.selection);
    if (table->row_count == 0)
        explain_emptiness(table, request.selection);
    return true;
}

static bool add_changes(struct table_list *list, const char *typed, struct error *err)
{
    if (!changes_check(typed, err))
        return false;
    if (list->for_people && !list->first)
        append(list, changes_opening(list->report));
    table_shape(append(list, changes_table(list->report, typed, list->for_people)), list->report->options,
                list->for_people);
    return true;
}

static void explain_unknown_splits(const struct table_list *list)
{
    static const char cause[] =
        "user and system time are left out where they are not known: only the thread's total was measured, "
        "since its samples missed too much of its time in the kernel, or the recording is older";
    struct table *table = list->first;
    while (table && !table->lacks_split)
        table = table->next;
    if (!table)
        return;
    bool has_samples = list->report->selection->estimated.has_samples;
    if (list->for_people)
        table_note(table, "?: %s.",
                   has_samples
                       ? cause
                       : "user and system time are not known of threads and children that no tick met");
    else if (has_samples && list->report->caveat)
        *list->report->caveat = cause;
}

struct table *report_tables(const struct report *report, bool for_people, struct error *err)
{
    SCOPED(table_list_clear)
    struct table_list list = {.report = report, .for_people = for_people, .end = &list.first};
    if (for_people && !report->before)
        open_for_people(&list);
    size_t count;
    const char *const *asked = views_asked(report->options, &count);
    for (size_t i = 0; i < count; i++)
        if (!(report->before ? add_changes : add_view)(&list, asked[i], err))
            return NULL;
    if (list.idle_left_out)
        add_idle_threads(&list);
    explain_unknown_splits(&list);
    return TAKE(list.first);
}
