/* How close this process is to its limit on open files. */
#pragma once

#include <stdbool.h>

/* The soft limit. */
int descriptor_limit(void);
/* Whether so few are free that no file should be kept open: short-lived opens need the rest. */
bool descriptors_are_short(void);

/* Whether a descriptor that is only a cache may stay open. The kernel hands out the lowest free number, so
 * a high number means that many are in use. */
static inline bool descriptor_is_affordable(int fd)
{
    return fd < descriptor_limit() / 4;
}
