/* The views `tree` and `bottom-up`. */
#include "output/views/tree.h"

#include "base/memory.h"

#include <string.h>

enum { DEPTH = TREE_DEPTH_CELL, MODULE, LANGUAGE };
enum {
    SMALLEST_SHARE = 100, /* without --limit, people see the calls that have a hundredth of the time */
    WIDEST_BRANCHES = 28, /* deeper rows keep the last of their branches, and show their depth */
    CHAIN_END_DOWN = 15,
    CHAIN_END_UP = 4,
};

static const struct column columns[] = {
    SUM_COLUMNS,
    {.key = "depth", .kind = COLUMN_COUNT, .cell = DEPTH, .audience = FOR_PROGRAMS},
    {.key = "name", .heading = "function", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "module", .kind = COLUMN_TEXT, .cell = MODULE, .audience = FOR_PROGRAMS},
    {.key = "language", .kind = COLUMN_TEXT, .cell = LANGUAGE, .audience = FOR_PROGRAMS},
    {0},
};

struct tree_layout {
    struct table *table;
    const struct selection *selection;
    struct tree *tree;
    enum metric metric;
    bool for_people;
    uint32_t chain_end; /* of a long chain of single calls, people see this many at each end; 0: all */
    bool *shown;        /* by node */
    char *branches;     /* what is drawn before the rows under the last node */
    size_t *widths;     /* by node: how much of `branches` its children have */
    uint32_t *rows;     /* by node: the row that it is part of, or NO_ID */
};

static uint64_t node_ns(const struct tree_layout *layout, uint32_t node)
{
    return weight_ns(&layout->tree->nodes[node].inclusive, layout->metric);
}

/* A parent weighs no less than its child and has a lower id, so the first N nodes always form a tree. */
static int compare_nodes(const void *left, const void *right, void *context)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = COMPARE(node_ns(context, b), node_ns(context, a));
    return order ? order : COMPARE(a, b);
}

static void choose_nodes(struct tree_layout *layout, const struct report_options *options)
{
    size_t count = layout->tree->count - 1, limit = row_limit(layout->table, options, false);
    uint64_t smallest_ns = layout->for_people && !options->limited ? node_ns(layout, 0) / SMALLEST_SHARE : 0;
    SCOPED(free_memory) uint32_t *nodes = allocate(count, sizeof *nodes);
    for (uint32_t i = 0; i < count; i++)
        nodes[i] = i + 1;
    if (limit < count)
        qsort_r(nodes, count, sizeof *nodes, compare_nodes, layout);
    for (size_t i = 0; i < count; i++) {
        layout->shown[nodes[i]] = i < limit && node_ns(layout, nodes[i]) >= smallest_ns;
        layout->table->left_out += !layout->shown[nodes[i]];
    }
}

/* This node or the first of its later siblings that is shown; or NO_ID. */
static uint32_t first_shown(const struct tree_layout *layout, uint32_t node)
{
    while (node != NO_ID && !layout->shown[node])
        node = layout->tree->nodes[node].next_sibling;
    return node;
}

/* Its one child that is shown, or NO_ID. */
static uint32_t only_child(const struct tree_layout *layout, uint32_t node)
{
    uint32_t child = first_shown(layout, layout->tree->nodes[node].first_child);
    return child != NO_ID && first_shown(layout, layout->tree->nodes[child].next_sibling) == NO_ID ? child
                                                                                                   : NO_ID;
}

