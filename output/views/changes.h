/* The views of a comparison: `report->before` beside `report->selection`. */
#pragma once

#include "output/table.h"

extern const struct column change_columns[];

/* Refuses a view that cannot be compared. */
bool changes_check(const char *view, struct error *err);
/* For people: the two runs, and the unit in which they are compared. */
struct table *changes_opening(const struct report *report);
/* `view` must have passed the check. The rows are sorted; table_shape() is left to the caller. */
struct table *changes_table(const struct report *report, const char *view, bool for_people);
/* What a format without room for the opening should still tell the user; or NULL. */
const char *changes_caveat(const struct report *report);
