/* A table for people: columns that line up, and fit a terminal. */
#include "aggregate/selection/names.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "output/table.h"

#include <math.h>
#include <string.h>

enum {
    GAP = 2,
    SHARE_WIDTH = sizeof " 99.9%" - 1,
    USUAL_WIDTH = 100, /* a file or a pipe is laid out for this width, but never cut */
    NARROWEST_ELASTIC = 16,
    ROOMY_NAME = 36,    /* optional columns are dropped to give names this much */
    ALIGNED_NAME = 60,  /* in a file or a pipe, only a longer name pushes the next column aside */
    READABLE_NAME = 20, /* other metrics' times are dropped to give names or code this much */
    READABLE_CODE = 60,
};

static const char BOLD[] = "\033[1m", FAINT[] = "\033[2m", HOT[] = "\033[1;31m", WARM[] = "\033[33m";

struct printed_field {
    const struct column *column;
    size_t width;
    double total;   /* what its shares are of */
    double largest; /* of its times, which sets their decimals */
};

struct printer {
    FILE *out;
    const struct table *table;
    struct printed_field *fields;
    size_t field_count;
    const char *dropped[MAX_COUNTERS + 1]; /* the counters that there is no room for, last first */
    size_t dropped_count;
    bool colour;
    unsigned width;
    size_t pending_spaces; /* printed only once text follows, so that no line ends in spaces */
};

static bool is_left_aligned(const struct column *column)
{
    return column->kind == COLUMN_NAME || column->kind == COLUMN_TEXT;
}

static bool is_elastic(const struct column *column)
{
    return column->kind == COLUMN_NAME || column->elastic;
}

static bool has_shares(const struct column *column)
{
    return column_is_sum(column) && column->measure != MEASURE_IPC;
}

static const char *heading_of(const struct column *column)
{
    return column->heading ? column->heading : column->key;
}

static const char *prefix_of(const struct row *row, const struct column *column)
{
    return column->kind == COLUMN_NAME && row->prefix ? row->prefix : "";
}

static struct figure spell_number(const struct printed_field *field, const struct row *row)
{
    const struct column *column = field->column;
    double number = row_number(row, column);
    if (column->measure == MEASURE_IPC)
        return isnan(number) ? (struct figure){""} : figure_ratio(number);
    if (column->measure == MEASURE_EVENTS)
        return number == 0 ? (struct figure){"-"} : figure_events(number);
    if (column_is_sum(column) && isnan(number))
        return (struct figure){"?"};
    if (column->kind == COLUMN_ID || !isfinite(number))
        return row_plain_figure(row, column);
    if (column->kind == COLUMN_COUNT)
        return figure_count((uint64_t)number);
    if (column->kind == COLUMN_FLAG)
        return number != 0 ? (struct figure){"yes"} : (struct figure){"no"};
    if (column->kind == COLUMN_REAL)
        return figure_plain(number, 3);
    return number == 0 && column_is_sum(column) ? (struct figure){"-"}
                                                : figure_seconds_beside(number, field->largest);
}

static size_t cell_width(const struct printed_field *field, const struct row *row)
{
    if (!column_is_text(field->column))
        return strlen(spell_number(field, row).text) + (has_shares(field->column) ? SHARE_WIDTH : 0);
    const char *text = row_text(row, field->column);
    return text ? text_width(prefix_of(row, field->column)) + text_width(text) : 0;
}

/* The width is 0 for a column that is blank throughout. */
static struct printed_field measure_field(const struct table *table, const struct column *column)
{
    struct printed_field field = {.column = column};
    if (column->measure == MEASURE_EVENTS) {
        field.total = table->count_totals[column->cell];
    } else if (has_shares(column)) {
        field.total = (double)measure_ns(&table->total, column->measure);
        /* Columns of a similar size get the same number of decimals. */
        field.largest = fmin((double)table->total.wall_ns, 10 * field.total);
    }
    for (size_t i = 0; column->kind == COLUMN_SECONDS && i < table->row_count; i++)
        field.largest = fmax(field.largest, fabs(row_number(&table->rows[i], column)));
    for (size_t i = 0; i < table->row_count; i++) {
        size_t width = table->rows[i].style == ROW_HEADING ? 0 : cell_width(&field, &table->rows[i]);
        field.width = MAX(field.width, width);
    }
    size_t heading_width = text_width(heading_of(column));
    field.width = field.width ? MAX(field.width, heading_width) : 0;
    return field;
}

