/* In a build or a pool, parents and spare workers wait for as long as the work lasts. That time is large, and
 * says nothing. */
#pragma once

#include "aggregate/selection.h"

/* By label: the exclusive time in such waits. NULL where work does not fill the run, so that any wait may be
 * why it took so long. The caller frees the array. */
uint64_t *background_waits_by_label(const struct selection *selection);
