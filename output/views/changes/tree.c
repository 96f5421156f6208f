/* The view `tree` of a comparison: one tree of both sides' calls, laid out as that of a single run. */
#include "output/views/tree.h"

#include "base/memory.h"
#include "output/views/changes/rows.h"

#include <math.h>

static const struct column columns[] = {
    CHANGE_COLUMNS,
    {.key = "depth", .kind = COLUMN_COUNT, .cell = VIEW_CELL, .audience = FOR_PROGRAMS},
    {.key = "name", .heading = "function", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "where", .kind = COLUMN_TEXT, .cell = DETAIL, .audience = FOR_PROGRAMS},
    DUE_TO_COLUMN,
    {0},
};

static void clear_union(struct selection *both)
{
    for (uint32_t id = 0; id < both->path_count; id++)
        free((void *)both->paths[id].steps);
    free(both->paths);
    free(both->labels);
    free(both->entries);
}

/* Weights become wall time in the comparison's unit, so that both sides count alike: in nanoseconds, or in
 * thousandths of an event. */
static void add_side(struct selection *both, const struct change_request *request, enum side side)
{
    const struct comparison *comparison = request->comparison;
    const struct selection *selection = comparison->selections[side];
    double scale = request->metric == METRIC_COUNT ? 1e3 * part_scale(comparison, side, PART_EVENTS)
                                                   : 1e9 * comparison->scales[side];
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        double amount = (double)weight_ns(&entry->weight, request->metric) * scale;
        if (!(request->for_people && comparison->is_idle[side][i]))
            *APPEND(both->entries, both->entry_count) =
                (struct selection_entry){.path = both->path_count + entry->path,
                                         .weight = {.samples = 1, .wall_ns = (uint64_t)fmin(amount, 0x1p62)}};
    }
    for (uint32_t id = 0; id < selection->path_count; id++) {
        struct path path = selection->paths[id];
        struct path_step *steps = allocate(path.depth, sizeof *steps);
        for (uint32_t level = 0; level < path.depth; level++)
            steps[level].label = comparison->pair_of[side][path.steps[level].label];
        path.steps = steps;
        *APPEND(both->paths, both->path_count) = path;
    }
}

/* Its labels are the comparison's pairs. It has only what a tree is made from. */
static struct selection union_of_sides(const struct change_request *request)
{
    const struct comparison *comparison = request->comparison;
    struct selection both = {0};
    for (uint32_t id = 0; id < comparison->pair_count; id++)
        *APPEND(both.labels, both.label_count) =
            (struct label){comparison->pairs[id].name, NO_ID, .module = comparison->pairs[id].detail};
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        add_side(&both, request, side);
    return both;
}

/* Follows a path of either side through the tree. */
struct node_finder {
    const struct comparison *comparison;
    struct intern_table calls; /* parent and label, entered in the order of the nodes */
    const uint32_t *rows;      /* by node */
    uint32_t node;
};

static uint32_t row_at(void *context, enum side side, const struct selection_entry *entry, uint32_t level)
{
    struct node_finder *finder = context;
    uint32_t call[] = {level ? finder->node : 0, comparison_pair_at(finder->comparison, side, entry, level)};
    finder->node = intern_find(&finder->calls, call, sizeof call);
    return finder->node == NO_ID ? NO_ID : finder->rows[finder->node];
}

static bool fill(struct table *table, const struct change_request *request, struct error *err)
{
    (void)err;
    SCOPED(clear_union) struct selection both = union_of_sides(request);
    struct tree *tree = tree_create(&both, TREE_TOP_DOWN);
    struct report_options options = *request->options;
    options.metric = METRIC_WALL;
    SCOPED(destroy_table) struct table *layout = table_create(NULL, &both.total);
    SCOPED(free_memory)
    uint32_t *rows =
        tree_add_rows(layout, &(struct view_request){&both, &options, NULL, request->for_people}, tree);

    struct node_finder finder = {request->comparison, .rows = rows};
    SCOPED(free_memory) const char **modules = allocate(layout->row_count, sizeof *modules);
    for (const struct tree_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        uint32_t id =
            intern(&finder.calls, (uint32_t[]){node->parent, node->label}, 2 * sizeof(uint32_t), NULL);
        if (rows[id] != NO_ID)
            modules[rows[id]] = both.labels[node->label].module;
    }
    SCOPED(free_memory)
    struct sum_estimate *estimates =
        estimate_rows(request->comparison,
                      &(struct row_grouping){row_at, &finder, (uint32_t)layout->row_count, false, NULL});
    for (size_t i = 0; i < layout->row_count; i++) {
        const struct row *drawn = &layout->rows[i];
        struct row_change change = row_change_of(request, &estimates[i], drawn->name, modules[i]);
        change.view_cell = drawn->cells[TREE_DEPTH_CELL];
        add_change(table, request, &change)->prefix =
            drawn->prefix ? table_text(table, "%s", drawn->prefix) : NULL;
    }
    table->left_out = layout->left_out;
    intern_clear(&finder.calls);
    tree_destroy(tree);
    return true;
}

const struct change_view tree_changes = {"tree", SUBJECT_FUNCTIONS, columns, fill, .has_one_time = true};
