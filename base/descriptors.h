/* How many descriptors this process can still afford. */
#pragma once

#include <stdbool.h>

/* The soft limit. */
int descriptor_limit(void);
/* Whether so few are free that they must be left for files that are open for a moment only. */
bool descriptors_are_short(void);

/* Whether a descriptor that only saves time may stay open. The kernel hands out the lowest free number. */
static inline bool descriptor_is_affordable(int fd)
{
    return fd < descriptor_limit() / 4;
}
