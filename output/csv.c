#include "output/view.h"
#include "output/writers.h"

#include <string.h>

/* A spreadsheet takes a cell that begins with one of these for a formula, also inside quotes; after an
 * apostrophe it is text. Some split cells at semicolons, so those are quoted too. */
static void write_text(FILE *out, const char *text)
{
    char first = text[strspn(text, " ")];
    bool formula = first && strchr("=+-@", first), quoted = strpbrk(text, ",;\"\n") || *text == ' ';
    if (quoted)
        putc_unlocked('"', out);
    if (formula)
        putc_unlocked('\'', out);
    for (; *text; text++) {
        if (*text == '"')
            putc_unlocked('"', out);
        putc_unlocked(*text, out);
    }
    if (quoted)
        putc_unlocked('"', out);
}

static void write_row(FILE *out, const struct table *table, const struct row *row)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (!column_is_text(column))
            fputs_unlocked(row_plain_figure(row, column).text, out);
        else if (row_text(row, column))
            write_text(out, row_text(row, column));
        putc_unlocked(i + 1 < table->column_count ? ',' : '\n', out);
    }
}

bool csv_write(FILE *out, const struct report *report, struct error *err)
{
    SCOPED(destroy_table) struct table *tables = report_tables(report, false, err);
    for (const struct table *table = tables; table; table = table->next) {
        if (table != tables)
            fputc('\n', out);
        for (size_t i = 0; i < table->column_count; i++)
            fprintf(out, "%s%c", table->columns[i].key, i + 1 < table->column_count ? ',' : '\n');
        struct row row;
        for (size_t index = 0; table_next_row(table, &index, &row);)
            write_row(out, table, &row);
    }
    return tables != NULL;
}
