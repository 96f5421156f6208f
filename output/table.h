/* The one table that every view fills, and that the text, JSON and CSV writers print. Throughout output/,
 * "for people" means text, and "for programs" means JSON and CSV. */
#pragma once

#include "aggregate/sums.h"
#include "base/scope.h"
#include "output/figures.h"
#include "output/format.h"

enum measure {
    MEASURE_WALL,
    MEASURE_CPU,
    MEASURE_WAIT,
    MEASURE_USER,
    MEASURE_SYSTEM,
    MEASURE_EVENTS, /* of the counter whose index is the column's `cell` */
    MEASURE_IPC,    /* instructions per cycle */
};

enum column_kind {
    COLUMN_NAME,      /* the row's name */
    COLUMN_EXCLUSIVE, /* `measure` of the row's sum, in seconds; people also see its share of the total */
    COLUMN_INCLUSIVE,
    /* The rest read the row's `cell`. */
    COLUMN_TEXT,    /* .text; NULL is blank, and null in JSON */
    COLUMN_ID,      /* .number, whole: a pid, a line; 0 is blank, and null in JSON */
    COLUMN_COUNT,   /* .number, whole. In this and the next two, NAN is blank, and null in JSON */
    COLUMN_SECONDS, /* .number, in nanoseconds */
    COLUMN_REAL,    /* .number */
    COLUMN_FLAG,    /* .number: true or false */
    COLUMN_FIGURE,  /* .text, aligned to the right: a number that the view has spelled for people */
};

enum column_audience {
    FOR_ALL,
    FOR_PROGRAMS, /* JSON and CSV; text only where --columns names it */
    FOR_PEOPLE,   /* text */
    FOR_NOBODY,   /* unless --columns names it */
};

/* When a column of times is dropped on a narrow terminal. table_shape() decides. */
enum spare {
    SPARE_NEVER,
    SPARE_OTHER_ORDER,  /* of the chosen metric, but not the sort key: if lines would wrap */
    SPARE_OTHER_METRIC, /* of another metric: if names would be cut too short */
    /* Only beside counters. */
    SPARE_DETAIL,  /* goes first: the lesser of another metric's two columns */
    SPARE_COUNTER, /* go last, one at a time */
};

struct column {
    const char *key;     /* in JSON, CSV and --columns; NULL ends a list of columns */
    const char *heading; /* for people; NULL: the key */
    const char *group;   /* a heading above this column and its neighbours of the same group; or NULL */
    enum column_kind kind;
    enum measure measure;
    unsigned cell;
    enum column_audience audience;
    bool elastic;         /* may be cut to fit a terminal, as a name always may */
    bool optional;        /* shown faint, and left out where a terminal is too narrow */
    bool holds_functions; /* when cut, it loses the contents of brackets first, and keeps its end */
    bool holds_code;      /* a line of source or an instruction, which takes more room to read than a name */
    enum spare spare;
};

// clang-format off
#define SUM_COLUMN_PAIR(prefix, title, what, who)                                                           \
    {.key = prefix "_excl_s", .heading = "exclusive", .group = (title), .kind = COLUMN_EXCLUSIVE,           \
     .measure = (what), .audience = (who)},                                                                 \
    {.key = prefix "_incl_s", .heading = "inclusive", .group = (title), .kind = COLUMN_INCLUSIVE,           \
     .measure = (what), .audience = (who)}

/* Exclusive and inclusive time. People see wall and CPU time, or with `--metric wait`, wall and wait. */
#define SUM_COLUMNS                                                                                         \
    SUM_COLUMN_PAIR("wall", "wall time", MEASURE_WALL, FOR_ALL),                                            \
    SUM_COLUMN_PAIR("cpu", "CPU time", MEASURE_CPU, FOR_ALL),                                               \
    SUM_COLUMN_PAIR("wait", "waiting", MEASURE_WAIT, FOR_PROGRAMS),                                         \
    SUM_COLUMN_PAIR("user", "user time", MEASURE_USER, FOR_PROGRAMS),                                       \
    SUM_COLUMN_PAIR("system", "system time", MEASURE_SYSTEM, FOR_PROGRAMS)

#define WEIGHT_COLUMN(prefix, title, what, who)                                                             \
    {.key = prefix "_s", .heading = (title), .kind = COLUMN_EXCLUSIVE, .measure = (what), .audience = (who)}

/* The same for rows that have one time, as a thread does: see sum_of(). */
#define WEIGHT_COLUMNS                                                                                      \
    WEIGHT_COLUMN("wall", "wall time", MEASURE_WALL, FOR_ALL),                                              \
    WEIGHT_COLUMN("cpu", "CPU time", MEASURE_CPU, FOR_ALL),                                                 \
    WEIGHT_COLUMN("wait", "waiting", MEASURE_WAIT, FOR_PROGRAMS),                                           \
    WEIGHT_COLUMN("user", "user time", MEASURE_USER, FOR_PROGRAMS),                                         \
    WEIGHT_COLUMN("system", "system time", MEASURE_SYSTEM, FOR_PROGRAMS)
