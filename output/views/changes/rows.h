/* What the views of a comparison share. */
#pragma once

#include "aggregate/comparison/change.h"
#include "output/views/listing.h"

/* The cells of one kind of time. They hold formatted text for people, and numbers for programs. */
enum { WAS, IS, DIFFERENCE, RATIO, REAL, CELLS_PER_KIND };
enum {
    EXCLUSIVE = LISTING_MARK + 1,
    INCLUSIVE = EXCLUSIVE + CELLS_PER_KIND,
    DETAIL = INCLUSIVE + CELLS_PER_KIND,
    DUE_TO,
    VIEW_CELL, /* this and the next are a view's own */
};
_Static_assert((int)VIEW_CELL + 1 < (int)ROW_CELLS, "a row holds both kinds");

// clang-format off
#define CHANGE_COLUMNS_OF(suffix, title, first) \
    {.key = "before_" suffix, .heading = "before", .group = (title), .kind = COLUMN_REAL, .cell = (first) + WAS}, \
    {.key = "after_" suffix, .heading = "after", .group = (title), .kind = COLUMN_REAL, .cell = (first) + IS}, \
    {.key = "change_" suffix, .heading = "change", .group = (title), .kind = COLUMN_REAL, \
     .cell = (first) + DIFFERENCE}, \
    {.key = "ratio_" suffix, .heading = "ratio", .group = (title), .kind = COLUMN_REAL, .cell = (first) + RATIO}, \
    {.key = "significant_" suffix, .heading = "real", .group = (title), .kind = COLUMN_FLAG, \
     .cell = (first) + REAL, .audience = FOR_PROGRAMS}

#define CHANGE_COLUMNS \
    CHANGE_COLUMNS_OF("excl", "exclusive", EXCLUSIVE), CHANGE_COLUMNS_OF("incl", "inclusive", INCLUSIVE)
#define DUE_TO_COLUMN \
    {.key = "due_to", .heading = "~ is due to", .kind = COLUMN_TEXT, .cell = DUE_TO, .optional = true}
// clang-format on

/* How a table's amounts are spelled. */
struct amount_style {
    double largest; /* sets the decimals of times */
    bool are_events;
};

struct change_request {
    struct comparison *comparison;
    const struct report_options *options;
    const char *argument;
    bool for_people;
    enum metric metric;
    struct amount_style style;
};

struct change_view {
    const char *name;
    enum subject subject;
    const struct column *columns;
    /* Adds the rows, in order and within the limit. */
    bool (*fill)(struct table *table, const struct change_request *request, struct error *err);
    const char *heading, *detail; /* above the name and `where`, unless the columns have their own */
    bool is_waiting;              /* whatever the metric */
    bool has_one_time;            /* people see only the inclusive figures */
};

extern const struct change_view tree_changes, wait_changes, source_changes;

struct row_change {
    const char *name, *detail;
    struct change exclusive, inclusive;
    union cell view_cell;
};

struct row_change row_change_of(const struct change_request *request, const struct sum_estimate *estimate,
                                const char *name, const char *detail);
struct row *add_change(struct table *table, const struct change_request *request,
                       const struct row_change *change);
/* Puts `changes` in the order of --sort, and adds as many as --limit allows. */
void add_ranked_changes(struct table *table, const struct change_request *request, struct row_change *changes,
                        size_t count);
/* Fills CELLS_PER_KIND cells, for people. */
void spell_change(struct table *table, union cell *cells, const struct change *change,
                  struct amount_style style);
