/* The view `source` of a comparison: the function's latest text, with each line's time on both sides. */
#include "aggregate/annotate/source.h"

#include "base/memory.h"
#include "base/text.h"
#include "output/views/changes/rows.h"

enum { LINE = VIEW_CELL, TEXT };

static const struct column columns[] = {
    CHANGE_COLUMNS,
    {.key = "name", .heading = " line  source", .kind = COLUMN_NAME, .holds_code = true},
    {.key = "where", .kind = COLUMN_TEXT, .cell = DETAIL, .audience = FOR_PROGRAMS},
    {.key = "line", .kind = COLUMN_ID, .cell = LINE, .audience = FOR_PROGRAMS},
    {.key = "source", .kind = COLUMN_TEXT, .cell = TEXT, .audience = FOR_PROGRAMS},
    DUE_TO_COLUMN,
    {0},
};

struct listed_line {
    const char *path;
    struct annotated_line line; /* its sum is of both sides */
    bool is_gone;               /* only the earlier text has it */
};

struct compared_source {
    const struct comparison *comparison;
    uint32_t labels[SIDE_COUNT]; /* NO_ID on a side that lacks the function */
    struct source_texts texts[SIDE_COUNT];
    struct intern_table keys; /* by row */
    struct listed_line *lines;
    uint32_t line_count;
    uint32_t deepest_level; /* of the function, in the path that is being followed */
    bool recursive;
};

static void compared_source_clear(struct compared_source *source)
{
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        source_texts_clear(&source->texts[side]);
    intern_clear(&source->keys);
    free(source->lines);
}

static bool find_labels(struct compared_source *source, const char *name, struct error *err)
{
    const struct comparison *comparison = source->comparison;
    struct error ignored;
    uint32_t label;
    enum side found = selection_find_label(comparison->selections[AFTER], name, &label, err) ? AFTER : BEFORE;
    if (found == BEFORE && !selection_find_label(comparison->selections[BEFORE], name, &label, &ignored))
        return false;
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        source->labels[side] = NO_ID;
        for (uint32_t id = 0; id < comparison->selections[side]->label_count; id++)
            if (comparison->pair_of[side][id] == comparison->pair_of[found][label])
                source->labels[side] = id;
    }
    return true;
}

/* Lines of the function's own file match by their distance from its first line, as in the view `lines`. */
static uint32_t row_of_line(struct compared_source *source, enum side side, const char *path, uint32_t line)
{
    const struct selection *selection = source->comparison->selections[side];
    const struct profile_function *function =
        &selection->profile->functions[selection->labels[source->labels[side]].function];
    SCOPED(free_memory)
    char *key = !line || !*path          ? text_copy("")
                : path == function->file ? text_format("\n%ld", (long)line - function->line)
                                         : text_format("%s\n%u", path_base_name(path), line);
    return intern(&source->keys, key, strlen(key), NULL);
}

static void add_file(struct compared_source *source, enum side side, const struct annotated_file *file)
{
    for (const struct annotated_line *line = file->lines; line < file->lines + file->line_count; line++) {
        uint32_t row = row_of_line(source, side, file->path, line->line);
        if (row < source->line_count)
            sum_add(&source->lines[row].line.sum, &line->sum);
        else
            *APPEND(source->lines, source->line_count) =
                (struct listed_line){file->path, *line, side == BEFORE && source->labels[AFTER] != NO_ID};
    }
}

static void add_side(struct compared_source *source, struct table *table,
                     const struct change_request *request, enum side side)
{
    const struct selection *selection = source->comparison->selections[side];
    struct view_request view = {selection, request->options, .for_people = request->for_people};
    source->texts[side] = listing_sources(&view);
    if (source->labels[side] == NO_ID)
        return;
    SCOPED(annotated_source_clear)
    struct annotated_source annotated =
        annotate_source(selection, source->labels[side], &source->texts[side]);
    bool is_shown = side == AFTER || source->labels[AFTER] == NO_ID;
    if (is_shown)
        table_title(table, "Source   %s, as it %s", selection->labels[source->labels[side]].name,
                    side == AFTER ? "is after the change" : "was before the change");
    source->recursive |= annotated.recursive;
    for (size_t i = 0; i < annotated.file_count; i++) {
        if (is_shown)
            listing_describe_file(table, &view, &annotated.files[i], true);
        add_file(source, side, &annotated.files[i]);
    }
}

/* A recursive sample counts at its deepest call, as in a single run. */
static uint32_t row_at(void *context, enum side side, const struct selection_entry *entry, uint32_t level)
{
    struct compared_source *source = context;
    const struct selection *selection = source->comparison->selections[side];
    const struct path *path = &selection->paths[entry->path];
    if (level == 0) {
        source->deepest_level = NO_ID;
        for (uint32_t at = 0; at < path->depth; at++)
            if (path->steps[at].label == source->labels[side])
                source->deepest_level = at;
    }
    const struct place *place =
        level == source->deepest_level ? step_place(selection->profile, &path->steps[level]) : NULL;
    uint32_t row = place ? row_of_line(source, side, place->file, place->line) : NO_ID;
    return row < source->line_count ? row : NO_ID;
}

static void add_line(struct table *table, const struct change_request *request,
                     const struct listed_line *listed, const struct sum_estimate *estimate,
                     const char *function)
{
    const struct annotated_line *line = &listed->line;
    if (listed->is_gone && weight_is_zero(&line->sum.inclusive))
        return;
    /* The file that is there now is not the earlier text. */
    const char *text = line->text && !listed->is_gone ? table_text(table, "%s", line->text) : NULL;
    struct row_change change = row_change_of(request, estimate, function, listed->path);
    change.view_cell.number = line->line;
    struct row *row = add_change(table, request, &change);
    row->sum = line->sum;
    row->cells[TEXT].text = text;
    if (!request->for_people)
        return;
    row->prefix = line->line ? table_text(table, "%5u  ", line->line) : NULL;
    row->name = !line->line ? "(no line)" : listed->is_gone ? "(a line of the earlier text)" : text ?: "";
    if (weight_is_zero(&line->sum.inclusive))
        memset(&row->cells[EXCLUSIVE], 0, (DETAIL - EXCLUSIVE) * sizeof *row->cells);
}

static bool fill(struct table *table, const struct change_request *request, struct error *err)
{
    const struct comparison *comparison = request->comparison;
    SCOPED(compared_source_clear) struct compared_source source = {.comparison = comparison};
    if (!find_labels(&source, request->argument, err))
        return false;
    enum side shown = source.labels[AFTER] == NO_ID ? BEFORE : AFTER;
    const struct label *label = &comparison->selections[shown]->labels[source.labels[shown]];
    if (label->function == NO_ID)
        return fail(err, "%s is no function, and has no source", label->name);
    add_side(&source, table, request, AFTER);
    add_side(&source, table, request, BEFORE);
    SCOPED(free_memory)
    struct sum_estimate *estimates =
        estimate_rows(comparison, &(struct row_grouping){row_at, &source, source.line_count, false, NULL});
    for (uint32_t i = 0; i < source.line_count; i++)
        add_line(table, request, &source.lines[i], &estimates[i], label->name);
    listing_finish(table,
                   &(struct view_request){.options = request->options, .for_people = request->for_people},
                   source.recursive);
    return true;
}

const struct change_view source_changes = {"source", SUBJECT_FUNCTIONS, columns, .fill = fill};
