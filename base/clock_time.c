#include "base/clock_time.h"

#include "base/clock.h"
#include "base/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MINUTE_S = 60, HOUR_S = 3600, LONGEST_UNIX_DIGITS = 10 };

static const char digits[] = "0123456789";

static const char *read_up_to_seconds(const char *text, struct clock_time *time)
{
    static const struct {
        const char *format;
        enum clock_precision precision;
    } layouts[] = {
        {"%Y-%m-%dT%H:%M", CLOCK_WHOLE_DATE}, {"%Y-%m-%d %H:%M", CLOCK_WHOLE_DATE},
        {"%Y/%m/%d %H:%M", CLOCK_WHOLE_DATE}, {"%d/%b/%Y:%H:%M", CLOCK_WHOLE_DATE},
        {"%d %b %Y %H:%M", CLOCK_WHOLE_DATE}, {"%b %d %H:%M", CLOCK_DAY_OF_YEAR},
        {"%H:%M", CLOCK_TIME_OF_DAY},
    };
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        *time = (struct clock_time){.precision = layouts[i].precision};
        const char *rest = strptime(text, layouts[i].format, &time->fields);
        if (rest)
            return *rest == ':'                   ? strptime(rest, ":%S", &time->fields)
                   : strchr(".,", *rest) && *rest ? NULL
                                                  : rest;
    }
    return NULL;
}

static const char *read_unix_seconds(const char *text, struct clock_time *time)
{
    size_t length = strspn(text, digits);
    time_t seconds = (time_t)strtoull(text, NULL, 10);
    *time = (struct clock_time){CLOCK_WHOLE_DATE, .has_zone = true};
    return length > 0 && length <= LONGEST_UNIX_DIGITS && gmtime_r(&seconds, &time->fields) ? text + length
                                                                                            : NULL;
}

static const char *read_fraction(const char *text, struct clock_time *time)
{
    if ((*text != '.' && *text != ',') || !isdigit((unsigned char)text[1]))
        return text;
    uint32_t unit_ns = NS_PER_S;
    for (text++; isdigit((unsigned char)*text); text++) {
        unit_ns /= 10;
        time->ns += unit_ns * (uint32_t)(*text - '0');
    }
    return text;
}

/* Not every C library's strptime() has %z. */
static bool read_zone(const char *text, struct clock_time *time)
{
    text += strspn(text, " ");
    if (!*text)
        return true;
    if (time->has_zone)
        return false;
    time->has_zone = true;
    if (strcmp(text, "Z") == 0 || strcmp(text, "UTC") == 0 || strcmp(text, "GMT") == 0)
        return true;
    if (*text != '+' && *text != '-')
        return false;
    struct tm offset = {0};
    const char *rest = strptime(text + 1, "%H", &offset);
    if (rest && *rest)
        rest = strptime(rest + (*rest == ':'), "%M", &offset);
    time->zone_s = (*text == '-' ? -1 : 1) * (offset.tm_hour * HOUR_S + offset.tm_min * MINUTE_S);
    return rest && !*rest;
}

bool clock_time_parse(const char *text, struct clock_time *time)
{
    const char *rest = *text == '@' ? read_unix_seconds(text + 1, time) : read_up_to_seconds(text, time);
    return rest && read_zone(read_fraction(rest, time), time);
}

static struct tm fields_at(const struct clock_time *time, time_t seconds)
{
    struct tm fields = {0};
    seconds += time->zone_s;
    (time->has_zone ? gmtime_r : localtime_r)(&seconds, &fields);
    return fields;
}

static uint64_t unix_ns_of(const struct clock_time *time, time_t seconds)
{
    return (uint64_t)MIN(MAX(seconds, 0), (time_t)(INT64_MAX / NS_PER_S)) * NS_PER_S + time->ns;
}

/* It may mean two moments, in the hour that the end of summer time repeats. */
static uint64_t candidate_ns(const struct clock_time *time, struct tm fields, bool is_summer)
{
    if (time->has_zone)
        return unix_ns_of(time, timegm(&fields) - time->zone_s);
    struct tm forced = fields;
    forced.tm_isdst = is_summer;
    time_t seconds = mktime(&forced);
    fields.tm_isdst = -1;
    bool exists = forced.tm_hour == fields.tm_hour && forced.tm_min == fields.tm_min;
    return unix_ns_of(time, exists ? seconds : mktime(&fields));
}

/* What was left out is that of the span's start, `step` days or years on. */
static struct tm complete(const struct clock_time *time, const struct tm *start, int step)
{
    struct tm fields = time->fields;
    if (time->precision == CLOCK_DAY_OF_YEAR)
        fields.tm_year = start->tm_year + step;
    if (time->precision == CLOCK_TIME_OF_DAY) {
        fields.tm_year = start->tm_year;
        fields.tm_mon = start->tm_mon;
        fields.tm_mday = start->tm_mday + step;
    }
    return fields;
}

bool clock_time_resolve(const struct clock_time *time, uint64_t from_ns, uint64_t to_ns, uint64_t *unix_ns)
{
    struct tm start = fields_at(time, (time_t)(from_ns / NS_PER_S));
    uint64_t least_ns = UINT64_MAX;
    /* If it lies in the span at all, its first two occurrences there are within these steps. */
    for (int step = -1; step <= 2; step++)
        for (int is_summer = 0; is_summer < 2; is_summer++) {
            uint64_t ns = candidate_ns(time, complete(time, &start, step), is_summer);
            uint64_t distance_ns = excess(from_ns, ns) + excess(ns, to_ns);
            if (distance_ns == 0 && least_ns == 0 && ns != *unix_ns)
                return false;
            if (distance_ns < least_ns) {
                least_ns = distance_ns;
                *unix_ns = ns;
            }
        }
    return true;
}
