/* The views of a comparison: `report->before` beside `report->selection`. */
#pragma once

#include "output/table.h"

extern const struct column change_columns[];

/* Refuses a view that cannot be compared. */
bool changes_check(const char *view, struct error *err);
/* For people: the two runs, and the unit in which they are compared. */
struct table *changes_opening(const struct report *report);
/* Of a view that passed the check. Sorted, and otherwise still to be shaped. */
struct table *changes_table(const struct report *report, const char *view, bool for_people);
