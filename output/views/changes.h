/* The views of a comparison: `report->before` beside `report->selection`. */
#pragma once

#include "output/table.h"

/* Of a view as it was typed. Refuses one that cannot be compared. */
const struct column *changes_columns(const char *typed, struct error *err);
/* For people: the two runs, and the unit in which they are compared. */
struct table *changes_opening(const struct report *report);
/* The rows are sorted; table_shape() is left to the caller. */
struct table *changes_table(const struct report *report, const char *typed, bool for_people,
                            struct error *err);
/* What a format without room for the opening should still tell the user; or NULL. */
const char *changes_caveat(const struct report *report);
