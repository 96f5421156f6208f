#include "output/table.h"

#include "aggregate/counters.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

struct table *table_create(const struct column *columns, const struct weight *total)
{
    struct table *table = NEW(struct table);
    while (columns && columns[table->column_count].key)
        table->column_count++;
    table->columns = duplicate(columns, table->column_count * sizeof *columns);
    table->total = *total;
    table->limit = DEFAULT_ROW_LIMIT;
    return table;
}

void table_destroy(struct table *table)
{
    while (table) {
        struct table *next = table->next;
        if (table->stream.destroy)
            table->stream.destroy(table->stream.source);
        free(table->columns);
        free(table->rows);
        free(table->counted);
        free((void *)table->titles);
        free((void *)table->notes);
        intern_clear(&table->texts);
        free(table);
        table = next;
    }
}

struct row *table_add(struct table *table, const struct row *row)
{
    struct row *added = APPEND(table->rows, table->row_count);
    *added = *row;
    return added;
}

void row_hide_unknown_splits(struct row *row, const struct estimated_time *estimated)
{
    if (estimated->cpu_ns == 0)
        return;
    row->is_split_unknown[0] = !system_time_is_known(estimated, &row->sum.exclusive);
    row->is_split_unknown[1] = !system_time_is_known(estimated, &row->sum.inclusive);
}

bool table_next_row(const struct table *table, size_t *index, struct row *row)
{
    if (table->stream.next ? !table->stream.next(table->stream.source, row) : *index >= table->row_count)
        return false;
    if (table->stream.next)
        row_hide_unknown_splits(row, &table->estimated);
    else
        *row = table->rows[*index];
    ++*index;
    return true;
}

static __attribute__((format(printf, 2, 0))) const char *keep_text(struct table *table, const char *format,
                                                                   va_list arguments)
{
    SCOPED(free_memory) char *text = text_vformat(format, arguments);
    SCOPED(free_memory) char *printable = text_printable(text);
    return intern_text(&table->texts, printable);
}

const char *table_text(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = keep_text(table, format, arguments);
    va_end(arguments);
    return text;
}

void table_title(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *APPEND(table->titles, table->title_count) = keep_text(table, format, arguments);
    va_end(arguments);
}

void table_note(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *APPEND(table->notes, table->note_count) = keep_text(table, format, arguments);
    va_end(arguments);
}

bool column_is_named(const struct column *column, const char *name)
{
    size_t length = strlen(name);
    /* Otherwise "cpu" would mean cpu-migrations too. */
    if (column_is_counted(column)) {
        SCOPED(free_memory) char *key = counter_key(name);
        return strncmp(column->key, key, length) == 0 &&
               (!column->key[length] || strrchr(column->key, '_') == column->key + length);
    }
    return strncmp(column->key, name, length) == 0 &&
           (column->key[length] == '\0' || column->key[length] == '_');
}

void table_show(struct table *table, const char *name, enum column_audience audience)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (column_is_named(&table->columns[i], name))
            table->columns[i].audience = audience;
}

uint64_t measure_ns(const struct weight *weight, enum measure measure)
{
    switch (measure) {
    case MEASURE_CPU:
        return weight->cpu_ns;
    case MEASURE_WAIT:
        return excess(weight->wall_ns, weight->cpu_ns);
    case MEASURE_USER:
        return excess(weight->cpu_ns, weight->system_ns);
    case MEASURE_SYSTEM:
        return weight->system_ns;
    default:
        return weight->wall_ns;
    }
}

double row_number(const struct row *row, const struct column *column)
{
    if (column_is_counted(column))
        return row->counted[column->cell][column->kind == COLUMN_INCLUSIVE];
    if (measure_is_split(column->measure) && row->is_split_unknown[column->kind == COLUMN_INCLUSIVE])
        return NAN;
    if (column->kind == COLUMN_EXCLUSIVE)
        return (double)measure_ns(&row->sum.exclusive, column->measure);
    if (column->kind == COLUMN_INCLUSIVE)
        return (double)measure_ns(&row->sum.inclusive, column->measure);
    return row->cells[column->cell].number;
}

bool column_is_text(const struct column *column)
{
    return column->kind == COLUMN_NAME || column->kind == COLUMN_TEXT || column->kind == COLUMN_FIGURE;
}

const char *row_text(const struct row *row, const struct column *column)
{
    return column->kind == COLUMN_NAME ? row->name : row->cells[column->cell].text;
}

struct figure row_plain_figure(const struct row *row, const struct column *column)
{
    double number = row_number(row, column);
    if (!isfinite(number) || (column->kind == COLUMN_ID && number == 0))
        return (struct figure){""};
    if (column_is_counted(column))
        return figure_plain(number, column->measure == MEASURE_IPC ? 3 : 0);
    switch (column->kind) {
    case COLUMN_FLAG:
        return number != 0 ? (struct figure){"true"} : (struct figure){"false"};
    case COLUMN_ID:
    case COLUMN_COUNT:
        return figure_plain(number, 0);
    case COLUMN_REAL:
        return figure_plain(number, 6);
    default:
        return figure_plain(number / 1e9, 9);
    }
}