// clang-format on

enum { ROW_CELLS = 15, DEFAULT_ROW_LIMIT = 25 };

union cell {
    const char *text;
    double number;
};

enum row_style {
    ROW_PLAIN,
    ROW_MARKED,  /* bold */
    ROW_FAINT,   /* faint */
    ROW_HEADING, /* only its name, on a line of its own, and only for people; needs `ordered` */
};

/* Its texts must be printable, and outlive the table: the profile's, the selection's or table_text()'s. */
struct row {
    const char *name;
    const char *prefix; /* what people see before the name, as a tree's branches; or NULL */
    struct sum sum;
    union cell cells[ROW_CELLS];
    const double (*counted)[2]; /* exclusive and inclusive, by the `cell` of a counter's column; or NULL */
    enum row_style style;
    bool is_split_unknown[2]; /* of its exclusive and inclusive CPU time, into user and system time */
};

struct table {
    const char *view, *argument; /* "source" and "parse"; the argument may be NULL */
    struct column *columns;
    struct row *rows;
    size_t column_count, row_count;
    struct weight total; /* what shares are taken of; at first the selection's */
    double count_totals[MAX_COUNTERS];
    double (*counted)[2]; /* what its rows point into */
    bool ordered;         /* the rows stay in the order added, whatever --sort says */
    size_t limit;         /* the rows that people see without --limit; 0: all. At first DEFAULT_ROW_LIMIT */
    bool sorts_by_cpu;    /* in place of wall time, which is much the same in every row */
    bool limited;         /* the view has applied row_limit() in its own way */
    size_t left_out;      /* rows beyond the limit */
    const char **titles, **notes; /* lines for people, above and below */
    size_t title_count, note_count;
    bool alarming;               /* its titles stand out */
    bool ends_with_rows;         /* no line tells of the counters that there is no room for */
    bool lacks_split;            /* it leaves out a user or system time that is not known */
    bool is_total_split_unknown; /* so that user and system time have no shares */
    struct table *next;
    struct intern_table texts;
};

/* Copies the list of columns. */
struct table *table_create(const struct column *columns, const struct weight *total);
/* Also those that follow it by `next`. */
void table_destroy(struct table *table);

DEFINE_GUARD(destroy_table, struct table, table_destroy)

/* The copy is valid until the next row is added. */
struct row *table_add(struct table *table, const struct row *row);
/* A printable copy that lives as long as the table. */
const char *table_text(struct table *table, const char *format, ...) PRINTF_LIKE(2);
void table_title(struct table *table, const char *format, ...) PRINTF_LIKE(2);
void table_note(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* Changes who sees the columns that `name` means in --columns. */
void table_show(struct table *table, const char *name, enum column_audience audience);

/* Applies --sort, --limit and --columns, once the rows are in. */
void table_shape(struct table *table, const struct report_options *options, bool for_people);
/* How many rows the user wants; SIZE_MAX for all. */
size_t row_limit(const struct table *table, const struct report_options *options, bool for_people);
/* Puts rows in the order of --sort. */
void rows_sort(struct row *rows, size_t count, enum sort_order order, enum metric metric);
/* Whether `name` in --columns means this one: its key, or the start of it up to an underscore. Of a
 * counter's key, that must be the whole of the counter's name. */
bool column_is_named(const struct column *column, const char *name);

/* Prints one shaped table for people. `width` is the terminal's, or 0 to cut nothing. */
void table_print(FILE *out, const struct table *table, bool colour, unsigned width);

uint64_t measure_ns(const struct weight *weight, enum measure measure);
/* What a column of numbers holds in this row; times in nanoseconds, and NAN where they are not known. */
double row_number(const struct row *row, const struct column *column);
/* What a column of text holds in this row, or NULL. */
const char *row_text(const struct row *row, const struct column *column);
bool column_is_text(const struct column *column);
/* A number as JSON and CSV spell it, times in seconds; "" where it is blank. */
struct figure row_plain_figure(const struct row *row, const struct column *column);

static inline bool column_is_sum(const struct column *column)
{
    return column->kind == COLUMN_EXCLUSIVE || column->kind == COLUMN_INCLUSIVE;
}

static inline bool column_is_counted(const struct column *column)
{
    return column->measure == MEASURE_EVENTS || column->measure == MEASURE_IPC;
}

/* What a column of sums measures, in words. */
static inline const char *column_title(const struct column *column)
{
    return column->group ?: column->heading;
}

static inline bool measure_is_split(enum measure measure)
{
    return measure == MEASURE_USER || measure == MEASURE_SYSTEM;
}

static inline struct sum sum_of(const struct weight *weight)
{
    return (struct sum){*weight, *weight};
}
