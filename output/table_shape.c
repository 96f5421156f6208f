/* --sort, --limit and --columns. */
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "output/table.h"
#include "target/event_name.h"

#include <string.h>

struct ordering {
    enum sort_order order;
    enum metric metric;
};

static uint64_t ranked_by(const struct row *row, bool inclusive, enum metric metric)
{
    return inclusive ? weight_ns(&row->sum.inclusive, metric)
                     : weight_ns(&row->sum.exclusive, metric) - row->unranked_ns;
}

static int compare_by(const struct row *a, const struct row *b, bool inclusive, enum metric metric)
{
    return COMPARE(ranked_by(b, inclusive, metric), ranked_by(a, inclusive, metric));
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct ordering *ordering = context;
    const struct row *a = left, *b = right;
    int names = ordering->order == SORT_NAME ? strcmp(a->name, b->name) : 0;
    if (names)
        return names;
    bool inclusive = ordering->order == SORT_INCLUSIVE;
    int order = compare_by(a, b, inclusive, ordering->metric);
    order = order ? order : compare_by(a, b, !inclusive, ordering->metric);
    order = order ? order : compare_by(a, b, inclusive, METRIC_WALL);
    return order ? order : strverscmp(a->name, b->name);
}

void rows_sort(struct row *rows, size_t count, enum sort_order order, enum metric metric)
{
    if (count > 1)
        qsort_r(rows, count, sizeof *rows, compare_rows, &(struct ordering){order, metric});
}

size_t row_limit(const struct table *table, const struct report_options *options, bool for_people)
{
    size_t limit = for_people ? table->limit : 0;
    if (options->limited)
        limit = options->limit;
    return limit ? limit : SIZE_MAX;
}

/* Headings do not count towards the limit, and are only for people. */
static void keep_rows(struct table *table, size_t limit, bool for_people)
{
    size_t kept = 0, counted = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        bool heading = table->rows[i].style == ROW_HEADING;
        if (counted == limit)
            table->left_out += !heading;
        else if (!heading || for_people)
            table->rows[kept++] = table->rows[i];
        counted += !heading && counted < limit;
    }
    table->row_count = kept;
}

struct column_choice {
    const struct table *table;
    bool for_people;
    bool *taken;
    struct column *columns;
    size_t count;
};

static void take(struct column_choice *choice, size_t i, bool asked_for)
{
    struct column column = choice->table->columns[i];
    if (choice->taken[i] || (column.audience == FOR_PEOPLE && !choice->for_people))
        return;
    choice->taken[i] = true;
    column.optional &= !asked_for;
    choice->columns[choice->count++] = column;
}

/* An exact key selects only that column, even if it is also a prefix of others. */
static void take_named(struct column_choice *choice, const char *name)
{
    const struct table *table = choice->table;
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].key, name) == 0) {
            take(choice, i, true);
            return;
        }
    for (size_t i = 0; i < table->column_count; i++)
        if (column_is_named(&table->columns[i], name))
            take(choice, i, true);
}

static void choose_columns(struct table *table, const char *list, bool for_people)
{
    SCOPED(free_memory) bool *taken = allocate(table->column_count, sizeof *taken);
    SCOPED(free_memory) char *names = text_copy(list ? list : "");
    struct column_choice choice = {table, for_people, taken,
                                   allocate(table->column_count, sizeof(struct column)), 0};
    for (char *rest, *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
        take_named(&choice, name);

    /* The row's name is always included. In JSON and CSV it comes first by default. */
    bool chosen = choice.count > 0;
    for (size_t i = 0; !chosen && !for_people && i < table->column_count; i++)
        if (table->columns[i].kind == COLUMN_NAME)
            take(&choice, i, false);
    for (size_t i = 0; i < table->column_count; i++) {
        bool usual = !for_people || table->columns[i].audience != FOR_PROGRAMS;
        usual &= table->columns[i].audience != FOR_NOBODY;
        if (usual && (!chosen || table->columns[i].kind == COLUMN_NAME))
            take(&choice, i, false);
    }
    free(table->columns);
    table->columns = choice.columns;
    table->column_count = choice.count;
}

static bool is_of_metric(const struct column *column, const struct report_options *options)
{
    static const enum measure measures[] = {[METRIC_WALL] = MEASURE_WALL,
                                            [METRIC_CPU] = MEASURE_CPU,
                                            [METRIC_WAIT] = MEASURE_WAIT,
                                            [METRIC_COUNT] = MEASURE_EVENTS};
    return column->measure == measures[options->metric] &&
           (options->metric != METRIC_COUNT ||
            event_names_agree(column_title(column), options->filters.counter));
}

static enum spare spare_of(const struct table *table, const struct column *column,
                           const struct report_options *options)
{
    bool is_lesser = column->group && (column->kind == COLUMN_INCLUSIVE) !=
                                          (table->ordered || options->sort == SORT_INCLUSIVE);
    if (is_of_metric(column, options))
        return is_lesser && !table->ordered ? SPARE_OTHER_ORDER : SPARE_NEVER;
    if (table->counted && is_lesser)
        return SPARE_DETAIL;
    if (column_is_counted(column))
        return SPARE_COUNTER;
    return column->group ? SPARE_OTHER_METRIC : SPARE_NEVER;
}

static void mark_spare_columns(struct table *table, const struct report_options *options)
{
    for (struct column *column = table->columns; column < table->columns + table->column_count; column++)
        if (column_is_sum(column))
            column->spare = spare_of(table, column, options);
}

void table_shape(struct table *table, const struct report_options *options, bool for_people)
{
    if (!table->ordered)
        rows_sort(table->rows, table->row_count, options->sort,
                  table->sorts_by_cpu && options->metric == METRIC_WALL ? METRIC_CPU : options->metric);
    keep_rows(table, table->limited ? SIZE_MAX : row_limit(table, options, for_people), for_people);
    choose_columns(table, options->columns, for_people);
    if (!options->columns)
        mark_spare_columns(table, options);
}
