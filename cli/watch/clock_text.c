#include "cli/watch/clock_text.h"

#include "base/clock.h"

#include <stdbool.h>
#include <stdio.h>

static struct figure spell(uint64_t clock_ns, bool for_people)
{
    time_t seconds = (time_t)(clock_ns / NS_PER_S);
    struct tm fields = {0};
    struct figure figure;
    (for_people ? localtime_r : gmtime_r)(&seconds, &fields);
    size_t length =
        strftime(figure.text, sizeof figure.text, for_people ? "%F %T" : "%Y%m%dT%H%M%S", &fields);
    snprintf(figure.text + length, sizeof figure.text - length, ".%03u%s",
             (unsigned)(clock_ns % NS_PER_S / NS_PER_MS), for_people ? "" : "Z");
    return figure;
}

struct figure clock_for_people(uint64_t clock_ns)
{
    return spell(clock_ns, true);
}

struct figure clock_for_name(uint64_t clock_ns)
{
    return spell(clock_ns, false);
}