/* The width of a line if names are cut to `name_cap`, and other elastic text to `text_cap`. */
static size_t line_width(const struct printer *printer, size_t name_cap, size_t text_cap)
{
    size_t width = 0;
    for (size_t i = 0; i < printer->field_count; i++) {
        const struct printed_field *field = &printer->fields[i];
        size_t cap = field->column->kind == COLUMN_NAME ? name_cap : text_cap;
        width += (i ? GAP : 0) + (is_elastic(field->column) ? MIN(field->width, cap) : field->width);
    }
    return width;
}

/* The width of the fields from `first` on that share its group. `next` becomes the one after them. */
static size_t group_width(const struct printer *printer, size_t first, size_t *next)
{
    const char *group = printer->fields[first].column->group;
    size_t width = printer->fields[first].width;
    for (*next = first + 1; group && *next < printer->field_count; ++*next) {
        const struct printed_field *field = &printer->fields[*next];
        if (!field->column->group || strcmp(group, field->column->group) != 0)
            break;
        width += GAP + field->width;
    }
    return width;
}

static void fit_group_headings(struct printer *printer)
{
    for (size_t i = 0, next; i < printer->field_count; i = next) {
        const char *group = printer->fields[i].column->group;
        size_t width = group_width(printer, i, &next);
        printer->fields[i].width += group ? excess(text_width(group), width) : 0;
    }
}

static void drop_field(struct printer *printer, size_t i)
{
    memmove(&printer->fields[i], &printer->fields[i + 1],
            (--printer->field_count - i) * sizeof(struct printed_field));
}

/* All or none, so that no group is left with half of its columns by chance. */
static void drop_spare_fields(struct printer *printer, enum spare spare, size_t name_width)
{
    if (line_width(printer, name_width, 0) <= printer->width)
        return;
    for (size_t i = printer->field_count; i-- > 0;)
        if (printer->fields[i].column->spare == spare)
            drop_field(printer, i);
    fit_group_headings(printer);
}

static void drop_counters(struct printer *printer, size_t name_width)
{
    for (size_t i = printer->field_count; i-- > 0 && line_width(printer, name_width, 0) > printer->width;)
        if (printer->fields[i].column->spare == SPARE_COUNTER) {
            printer->dropped[printer->dropped_count++] = column_title(printer->fields[i].column);
            drop_field(printer, i);
        }
}

static void make_room_for_names(struct printer *printer)
{
    bool is_code = false;
    for (size_t i = 0; i < printer->field_count; i++)
        is_code |= printer->fields[i].column->holds_code;
    size_t room = printer->width;
    for (size_t i = printer->field_count; i-- > 0;)
        if (printer->fields[i].column->optional && line_width(printer, ROOMY_NAME, room) > room)
            drop_field(printer, i);
    size_t name_width = is_code ? READABLE_CODE : READABLE_NAME;
    drop_spare_fields(printer, SPARE_DETAIL, MAX(name_width, ROOMY_NAME));
    drop_spare_fields(printer, SPARE_OTHER_METRIC, name_width);
    drop_spare_fields(printer, SPARE_OTHER_ORDER,
                      printer->table->counted ? READABLE_NAME : NARROWEST_ELASTIC);
    drop_counters(printer, is_code ? ROOMY_NAME : READABLE_NAME);
}

static void lay_out(struct printer *printer)
{
    for (size_t i = 0; i < printer->table->column_count; i++) {
        printer->fields[printer->field_count] = measure_field(printer->table, &printer->table->columns[i]);
        printer->field_count += printer->fields[printer->field_count].width > 0;
    }
    fit_group_headings(printer);
    if (printer->width)
        make_room_for_names(printer);

    size_t room = printer->width ? printer->width : USUAL_WIDTH;
    size_t cap = room;
    while (cap > (printer->width ? NARROWEST_ELASTIC : ALIGNED_NAME) && line_width(printer, cap, cap) > room)
        cap--;
    for (size_t i = 0; i < printer->field_count; i++)
        if (is_elastic(printer->fields[i].column))
            printer->fields[i].width = MIN(printer->fields[i].width, cap);
}

