#include "base/memory.h"
#include "base/scope.h"
#include "output/view.h"
#include "output/views/background_waits.h"
#include "output/views/thread_starts.h"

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
    SCOPED(free_memory)
    uint64_t *unranked_ns = request->for_people && !options->sorted && options->metric == METRIC_WALL
                                ? background_waits_by_label(selection)
                                : NULL;
    SCOPED(free_memory) bool *left_out = thread_starts_left_out(selection, options, request->for_people);
    for (uint32_t id = 0; id < selection->label_count; id++) {
        const struct label *label = &selection->labels[id];
        if (weight_is_zero(&sums[id].inclusive) || left_out[id])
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
