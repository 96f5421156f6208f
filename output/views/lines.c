#include "aggregate/annotate/lines.h"

#include "base/memory.h"
#include "output/views/listing.h"

enum { WHERE, SOURCE_FILE, LINE, MODULE, LANGUAGE };

/* The line comes first and is never cut, so that editors can jump to it. */
static const struct column columns[] = {
    {.key = "where", .heading = "line", .kind = COLUMN_TEXT, .cell = WHERE, .audience = FOR_PEOPLE},
    SUM_COLUMNS,
    {.key = "name", .heading = "function", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "file", .kind = COLUMN_TEXT, .cell = SOURCE_FILE, .audience = FOR_PROGRAMS},
    {.key = "line", .kind = COLUMN_ID, .cell = LINE, .audience = FOR_PROGRAMS},
    {.key = "module", .kind = COLUMN_TEXT, .cell = MODULE, .audience = FOR_PROGRAMS},
    {.key = "language", .kind = COLUMN_TEXT, .cell = LANGUAGE, .audience = FOR_PROGRAMS},
    {0},
};

/* Each file's path as it is shown, looked for once. */
struct shown_paths {
    struct intern_table files;
    const char **paths;
    uint32_t count;
};

static const char *shown_path(struct shown_paths *shown, struct table *table,
                              const struct view_request *request, const struct line_sum *line)
{
    uint32_t id = intern(&shown->files, (const void *)&line->file, sizeof line->file, NULL);
    if (id == shown->count) {
        struct source_search search = listing_sources(request).search;
        SCOPED(free_memory)
        char *moved = source_file_locate(request->selection->profile, line->module, line->file, &search);
        *APPEND(shown->paths, shown->count) = listing_path(table, request, moved ?: line->file);
    }
    return shown->paths[id];
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    uint32_t count;
    SCOPED(free_memory) struct line_sum *lines = sums_by_line(request->selection, &count);
    struct shown_paths shown = {0};
    for (uint32_t id = 0; id < count; id++) {
        const struct line_sum *line = &lines[id];
        const struct label *label = &request->selection->labels[line->label];
        struct row *row = table_add(table, &(struct row){.name = label->name, .sum = line->sum});
        row->cells[MODULE].text = label->module;
        row->cells[LANGUAGE].text = label->language;
        row->cells[LINE].number = line->line;
        row->cells[WHERE].text = "(no line)";
        if (line->line == 0)
            continue;
        row->cells[SOURCE_FILE].text = shown_path(&shown, table, request, line);
        if (request->for_people)
            row->cells[WHERE].text = table_text(table, "%s:%u:", row->cells[SOURCE_FILE].text, line->line);
    }
    if (count > 0 && shown.count == 0)
        table_note(table,
                   "No sampled code has line numbers: they take debug information (-g, or --debug-dir).");
    intern_clear(&shown.files);
    free((void *)shown.paths);
    return true;
}

const struct view lines_view = {
    .name = "lines",
    .description = "the hottest source lines, for an editor to jump to",
    .columns = columns,
    .fill = fill,
    .idle_apart = true,
};
