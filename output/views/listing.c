#include "output/views/listing.h"

#include "base/memory.h"
#include "base/text.h"

#include <limits.h>
#include <string.h>

enum { CONTEXT_ROWS = 6, SHORTEST_FOLD_ROWS = 16 };

bool listed_function_find(struct listed_function *function, struct table *table,
                          const struct view_request *request, struct error *err)
{
    *function = (struct listed_function){.selection = request->selection};
    if (!selection_find_label(request->selection, request->argument, &function->label, err))
        return false;
    if (!request->for_people)
        return true;
    function->active = selection_without_idle(request->selection);
    SCOPED(free_memory) struct sum *sums = sums_by_label(function->active);
    if (weight_has_time(&sums[function->label].inclusive))
        function->selection = function->active;
    table->total = function->selection->total;
    return true;
}

void listed_function_clear(struct listed_function *function)
{
    selection_destroy(function->active);
}

struct source_texts listing_sources(const struct view_request *request)
{
    return (struct source_texts){
        .profile = request->selection->profile,
        .search = {request->options->source_dirs, request->options->source_dir_count},
    };
}

const char *listing_path(struct table *table, const struct view_request *request, const char *path)
{
    char here[PATH_MAX];
    if (request->for_people && getcwd(here, sizeof here) && text_starts_with(path, here) &&
        path[strlen(here)] == '/')
        path += strlen(here) + 1;
    return table_text(table, "%s", path);
}

const char *listing_describe_file(struct table *table, const struct view_request *request,
                                  const struct annotated_file *file, bool is_titled)
{
    const char *path = listing_path(table, request, file->file->found_at ?: file->path);
    const char *warning = annotated_file_warning(file);
    if (is_titled && *file->path)
        table_title(table, "File     %s", path);
    if (warning)
        table_title(table, "Warning  %s %s: the figures may stand beside the wrong lines", path, warning);
    if (*file->path && !file->file->text)
        table_note(table, "Cannot read %s: %s. Point --source-dir at a folder that has it%s.", path,
                   strerror(file->file->missing_errno),
                   file->file->missing_errno == EACCES ? ", and that the target's user may read" : "");
    return path;
}

static uint64_t heat_of(const struct row *row, enum metric metric)
{
    return weight_ns(&row->sum.inclusive, metric);
}

static void mark_hottest(struct table *table, enum metric metric)
{
    uint64_t hottest_ns = 0;
    for (size_t i = 0; i < table->row_count; i++)
        hottest_ns = MAX(hottest_ns, heat_of(&table->rows[i], metric));
    for (struct row *row = table->rows; row < table->rows + table->row_count; row++) {
        if (row->style == ROW_PLAIN && heat_of(row, metric) > hottest_ns / 2) {
            row->style = ROW_MARKED;
            row->cells[LISTING_MARK].text = ">>";
        }
    }
}

struct ranked_row {
    uint64_t heat_ns;
    size_t index;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;
    return COMPARE(b->heat_ns, a->heat_ns) ?: COMPARE(a->index, b->index);
}

static void choose_hottest(const struct table *table, bool *kept, size_t limit, enum metric metric)
{
    SCOPED(free_memory) struct ranked_row *ranks = allocate(table->row_count, sizeof *ranks);
    size_t count = 0;
    for (size_t i = 0; i < table->row_count; i++)
        if (table->rows[i].style != ROW_HEADING)
            ranks[count++] = (struct ranked_row){heat_of(&table->rows[i], metric), i};
    sort(ranks, count, sizeof *ranks, compare_ranks);
    for (size_t i = 0; i < count; i++)
        kept[ranks[i].index] = i < limit;
}

static void fold_cold_stretches(const struct table *table, bool *kept)
{
    for (size_t first = 0, end = 0; first < table->row_count; first = ++end) {
        while (end < table->row_count && weight_is_zero(&table->rows[end].sum.inclusive))
            end++;
        size_t from = first + CONTEXT_ROWS, to = end - MIN(end, end < table->row_count ? CONTEXT_ROWS : 0);
        for (size_t i = from; from + SHORTEST_FOLD_ROWS <= to && i < to; i++)
            kept[i] = false;
    }
}

static void leave_out(struct table *table, bool *kept)
{
    for (size_t i = table->row_count; i-- > 1;)
        if (table->rows[i - 1].style == ROW_HEADING)
            kept[i - 1] = kept[i];
    size_t count = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        table->left_out += !kept[i] && table->rows[i].style != ROW_HEADING;
        if (kept[i])
            table->rows[count++] = table->rows[i];
        else if (i > 0 && kept[i - 1] && memchr(&kept[i], true, table->row_count - i))
            table->rows[count++] = (struct row){.name = "...", .style = ROW_HEADING};
    }
    table->row_count = count;
}

void listing_finish(struct table *table, const struct view_request *request, bool recursive)
{
    const struct report_options *options = request->options;
    table->ordered = table->limited = true;
    if (recursive)
        table_note(table, "This function is recursive: each sample counts at its deepest call.");
    if (table->row_count == 0)
        return;
    mark_hottest(table, options->metric);
    SCOPED(free_memory) bool *kept = memset(allocate(table->row_count, sizeof *kept), true, table->row_count);
    if (options->limited && options->limit > 0)
        choose_hottest(table, kept, options->limit, options->metric);
    else if (!options->limited && request->for_people)
        fold_cold_stretches(table, kept);
    leave_out(table, kept);
}
