/* The views `tree` and `bottom-up`. */
#include "aggregate/tree.h"

#include "base/memory.h"
#include "output/view.h"

#include <string.h>

enum { DEPTH, MODULE };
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
    {0},
};

struct walk {
    struct table *table;
    const struct selection *selection;
    struct tree *tree;
    enum metric metric;
    bool for_people;
    uint32_t chain_end; /* of a long chain of single calls, people see this many at each end; 0: all */
    bool *shown;        /* by node */
    char *branches;     /* what is drawn before the rows under the last node */
    size_t *widths;     /* by node: how much of `branches` its children have */
};

static uint64_t node_ns(const struct walk *walk, uint32_t node)
{
    return weight_ns(&walk->tree->nodes[node].sum.inclusive, walk->metric);
}

/* A parent weighs no less than its child and has a lower id, so the first N nodes always form a tree. */
static int compare_nodes(const void *left, const void *right, void *context)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = COMPARE(node_ns(context, b), node_ns(context, a));
    return order ? order : COMPARE(a, b);
}

static void choose_nodes(struct walk *walk, const struct report_options *options)
{
    size_t count = walk->tree->count - 1, limit = row_limit(walk->table, options, false);
    uint64_t smallest_ns = walk->for_people && !options->limited ? node_ns(walk, 0) / SMALLEST_SHARE : 0;
    SCOPED(free_memory) uint32_t *nodes = allocate(count, sizeof *nodes);
    for (uint32_t i = 0; i < count; i++)
        nodes[i] = i + 1;
    if (limit < count)
        qsort_r(nodes, count, sizeof *nodes, compare_nodes, walk);
    for (size_t i = 0; i < count; i++) {
        walk->shown[nodes[i]] = i < limit && node_ns(walk, nodes[i]) >= smallest_ns;
        walk->table->left_out += !walk->shown[nodes[i]];
    }
}

/* This node or the first of its later siblings that is shown; or NO_ID. */
static uint32_t first_shown(const struct walk *walk, uint32_t node)
{
    while (node != NO_ID && !walk->shown[node])
        node = walk->tree->nodes[node].next_sibling;
    return node;
}

/* Its one child that is shown, or NO_ID. */
static uint32_t only_child(const struct walk *walk, uint32_t node)
{
    uint32_t child = first_shown(walk, walk->tree->nodes[node].first_child);
    return child != NO_ID && first_shown(walk, walk->tree->nodes[child].next_sibling) == NO_ID ? child
                                                                                               : NO_ID;
}

/* A chain of single calls moves right by one column a call, and a fork by three. Returns the new width. */
static size_t draw_branches(struct walk *walk, uint32_t id, bool is_only, struct row *row)
{
    const struct tree_node *node = &walk->tree->nodes[id];
    bool is_last = first_shown(walk, node->next_sibling) == NO_ID;
    const char *before = is_last ? "`- " : "|- ", *below = is_last ? "   " : "|  ";
    if (node->depth == 1 || is_only)
        before = below = node->depth == 1 ? "" : " ";

    char *end = stpcpy(walk->branches + walk->widths[node->parent], before);
    size_t width = (size_t)(end - walk->branches);
    if (width <= WIDEST_BRANCHES)
        row->prefix = table_text(walk->table, "%s", walk->branches);
    else
        row->prefix =
            table_text(walk->table, "[%4u] %s", node->depth, end - WIDEST_BRANCHES + strlen("[1234] "));
    stpcpy(walk->branches + walk->widths[node->parent], below);
    return width;
}

/* Makes one row of `count` single calls from `node` on. Returns the last. */
static uint32_t fold(const struct walk *walk, uint32_t node, uint32_t count, struct row *row)
{
    while (--count > 0) {
        node = only_child(walk, node);
        weight_add(&row->sum.exclusive, &walk->tree->nodes[node].sum.exclusive);
    }
    return node;
}

/* The number of single calls from `node` on: all, or only those of its own function. */
static uint32_t chain_length(const struct walk *walk, uint32_t node, bool recursive)
{
    uint32_t length = 0, label = walk->tree->nodes[node].label;
    for (; node != NO_ID && (!recursive || walk->tree->nodes[node].label == label);
         node = only_child(walk, node))
        length++;
    return length;
}

/* Direct recursion is one row, and so is the middle of a long chain. Returns the last node in the row. */
static uint32_t abridge(const struct walk *walk, uint32_t node, uint32_t rows_in_chain, struct row *row)
{
    uint32_t rest = walk->chain_end && rows_in_chain == walk->chain_end ? chain_length(walk, node, false) : 0;
    uint32_t count = chain_length(walk, node, true);
    count = count < 3 ? 1 : count; /* two are mostly a wrapper and the function of the same name */
    if (rest > count + walk->chain_end + 1) {
        count = rest - walk->chain_end;
        row->name = table_text(walk->table, "(%s more frames)", figure_count(count).text);
        row->style = ROW_FAINT;
    } else if (count > 1) {
        row->name = table_text(walk->table, "%s (%s deep)", row->name, figure_count(count).text);
    }
    return fold(walk, node, count, row);
}

static void add_rows(struct walk *walk)
{
    uint32_t previous = 0, rows_in_chain = 0;
    for (uint32_t id = tree_next(walk->tree, 0, true); id != NO_ID;
         id = tree_next(walk->tree, id, walk->shown[id])) {
        if (!walk->shown[id])
            continue;
        const struct tree_node *node = &walk->tree->nodes[id];
        const struct label *label = &walk->selection->labels[node->label];
        struct row *row = table_add(walk->table, &(struct row){.name = label->name, .sum = node->sum});
        row->cells[DEPTH].number = node->depth - 1;
        row->cells[MODULE].text = label->module;
        if (!walk->for_people)
            continue;
        bool is_only = previous == node->parent && only_child(walk, previous) == id;
        rows_in_chain = is_only && previous ? rows_in_chain + 1 : 0;
        size_t width = draw_branches(walk, id, is_only, row);
        previous = id = abridge(walk, id, rows_in_chain, row);
        walk->widths[id] = width;
    }
}

/* Branches take room, so people see fewer figures: those of the metric. */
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

static void fill(struct table *table, const struct view_request *request, enum tree_direction direction)
{
    const struct report_options *options = request->options;
    struct tree *tree = tree_create(request->selection, direction);
    SCOPED(free_memory) bool *shown = allocate(tree->count, sizeof *shown);
    SCOPED(free_memory) size_t *widths = allocate(tree->count, sizeof *widths);
    SCOPED(free_memory) char *branches = allocate(tree->count, sizeof "|- ");
    struct walk walk = {
        .table = table,
        .selection = request->selection,
        .tree = tree,
        .metric = options->metric,
        .for_people = request->for_people,
        .shown = shown,
        .branches = branches,
        .widths = widths,
    };
    if (!options->limited)
        walk.chain_end = direction == TREE_TOP_DOWN ? CHAIN_END_DOWN : CHAIN_END_UP;
    if (options->sort != SORT_NAME)
        tree_sort_by_weight(tree, options->metric);
    choose_nodes(&walk, options);
    add_rows(&walk);
    choose_figures(table, options->metric, direction);
    table->ordered = table->limited = true;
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