static void put_bytes(struct printer *printer, const char *text, size_t length, const char *style)
{
    if (length == 0)
        return;
    for (; printer->pending_spaces > 0; printer->pending_spaces--)
        putc_unlocked(' ', printer->out);
    if (printer->colour && style)
        fprintf(printer->out, "%s%.*s\033[0m", style, (int)length, text);
    else
        fwrite_unlocked(text, 1, length, printer->out);
}

static void put(struct printer *printer, const char *text, const char *style)
{
    put_bytes(printer, text, strlen(text), style);
}

static void put_right(struct printer *printer, const char *text, size_t width, const char *style)
{
    printer->pending_spaces += excess(width, text_width(text));
    put(printer, text, style);
}

static void end_line(struct printer *printer)
{
    printer->pending_spaces = 0;
    putc_unlocked('\n', printer->out);
}

/* A name loses its middle, and keeps most of its end; other text loses its end. */
static void put_left(struct printer *printer, const char *text, size_t width, bool is_name, const char *style)
{
    size_t whole = text_width(text);
    if (whole <= width || !printer->width) {
        put(printer, text, style);
        printer->pending_spaces += excess(width, whole);
        return;
    }
    size_t room = excess(width, 3), tail_room = is_name ? room * 2 / 3 : 0;
    const char *rest = text + text_fitting(text, room - tail_room);
    const char *tail = text + text_fitting(text, whole - tail_room);
    if (text_width(tail) > tail_room)
        tail += text_fitting(tail, 2);
    put_bytes(printer, text, (size_t)(rest - text), style);
    put(printer, "...", FAINT);
    put(printer, tail, style);
    printer->pending_spaces += excess(room, whole - text_width(rest) + text_width(tail));
}

static void put_time(struct printer *printer, const struct printed_field *field, const struct row *row,
                     const char *style)
{
    double ns = row_number(row, field->column);
    bool has_share =
        ns > 0 && !(measure_is_split(field->column->measure) && printer->table->is_total_split_unknown);
    double share = has_share && field->total > 0 ? ns / field->total : 0;
    if (!style && field->column->kind == COLUMN_EXCLUSIVE && share >= 0.05)
        style = share >= 0.2 ? HOT : WARM;
    put_right(printer, spell_number(field, row).text, field->width - SHARE_WIDTH, ns > 0 ? style : FAINT);
    put_right(printer, has_share ? figure_percent(ns, field->total).text : "", SHARE_WIDTH, style);
}

/* A function's name that is too long gives up what is in its brackets first. NULL where it fits as it is. */
static char *fit_brackets(const char *name, size_t room)
{
    char *shorter = NULL;
    for (int kept = 1; kept >= 0 && text_width(shorter ? shorter : name) > room; kept--) {
        free(shorter);
        shorter = name_elide(name, kept);
    }
    for (char *dots = shorter; dots && text_width(shorter) > room && (dots = strstr(dots, "..."));) {
        bool bracketed = dots > shorter && strchr("<(", dots[-1]) && dots[3];
        dots = bracketed ? memmove(dots - 1, dots + 4, strlen(dots + 4) + 1) : dots + 1;
    }
    return shorter;
}

static void put_cell(struct printer *printer, const struct printed_field *field, const struct row *row)
{
    const struct column *column = field->column;
    const char *style = row->style == ROW_MARKED ? BOLD : NULL;
    if (row->style == ROW_FAINT || column->optional)
        style = FAINT;
    const char *text = column_is_text(column) && row_text(row, column) ? row_text(row, column) : "";
    if (has_shares(column)) {
        put_time(printer, field, row, style);
    } else if (is_left_aligned(column)) {
        size_t room = excess(field->width, text_width(prefix_of(row, column)));
        bool is_name = column->holds_functions;
        SCOPED(free_memory) char *shorter = is_name && printer->width ? fit_brackets(text, room) : NULL;
        put(printer, prefix_of(row, column), FAINT);
        put_left(printer, shorter ? shorter : text, room, is_name, style);
    } else {
        put_right(printer, column_is_text(column) ? text : spell_number(field, row).text, field->width,
                  style);
    }
}

/* Wraps a line. One that begins "Key   text" is continued under the text. A quoted argument at its end is not
 * broken, so that it can be copied. */
