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

static void print_tables(FILE *out, struct top_content *content, struct table *tables,
                         const struct report *report, const char *filter)
{
    for (struct table *table = tables; table; table = table->next) {
        keep_rows(table, filter);
        /* The rows come last, so that the lines above them can be counted. */
        struct table without_notes = *table;
        without_notes.note_count = 0;
        without_notes.ends_with_rows = true;
        table_print(out, &without_notes, report->colour, report->width);
        if (content->fixed_count == 0 && table->row_count > 0)
            content->fixed_count = count_lines(out, content) - table->row_count;
        struct table only_notes = {.notes = table->notes, .note_count = table->note_count};
        table_print(out, &only_notes, report->colour, report->width);
        if (table->next)
            fputc('\n', out);
    }
}

static bool print_report(FILE *out, struct top_content *content, const struct profile_window *window,
                         const struct controls *controls, struct report report, struct error *err)
{
    const char *view = controls->view;
    struct report_options options = controls->report;
    options.views = &view;
    options.view_count = 1;
    options.limited = true;
    options.limit = 0;
    struct selection *selection = selection_create(&window->profile, &options.filters, err);
    if (!selection)
        return false;
    selection->duration_ns = window->length_ns;
    report.selection = selection;
    report.options = &options;
    SCOPED(destroy_table) struct table *tables = report_tables(&report, true, err);
    print_tables(out, content, tables, &report, controls->filter);
    selection_destroy(selection);
    return tables != NULL;
}

void top_content_compose(struct top_content *content, const struct profile_window *window,
                         const struct controls *controls, bool colour, unsigned width)
{
    free(content->text);
    *content = (struct top_content){0};
    size_t size;
    SCOPED(close_file) FILE *out = open_memstream(&content->text, &size);
    if (!out)
        abort();
    struct error err;
    if (controls->showing_keys) {
        fputs(controls_keys, out);
    } else if (window->length_ns == 0) {
        fputs("Sampling...\n", out);
    } else if (!print_report(out, content, window, controls,
                             (struct report){.colour = colour, .width = width}, &err)) {
        SCOPED(free_memory) char *cause = text_printable(err.message);
        fprintf(out, "%s\n", cause);
    }
    content->line_count = count_lines(out, content);
}
