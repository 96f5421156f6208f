#include "base/memory.h"
#include "base/scope.h"
#include "output/view.h"
#include "output/views/background_waits.h"
#include "output/views/wait_sites.h"

enum { MODULE, SOURCE_FILE, LINE, LANGUAGE };

static const struct column columns[] = {
    SUM_COLUMNS,
    {.key = "name", .heading = "function", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "module", .kind = COLUMN_TEXT, .cell = MODULE, .optional = true},
    {.key = "file", .kind = COLUMN_TEXT, .cell = SOURCE_FILE, .audience = FOR_PROGRAMS, .elastic = true},
    {.key = "line", .kind = COLUMN_ID, .cell = LINE, .audience = FOR_PROGRAMS},
    {.key = "language", .kind = COLUMN_TEXT, .cell = LANGUAGE, .audience = FOR_PROGRAMS},
    {0},
};

enum { ABOVE_PROGRAM = 1, BELOW_PROGRAM = 2 };

/* By label: where the runtime's functions stand in the stacks that have any other. */
static unsigned char *find_positions(const struct selection *selection)
{
    unsigned char *positions = allocate(selection->label_count, sizeof *positions);
    for (uint32_t id = 0; id < selection->path_count; id++) {
        const struct path *path = &selection->paths[id];
        uint32_t first = 0;
        while (first < path->depth && is_runtime_step(selection, &path->steps[first]))
            first++;
        for (uint32_t level = 0; first < path->depth && level < path->depth; level++)
            positions[path->steps[level].label] |= level < first ? ABOVE_PROGRAM : BELOW_PROGRAM;
    }
    return positions;
}

static void note_unranked(struct table *table)
{
    const struct row *largest = table->rows;
    uint64_t total_ns = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        total_ns += table->rows[i].unranked_ns;
        largest = table->rows[i].unranked_ns > largest->unranked_ns ? &table->rows[i] : largest;
    }
    if (total_ns > 0)
        table_title(table, "Not ranked: %s of everyday waits, most in %s (--sort excl ranks them)",
                    figure_seconds((double)total_ns).text, largest->name);
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    const struct selection *selection = request->selection;
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    const struct report_options *options = request->options;
    bool wants_all = !request->for_people || (options->limited && options->limit == 0);
    SCOPED(free_memory)
    uint64_t *unranked_ns = request->for_people && !options->sorted && options->metric == METRIC_WALL
                                ? background_waits_by_label(selection)
                                : NULL;
    SCOPED(free_memory) unsigned char *positions = wants_all ? NULL : find_positions(selection);
    for (uint32_t id = 0; id < selection->label_count; id++) {
        const struct label *label = &selection->labels[id];
        bool only_starts_thread = positions && positions[id] == ABOVE_PROGRAM && label->function != NO_ID &&
                                  weight_is_zero(&sums[id].exclusive);
        if (weight_is_zero(&sums[id].inclusive) || only_starts_thread)
            continue;
        struct row *row = table_add(table, &(struct row){.name = label->name, .sum = sums[id]});
        row->unranked_ns = unranked_ns ? unranked_ns[id] : 0;
        row->cells[MODULE].text = label->module;
        row->cells[LANGUAGE].text = label->language;
        if (label->function != NO_ID && *selection->profile->functions[label->function].file) {
            row->cells[SOURCE_FILE].text = selection->profile->functions[label->function].file;
            row->cells[LINE].number = selection->profile->functions[label->function].line;
        }
    }
    note_unranked(table);
    return true;
}

const struct view functions_view = {
    .name = "functions",
    .description = "exclusive and inclusive time of each function",
    .columns = columns,
    .fill = fill,
    .idle_apart = true,
};