static void put_wrapped(struct printer *printer, const char *text, const char *style)
{
    const char *gap = strstr(text, "  ");
    size_t room = printer->width ? printer->width : SIZE_MAX;
    size_t hanging = gap && gap - text < 12 ? (size_t)(gap - text) + strspn(gap, " ") : 0;
    const char *quoted = text_ends_with(text, "'") ? strstr(text, " '") : NULL;
    for (size_t indent = 0; text_width(text) + indent > room && room > 2 * hanging; indent = hanging) {
        const char *space = memrchr(text, ' ', text_fitting(text, room - indent + 1));
        if (!space || space <= text + (hanging - indent))
            space = strchr(text + (hanging - indent), ' ');
        if (quoted && space > quoted)
            space = quoted > text ? quoted : NULL;
        if (!space)
            break;
        put_bytes(printer, text, (size_t)(space - text), style);
        end_line(printer);
        printer->pending_spaces = hanging;
        text = space + 1;
    }
    put(printer, text, style);
    end_line(printer);
}

static void put_rule(struct printer *printer, size_t length)
{
    static const char dashes[] = "----------------------------------------------------------------";
    put_bytes(printer, dashes, MIN(length, sizeof dashes - 1), FAINT);
    printer->pending_spaces += excess(length, sizeof dashes - 1);
}

static void put_group(struct printer *printer, const char *group, size_t width)
{
    size_t spare = excess(width, text_width(group) + 2);
    if (spare < 2) {
        put_right(printer, group, width, BOLD);
        return;
    }
    put_rule(printer, spare / 2);
    put_right(printer, group, width - spare - 1, BOLD);
    printer->pending_spaces++;
    put_rule(printer, spare - spare / 2);
}

static void put_groups(struct printer *printer)
{
    bool any = false;
    for (size_t i = 0, next; i < printer->field_count; i = next) {
        const char *group = printer->fields[i].column->group;
        size_t width = group_width(printer, i, &next);
        if (group)
            put_group(printer, group, width);
        printer->pending_spaces += GAP + (group ? 0 : width);
        any |= group != NULL;
    }
    if (any)
        end_line(printer);
    printer->pending_spaces = 0;
}

static void put_headings(struct printer *printer)
{
    put_groups(printer);
    for (size_t i = 0; i < printer->field_count; i++, printer->pending_spaces += GAP) {
        const struct printed_field *field = &printer->fields[i];
        if (is_left_aligned(field->column))
            put_left(printer, heading_of(field->column), field->width, false, BOLD);
        else
            put_right(printer, heading_of(field->column), field->width, BOLD);
    }
    end_line(printer);
}

static void put_row(struct printer *printer, const struct row *row)
{
    if (row->style == ROW_HEADING) {
        put_wrapped(printer, row->name, BOLD);
        return;
    }
    for (size_t i = 0; i < printer->field_count; i++, printer->pending_spaces += GAP)
        put_cell(printer, &printer->fields[i], row);
    end_line(printer);
}

static void put_dropped_counters(struct printer *printer)
{
    SCOPED(free_memory) char *text = text_copy("No room for");
    for (size_t i = printer->dropped_count; i-- > 0;) {
        SCOPED(free_memory) char *start = text;
        text = text_format("%s %s%s", start, printer->dropped[i], i ? "," : ": see --columns or --metric.");
    }
    put_wrapped(printer, text, FAINT);
}

void table_print(FILE *out, const struct table *table, bool colour, unsigned width)
{
    SCOPED(free_memory) struct printed_field *fields = allocate(table->column_count, sizeof *fields);
    struct printer printer = {.out = out, .table = table, .fields = fields, .colour = colour, .width = width};
    lay_out(&printer);
    for (size_t i = 0; i < table->title_count; i++)
        put_wrapped(&printer, table->titles[i], table->alarming ? HOT : NULL);
    if (table->row_count > 0)
        put_headings(&printer);
    for (size_t i = 0; i < table->row_count; i++)
        put_row(&printer, &table->rows[i]);
    if (table->left_out > 0) {
        char text[128];
        snprintf(text, sizeof text, "... and %s more; --limit 0 shows all",
                 figure_count(table->left_out).text);
        put_wrapped(&printer, text, FAINT);
    }
    if (printer.dropped_count > 0 && table->row_count > 0 && !table->ends_with_rows)
        put_dropped_counters(&printer);
    for (size_t i = 0; i < table->note_count; i++)
        put_wrapped(&printer, table->notes[i], FAINT);
}
