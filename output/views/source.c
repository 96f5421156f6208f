#include "aggregate/annotate/source.h"

#include "aggregate/selection/kernel_frames.h"
#include "output/views/listing.h"

#include <string.h>

enum { LINE = LISTING_MARK + 1, TEXT, SOURCE_FILE, CALLS, CALLEE, INLINED, CHANGED };

/* For people the text is the row's name, so that no choice of columns loses it. */
static const struct column columns[] = {
    SUM_COLUMNS,
    LISTING_MARK_COLUMN,
    {.key = "name", .heading = " line  source", .kind = COLUMN_NAME, .holds_code = true},
    {.key = "file", .kind = COLUMN_TEXT, .cell = SOURCE_FILE, .audience = FOR_PROGRAMS},
    {.key = "line", .kind = COLUMN_ID, .cell = LINE, .audience = FOR_PROGRAMS},
    {.key = "source", .kind = COLUMN_TEXT, .cell = TEXT, .audience = FOR_PROGRAMS},
    {.key = "calls",
     .heading = "mostly in",
     .kind = COLUMN_TEXT,
     .cell = CALLS,
     .audience = FOR_PEOPLE,
     .elastic = true,
     .optional = true},
    {.key = "callee", .kind = COLUMN_TEXT, .cell = CALLEE, .audience = FOR_PROGRAMS},
    {.key = "callee_inlined", .kind = COLUMN_FLAG, .cell = INLINED, .audience = FOR_PROGRAMS},
    {.key = "changed", .kind = COLUMN_FLAG, .cell = CHANGED, .audience = FOR_PROGRAMS},
    {0},
};

struct source_listing {
    struct table *table;
    const struct view_request *request;
    const char *function;
    struct main_callee main_callee;
};

static void add_line(struct source_listing *listing, const struct annotated_line *line, const char *path,
                     bool changed)
{
    struct table *table = listing->table;
    struct row *row = table_add(table, &(struct row){.name = listing->function, .sum = line->sum});
    row->cells[SOURCE_FILE].text = line->line ? path : NULL;
    row->cells[LINE].number = line->line;
    row->cells[CHANGED].number = changed;
    if (line->text)
        row->cells[TEXT].text = table_text(table, "%s", line->text);
    if (listing->request->for_people) {
        row->prefix =
            line->line ? table_text(table, "%5u%s", line->line, line->text && *line->text ? "  " : "") : NULL;
        row->name = line->line ? row->cells[TEXT].text ?: "" : "(no line)";
    }
    if (line->callee.label == NO_ID)
        return;
    const char *callee = listing->request->selection->labels[line->callee.label].name;
    row->cells[CALLEE].text = callee;
    row->cells[INLINED].number = line->callee.inlined;
    row->cells[CALLS].text = table_text(table, "%s%s", callee, line->callee.inlined ? " (inlined)" : "");
    if (callee_outweighs(&line->callee, &listing->main_callee) &&
        !label_is_kernel(listing->request->selection, line->callee.label))
        listing->main_callee = line->callee;
}

static void add_file(struct source_listing *listing, const struct annotated_file *file, bool with_heading)
{
    struct table *table = listing->table;
    const char *path = listing_describe_file(table, listing->request, file, !with_heading);
    const char *warning = annotated_file_warning(file);
    if (with_heading && *file->path)
        table_add(table, &(struct row){.name = path, .style = ROW_HEADING});
    for (size_t i = 0; i < file->line_count; i++)
        add_line(listing, &file->lines[i], path, warning);
}

static void note_missing_lines(struct table *table, const struct selection *selection, uint32_t label)
{
    const struct profile *profile = selection->profile;
    const struct profile_module *module = profile->modules, *end = module + profile->module_count;
    while (module < end && strcmp(module->name, selection->labels[label].module) != 0)
        module++;
    if (label_is_kernel(selection, label))
        table_note(table, "It is in the kernel, for which stakeout has no source.");
    else if (module < end && module->kind == MODULE_ANONYMOUS)
        table_note(table, "It has no line numbers: it is generated code, and the perf map gives none.");
    else if (module < end && module->kind == MODULE_PYTHON)
        table_note(table, "It has no line numbers: it is built into Python. --native shows what it runs.");
    else if (module < end && module->kind == MODULE_JAVA)
        table_note(table,
                   "It has no line numbers: its class has none, or the JIT has kept none where it ran.");
    else if (module < end && *module->advice)
        table_note(table, "It has no line numbers. %s: %s", module->name, module->advice);
    else
        table_note(table, "It has no line numbers: they take debug information (-g, or --debug-dir). "
                          "--view disasm works without.");
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    SCOPED(listed_function_clear) struct listed_function listed = {0};
    if (!listed_function_find(&listed, table, request, err))
        return false;
    const struct selection *selection = listed.selection;
    SCOPED(source_texts_clear) struct source_texts texts = listing_sources(request);
    SCOPED(annotated_source_clear)
    struct annotated_source source = annotate_source(selection, listed.label, &texts);
    struct source_listing listing = {table, request, selection->labels[listed.label].name,
                                     .main_callee.label = NO_ID};
    size_t file_count = source.file_count - (source.file_count && !*source.files[source.file_count - 1].path);

    table_title(table, "Source   %s", listing.function);
    for (size_t i = 0; i < source.file_count; i++)
        add_file(&listing, &source.files[i], file_count > 1);
    if (file_count == 0)
        note_missing_lines(table, selection, listed.label);
    else if (listing.main_callee.label != NO_ID)
        table_note(table, "To go down%s: --view 'source=%s'",
                   listing.main_callee.inlined ? " into inlined code" : "",
                   selection->labels[listing.main_callee.label].name);
    listing_finish(table, request, source.recursive);
    return true;
}

const struct view source_view = {
    .name = "source",
    .argument = "FUNCTION",
    .description = "a function's source, with the time of each line",
    .columns = columns,
    .fill = fill,
    .needs_archive = true,
};
