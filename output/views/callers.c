#include "base/memory.h"
#include "output/view.h"

enum { RELATION, MODULE, LANGUAGE };
enum { ROWS_PER_SIDE = 15 };

static const struct column columns[] = {
    SUM_COLUMNS,
    {.key = "relation", .kind = COLUMN_TEXT, .cell = RELATION, .audience = FOR_PROGRAMS},
    {.key = "name", .heading = "function", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "module", .kind = COLUMN_TEXT, .cell = MODULE, .optional = true},
    {.key = "language", .kind = COLUMN_TEXT, .cell = LANGUAGE, .audience = FOR_PROGRAMS},
    {0},
};

static struct row *add_row(struct table *table, const struct label *label, const struct sum *sum,
                           const char *relation)
{
    return table_add(table, &(struct row){.name = label->name,
                                          .sum = *sum,
                                          .cells = {[RELATION].text = relation,
                                                    [MODULE].text = label->module,
                                                    [LANGUAGE].text = label->language}});
}

static void add_side(struct table *table, const struct view_request *request, const struct sum *sums,
                     const char *relation, const char *heading)
{
    const struct report_options *options = request->options;
    table_add(table, &(struct row){.name = heading, .style = ROW_HEADING});
    size_t first = table->row_count, limit = row_limit(table, options, request->for_people);
    for (uint32_t id = 0; id < request->selection->label_count; id++)
        if (!weight_is_zero(&sums[id].inclusive))
            add_row(table, &request->selection->labels[id], &sums[id], relation);

    size_t count = table->row_count - first;
    rows_sort(&table->rows[first], count, options->sort == SORT_NAME ? SORT_NAME : SORT_INCLUSIVE,
              options->metric);
    table->left_out += count - MIN(count, limit);
    table->row_count = count ? first + MIN(count, limit) : first - 1;
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    const struct selection *selection = request->selection;
    uint32_t label;
    if (!selection_find_label(selection, request->argument, &label, err))
        return false;
    SCOPED(free_memory) struct sum *own = sums_by_label(selection);
    SCOPED(free_memory) struct sum *callers = sums_by_neighbour(selection, label, NEIGHBOUR_CALLER);
    SCOPED(free_memory) struct sum *callees = sums_by_neighbour(selection, label, NEIGHBOUR_CALLEE);

    table->limit = ROWS_PER_SIDE;
    table->ordered = table->limited = true;
    add_side(table, request, callers, "caller", "Its time, by caller:");
    table_add(table, &(struct row){.name = "The function:", .style = ROW_HEADING});
    add_row(table, &selection->labels[label], &own[label], "self")->style = ROW_MARKED;
    add_side(table, request, callees, "callee", "Its calls, by callee:");
    return true;
}

const struct view callers_view = {
    .name = "callers",
    .argument = "FUNCTION",
    .description = "who calls a function, and what it calls",
    .columns = columns,
    .fill = fill,
};