/* A chain of single calls moves right by one column a call, and a fork by three. Returns the new width. */
static size_t draw_branches(struct tree_layout *layout, uint32_t id, bool is_only, struct row *row)
{
    const struct tree_node *node = &layout->tree->nodes[id];
    bool is_last = first_shown(layout, node->next_sibling) == NO_ID;
    const char *before = is_last ? "`- " : "|- ", *below = is_last ? "   " : "|  ";
    if (node->depth == 1 || is_only)
        before = below = node->depth == 1 ? "" : " ";

    char *end = stpcpy(layout->branches + layout->widths[node->parent], before);
    size_t width = (size_t)(end - layout->branches);
    if (width <= WIDEST_BRANCHES)
        row->prefix = table_text(layout->table, "%s", layout->branches);
    else
        row->prefix =
            table_text(layout->table, "[%4u] %s", node->depth, end - WIDEST_BRANCHES + strlen("[1234] "));
    stpcpy(layout->branches + layout->widths[node->parent], below);
    return width;
}

/* Makes one row of `count` single calls from `node` on. Returns the last. */
static uint32_t fold(const struct tree_layout *layout, uint32_t node, uint32_t count, struct row *row)
{
    while (--count > 0) {
        node = only_child(layout, node);
        layout->rows[node] = (uint32_t)layout->table->row_count - 1;
        weight_add(&row->sum.exclusive, tree_exclusive(layout->tree, node));
    }
    return node;
}

/* The number of single calls from `node` on: all, or only those of its own function. */
static uint32_t chain_length(const struct tree_layout *layout, uint32_t node, bool recursive)
{
    uint32_t length = 0, label = layout->tree->nodes[node].label;
    for (; node != NO_ID && (!recursive || layout->tree->nodes[node].label == label);
         node = only_child(layout, node))
        length++;
    return length;
}

/* Direct recursion is one row, and so is the middle of a long chain. Returns the last node in the row. */
static uint32_t abridge(const struct tree_layout *layout, uint32_t node, uint32_t rows_in_chain,
                        struct row *row)
{
    uint32_t rest =
        layout->chain_end && rows_in_chain == layout->chain_end ? chain_length(layout, node, false) : 0;
    uint32_t count = chain_length(layout, node, true);
    count = count < 3 ? 1 : count; /* two in a row are usually a wrapper and its function, not recursion */
    if (rest > count + layout->chain_end + 1) {
        count = rest - layout->chain_end;
        row->name = table_text(layout->table, "(%s more frames)", figure_count(count).text);
        row->style = ROW_FAINT;
    } else if (count > 1) {
        row->name = table_text(layout->table, "%s (%s deep)", row->name, figure_count(count).text);
    }
    return fold(layout, node, count, row);
}

static struct row row_of(const struct selection *selection, const struct walked_node *node)
{
    const struct label *label = &selection->labels[node->label];
    return (struct row){.name = label->name,
                        .sum = node->sum,
                        .cells = {[DEPTH].number = node->depth - 1,
                                  [MODULE].text = label->module,
                                  [LANGUAGE].text = label->language}};
}

static void add_rows(struct tree_layout *layout)
{
    uint32_t previous = 0, rows_in_chain = 0;
    for (uint32_t id = tree_next(layout->tree, 0, true); id != NO_ID;
         id = tree_next(layout->tree, id, layout->shown[id])) {
        if (!layout->shown[id])
            continue;
        const struct tree_node *node = &layout->tree->nodes[id];
        struct sum sum = {*tree_exclusive(layout->tree, id), node->inclusive};
        struct row plain = row_of(layout->selection, &(struct walked_node){node->label, node->depth, sum});
        struct row *row = table_add(layout->table, &plain);
        layout->rows[id] = (uint32_t)layout->table->row_count - 1;
        if (!layout->for_people)
            continue;
        bool is_only = previous == node->parent && only_child(layout, previous) == id;
        rows_in_chain = is_only && previous ? rows_in_chain + 1 : 0;
        size_t width = draw_branches(layout, id, is_only, row);
        previous = id = abridge(layout, id, rows_in_chain, row);
        layout->widths[id] = width;
    }
}

