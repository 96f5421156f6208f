#include "cli/top/content.h"

#include "base/memory.h"
#include "base/text.h"
#include "output/figures.h"
#include "output/view.h"

#include <string.h>

enum { MAX_ROWS = 1000 };

static void keep_rows(struct table *table, const char *filter)
{
    size_t kept = 0;
    for (size_t i = 0; i < table->row_count; i++)
        if (strcasestr(table->rows[i].name, filter))
            table->rows[kept++] = table->rows[i];
    if (kept == 0 && table->row_count > 0)
        table_note(table, "No row contains \"%s\".", filter);
    if (kept > MAX_ROWS)
        table_note(table, "... and %s more; / finds them", figure_count(kept - MAX_ROWS).text);
    table->row_count = MIN(kept, MAX_ROWS);
}

static size_t count_lines(FILE *out, const struct top_content *content)
{
    fflush(out);
    size_t count = 0;
    for (const char *end = content->text; (end = strchr(end, '\n')); end++)
        count++;
    return count;
}

/* The rows must be the last lines that were printed. */
static void note_functions(struct top_content *content, const struct table *table, size_t end_line,
                           const struct intern_table *names)
{
    for (size_t i = 0; i < table->row_count; i++) {
        const char *name = table->rows[i].name;
        if (intern_find(names, name, strlen(name)) != NO_ID)
            *APPEND(content->functions, content->function_count) = (struct function_line){
                end_line - table->row_count + i - content->fixed_count, text_copy(name)};
    }
}

static bool names_functions(const struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].kind == COLUMN_NAME)
            return table->columns[i].holds_functions;
    return false;
}

static void print_tables(FILE *out, struct top_content *content, struct table *tables,
                         const struct report *report, const char *filter)
{
    SCOPED(intern_clear) struct intern_table names = {0};
    for (uint32_t id = 0; id < report->selection->label_count; id++)
        if (report->selection->labels[id].function != NO_ID)
            intern_text(&names, report->selection->labels[id].name);
    for (struct table *table = tables; table; table = table->next) {
        keep_rows(table, filter);
        /* The rows come last, so that the lines above them can be counted. */
        struct table without_notes = *table;
        without_notes.note_count = 0;
        without_notes.ends_with_rows = true;
        table_print(out, &without_notes, report->colour, report->width);
        if (content->fixed_count == 0 && table->row_count > 0)
            content->fixed_count = count_lines(out, content) - table->row_count;
        if (names_functions(table))
            note_functions(content, table, count_lines(out, content), &names);
        struct table only_notes = {.notes = table->notes, .note_count = table->note_count};
        table_print(out, &only_notes, report->colour, report->width);
        if (table->next)
            fputc('\n', out);
    }
}

static bool print_report(FILE *out, struct top_content *content, const struct profile_window *window,
                         const struct controls *controls, struct report report, struct error *err)
{
    bool is_table = controls->page == PAGE_TABLE;
    SCOPED(free_memory) char *callers = is_table ? NULL : text_format("callers=%s", controls->function);
    SCOPED(free_memory) char *source = is_table ? NULL : text_format("source=%s", controls->function);
    const char *asked[] = {callers ?: controls->view, source};
    struct report_options options = controls->report;
    options.views = asked;
    options.view_count = is_table ? 1 : 2;
    options.limited = is_table;
    options.limit = SIZE_MAX;
    struct selection *selection = selection_create(&window->profile, &options.filters, err);
    if (!selection)
        return false;
    selection->duration_ns = window->length_ns;
    report.selection = selection;
    report.options = &options;
    SCOPED(destroy_table) struct table *tables = report_tables(&report, true, err);
    print_tables(out, content, tables, &report, is_table ? controls->filter : "");
    selection_destroy(selection);
    return tables != NULL;
}

void top_content_clear(struct top_content *content)
{
    for (size_t i = 0; i < content->function_count; i++)
        free(content->functions[i].name);
    free(content->functions);
    free(content->text);
    *content = (struct top_content){0};
}

const char *top_content_function(const struct top_content *content, size_t line)
{
    for (size_t i = 0; i < content->function_count; i++)
        if (content->functions[i].line == line)
            return content->functions[i].name;
    return NULL;
}

/* In a tree, a function has many rows. Takes the nearest. */
static void follow_function(const struct top_content *content, struct controls *controls, const char *name)
{
    size_t from = controls->cursor, least = SIZE_MAX;
    for (size_t i = 0; name && i < content->function_count; i++) {
        size_t line = content->functions[i].line, distance = MAX(line, from) - MIN(line, from);
        if (distance < least && strcmp(content->functions[i].name, name) == 0) {
            least = distance;
            controls->cursor = line;
        }
    }
}

void top_content_compose(struct top_content *content, const struct profile_window *window,
                         struct controls *controls, const char *dump, bool colour, unsigned width)
{
    SCOPED(top_content_clear) struct top_content earlier = *content;
    *content = (struct top_content){0};
    size_t size;
    SCOPED(close_file) FILE *out = open_memstream(&content->text, &size);
    if (!out)
        abort();
    struct error err;
    if (controls->showing_keys) {
        fputs(controls_keys, out);
    } else if (controls->page == PAGE_DUMP) {
        fputs(dump ?: "Taking a dump...\n", out);
    } else if (window->length_ns == 0) {
        fputs("Sampling...\n", out);
    } else if (!print_report(out, content, window, controls,
                             (struct report){.colour = colour, .width = width}, &err)) {
        SCOPED(free_memory) char *cause = text_printable(err.message);
        fprintf(out, "%s\n", cause);
    }
    content->line_count = count_lines(out, content);
    controls->has_cursor = content->function_count > 0;
    if (controls->has_chosen)
        follow_function(content, controls, top_content_function(&earlier, controls->cursor));
    else
        controls->cursor = controls->has_cursor ? content->functions->line : 0;
}
