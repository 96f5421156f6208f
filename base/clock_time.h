/* A time of day or a date, as reports and logs print them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum clock_precision { CLOCK_NOT_GIVEN, CLOCK_TIME_OF_DAY, CLOCK_DAY_OF_YEAR, CLOCK_WHOLE_DATE };

struct clock_time {
    enum clock_precision precision;
    struct tm fields;
    uint32_t ns;
    bool has_zone; /* otherwise it is local time */
    int zone_s;    /* east of UTC */
};

/* "14:03", "14:03:07.250", "2027-01-04T14:03:07Z", "Jan  4 14:03:07", "@1799071387.25" and the like. */
bool clock_time_parse(const char *text, struct clock_time *time);

/* The Unix time that it means, in nanoseconds: of those that it could, the nearest to a span. False where
 * several lie in that span. */
bool clock_time_resolve(const struct clock_time *time, uint64_t from_ns, uint64_t to_ns, uint64_t *unix_ns);
