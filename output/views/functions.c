#include "base/scope.h"
#include "output/view.h"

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

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    const struct selection *selection = request->selection;
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    for (uint32_t id = 0; id < selection->label_count; id++) {
        const struct label *label = &selection->labels[id];
        if (weight_is_zero(&sums[id].inclusive))
            continue;
        struct row *row = table_add(table, &(struct row){.name = label->name, .sum = sums[id]});
        row->cells[MODULE].text = label->module;
        row->cells[LANGUAGE].text = label->language;
        if (label->function != NO_ID && *selection->profile->functions[label->function].file) {
            row->cells[SOURCE_FILE].text = selection->profile->functions[label->function].file;
            row->cells[LINE].number = selection->profile->functions[label->function].line;
        }
    }
    return true;
}

const struct view functions_view = {
    .name = "functions",
    .description = "exclusive and inclusive time of each function",
    .columns = columns,
    .fill = fill,
    .idle_apart = true,
};
