/* --freeze: all threads as they stand at one instant. */
#pragma once

#include "sampler/follow.h"

/* Holds the running threads together until no other has moved, and walks them in place. Sets the alarm.
 * Marks those that have ended as gone. */
void freeze_round(struct follow *const *follows, size_t count, struct round *round);
