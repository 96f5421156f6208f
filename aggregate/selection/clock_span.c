#include "aggregate/selection/clock_span.h"

#include "aggregate/recording.h"
#include "base/clock.h"
#include "base/memory.h"

struct date_text {
    char text[64];
};

static struct date_text spell_date(uint64_t unix_ns)
{
    struct date_text date = {""};
    struct tm fields;
    if (localtime_r(&(time_t){(time_t)(unix_ns / NS_PER_S)}, &fields))
        (void)strftime(date.text, sizeof date.text, "%F %T %z", &fields);
    return date;
}

static bool hint_at_run(const struct profile *profile, struct error *err)
{
    return fail_hint(err, "the run lasted from %s to %s", spell_date(profile_clock_ns(profile, 0)).text,
                     spell_date(profile_clock_ns(profile, profile->run.duration_ns)).text);
}

/* A time between two merged recordings is the start of the later. */
static bool resolve(const struct clock_time *time, const struct profile *profile, uint64_t *time_ns,
                    struct error *err)
{
    uint64_t unix_ns, duration_ns = profile->run.duration_ns;
    if (time->precision == CLOCK_NOT_GIVEN)
        return true;
    if (!clock_time_resolve(time, profile_clock_ns(profile, 0), profile_clock_ns(profile, duration_ns),
                            &unix_ns)) {
        fail_usage(err, "--time: that time comes twice in the run; add its date and zone");
        return hint_at_run(profile, err);
    }
    *time_ns = COUNT_LEADING(ns, duration_ns, profile_clock_ns(profile, ns) < unix_ns);
    return true;
}

bool resolve_clock_span(struct filters *filters, const struct profile *profile, struct error *err)
{
    if (!filters->from_clock.precision && !filters->to_clock.precision)
        return true;
    if (profile->repetition_count > 1)
        return fail_usage(err,
                          "--time applies to each run of a side, so give it from their starts, as 5s..10s");
    if (!profile_clock_ascends(profile)) {
        fail_usage(err,
                   "--time: these recordings overlap or are out of order, so a time of day has no one place");
        return fail_hint(err, "name them in the order of their times, or one at a time");
    }
    if (!resolve(&filters->from_clock, profile, &filters->from_ns, err) ||
        !resolve(&filters->to_clock, profile, &filters->to_ns, err))
        return false;
    bool has_end = filters->to_ns || filters->to_clock.precision;
    if (filters->from_ns <
        (has_end ? MIN(filters->to_ns, profile->run.duration_ns) : profile->run.duration_ns))
        return true;
    fail_usage(err, "--time: that span holds no part of the run");
    return hint_at_run(profile, err);
}
