/* A sample without the fields that it cannot have, for keeping many. A counter's is followed by its counts.
 */
#pragma once

#include "aggregate/profile.h"

#include <stddef.h>

#define PACKED_SAMPLE_SIZE offsetof(struct sample, weight.uncertain_ns)

/* Returns its size, which is less than that of the struct. */
size_t sample_pack(char *bytes, const struct sample *sample);
/* Returns the size that it had, or 0 if `size` holds only a part of it. */
size_t sample_unpack(struct sample *sample, const char *bytes, size_t size);
