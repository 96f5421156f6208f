#include "aggregate/selection/kernel_frames.h"
#include "base/scope.h"
#include "base/text.h"
#include "output/view.h"

enum { MODULE, SOURCE_FILE, LINE, LANGUAGE };

static const struct column columns[] = {
    SUM_COLUMNS,
    {.key = "name", .heading = "function", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "module", .kind = COLUMN_TEXT, .cell = MODULE, .optional = true},
    {.key = "file", .kind = COLUMN_TEXT, .cell = SOURCE_FILE, .audience = FOR_PROGRAMS, .elastic = true},
    {.key = "line", .kind = COLUMN_ID, .cell = LINE, .audience = FOR_PROGRAMS},
    {.key = "language", .kind = COLUMN_TEXT, .cell = LANGUAGE, .audience = FOR_NOBODY},
    {0},
};

static const char *language_of(const struct profile *profile, const struct label *label)
{
    const struct profile_function *function =
        label->function == NO_ID ? NULL : &profile->functions[label->function];
    if (!function || function->module == NO_ID)
        return NULL;
    if (function_is_kernel(profile, function))
        return "kernel";
    if (profile->modules[function->module].kind == MODULE_PYTHON)
        return "python";
    return text_ends_with(function->file, ".go") ? "go" : "native";
}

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
        row->cells[LANGUAGE].text = language_of(selection->profile, label);
        if (label->function != NO_ID && *selection->profile->functions[label->function].file) {
            row->cells[SOURCE_FILE].text = selection->profile->functions[label->function].file;
            row->cells[LINE].number = selection->profile->functions[label->function].line;
        }
    }
    if (profile_has_kernel(selection->profile))
        table_show(table, "language", FOR_PROGRAMS);
    return true;
}

const struct view functions_view = {
    .name = "functions",
    .description = "exclusive and inclusive time of each function",
    .columns = columns,
    .fill = fill,
    .idle_apart = true,
};
