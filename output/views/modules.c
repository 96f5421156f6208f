#include "output/view.h"

enum { PATH, BUILD_ID };

static const struct column columns[] = {
    SUM_COLUMNS,
    {.key = "name", .heading = "module", .kind = COLUMN_NAME},
    {.key = "path", .kind = COLUMN_TEXT, .cell = PATH, .audience = FOR_PROGRAMS, .elastic = true},
    {.key = "build_id", .kind = COLUMN_TEXT, .cell = BUILD_ID, .audience = FOR_PROGRAMS},
    {0},
};

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    const struct profile *profile = request->selection->profile;
    SCOPED(free_memory) struct sum *sums = sums_by_module(request->selection);
    SCOPED(intern_clear) struct intern_table names = {0};
    for (uint32_t id = 0; id < profile->module_count; id++) {
        const struct profile_module *module = &profile->modules[id];
        if (weight_is_zero(&sums[id].inclusive))
            continue;
        table_add(table,
                  &(struct row){.name = module->name,
                                .sum = sums[id],
                                .cells = {[PATH].text = module->path, [BUILD_ID].text = module->build_id}});
        intern_text(&names, module->name);
        if (*module->advice && weight_importance(&sums[id].exclusive, &table->total) >= 0.01)
            table_note(table, "%s: %s", module->name, module->advice);
    }
    if (names.count < table->row_count)
        table_show(table, "path", FOR_ALL);
    if (!weight_is_zero(&sums[profile->module_count].inclusive))
        table_add(table, &(struct row){.name = NO_MODULE_NAME, .sum = sums[profile->module_count]});
    return true;
}

const struct view modules_view = {
    .name = "modules",
    .description = "time in each program and library, and under it",
    .columns = columns,
    .fill = fill,
    .idle_apart = true,
};