/* The drawn branches take room, so people see only the chosen metric's columns. */
static void choose_figures(struct table *table, enum metric metric, enum tree_direction direction)
{
    if (direction == TREE_TOP_DOWN) {
        table_show(table, metric == METRIC_WALL ? "cpu" : "wall", FOR_PROGRAMS);
        return;
    }
    for (struct column *column = table->columns; column < table->columns + table->column_count; column++)
        if (column->kind == COLUMN_EXCLUSIVE) {
            column->audience = FOR_PROGRAMS;
        } else if (column->kind == COLUMN_INCLUSIVE) {
            column->heading = column->group;
            column->group = NULL;
        }
}

static uint32_t *lay_out(struct table *table, const struct view_request *request, struct tree *tree,
                         uint32_t chain_end)
{
    const struct report_options *options = request->options;
    SCOPED(free_memory) bool *shown = allocate(tree->count, sizeof *shown);
    SCOPED(free_memory) size_t *widths = allocate(tree->count, sizeof *widths);
    SCOPED(free_memory) char *branches = allocate(tree->count, sizeof "|- ");
    struct tree_layout layout = {
        .table = table,
        .selection = request->selection,
        .tree = tree,
        .metric = options->metric,
        .for_people = request->for_people,
        .shown = shown,
        .branches = branches,
        .widths = widths,
        .chain_end = options->limited ? 0 : chain_end,
        .rows = allocate(tree->count, sizeof(uint32_t)),
    };
    for (uint32_t id = 0; id < tree->count; id++)
        layout.rows[id] = NO_ID;
    if (options->sort != SORT_NAME)
        tree_sort_by_weight(tree, options->metric);
    choose_nodes(&layout, options);
    add_rows(&layout);
    return layout.rows;
}

uint32_t *tree_add_rows(struct table *table, const struct view_request *request, struct tree *tree)
{
    return lay_out(table, request, tree, CHAIN_END_DOWN);
}

struct streamed_tree {
    const struct selection *selection;
    struct tree_walk *walk;
};

static bool next_row(void *source, struct row *row)
{
    struct streamed_tree *tree = source;
    struct walked_node node;
    if (!tree_walk_next(tree->walk, &node))
        return false;
    *row = row_of(tree->selection, &node);
    return true;
}

static void end_stream(void *source)
{
    tree_walk_destroy(((struct streamed_tree *)source)->walk);
    free(source);
}

/* A limit has to weigh all nodes first, and each counter takes a pass over all rows. */
static bool can_stream(const struct table *table, const struct view_request *request)
{
    return !request->for_people && row_limit(table, request->options, false) == SIZE_MAX &&
           request->selection->profile->run.counter_count == 0;
}

static void fill(struct table *table, const struct view_request *request, enum tree_direction direction)
{
    const struct report_options *options = request->options;
    choose_figures(table, options->metric, direction);
    table->ordered = table->limited = true;
    if (can_stream(table, request)) {
        struct streamed_tree source = {
            request->selection,
            tree_walk_create(request->selection, direction, options->sort == SORT_NAME, options->metric)};
        table->stream = (struct row_stream){next_row, end_stream, duplicate(&source, sizeof source)};
        return;
    }
    struct tree *tree = tree_create(request->selection, direction);
    free(lay_out(table, request, tree, direction == TREE_TOP_DOWN ? CHAIN_END_DOWN : CHAIN_END_UP));
    tree_destroy(tree);
}

static bool fill_top_down(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    fill(table, request, TREE_TOP_DOWN);
    return true;
}

static bool fill_bottom_up(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    table_title(table, "Where the time was spent, each function followed by its callers");
    fill(table, request, TREE_BOTTOM_UP);
    return true;
}

const struct view tree_view = {
    .name = "tree",
    .description = "the call tree, from the roots down",
    .columns = columns,
    .fill = fill_top_down,
    .idle_apart = true,
};

const struct view bottom_up_view = {
    .name = "bottom-up",
    .description = "where the time was spent, and the callers that led there",
    .columns = columns,
    .fill = fill_bottom_up,
    .idle_apart = true,
};
