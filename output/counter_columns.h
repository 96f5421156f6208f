/* The columns of a run's counters, which every view with CPU time has beside its own. */
#pragma once

#include "output/view.h"

/* Before the view fills the table. */
void counter_columns_add(struct table *table, const struct run *run);
/* After it has, and before the table is shaped. Fills the view once more for each counter. */
bool counter_columns_fill(struct table *table, const struct view *view, const struct view_request *request,
                          struct error *err);
