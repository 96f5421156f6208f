#include "aggregate/selection/clock_span.h"

#include "aggregate/recording.h"
#include "base/clock.h"
#include "base/memory.h"

#define HALF_A_DAY_NS (12 * 3600 * NS_PER_S)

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

/* Unix times. */
struct clock_range {
    uint64_t from_ns, to_ns;
};

static bool resolve(const struct clock_time *time, struct clock_range near, uint64_t *unix_ns)
{
    return time->precision == CLOCK_NOT_GIVEN || clock_time_resolve(time, near.from_ns, near.to_ns, unix_ns);
}

static struct clock_range moment(uint64_t unix_ns)
{
    return (struct clock_range){unix_ns, unix_ns};
}

/* The nearest 23:00 to a run at 10:00 is the day before's, but 09:00..23:00 means the next. */
static bool resolve_ends(const struct filters *filters, struct clock_range run, struct clock_range *span)
{
    const struct clock_time *from = &filters->from_clock, *to = &filters->to_clock;
    if (!resolve(from, run, &span->from_ns) || !resolve(to, run, &span->to_ns))
        return false;
    if (!from->precision || !to->precision || span->from_ns <= span->to_ns)
        return true;
    if (span->to_ns < run.from_ns && span->from_ns <= run.to_ns)
        return resolve(to, moment(span->from_ns + HALF_A_DAY_NS), &span->to_ns);
    if (span->from_ns > run.to_ns && span->to_ns >= run.from_ns)
        return resolve(from, moment(excess(span->to_ns, HALF_A_DAY_NS)), &span->from_ns);
    return true;
}

/* A time between two merged recordings is the start of the later. */
static uint64_t time_in_run_ns(const struct profile *profile, uint64_t unix_ns)
{
    return COUNT_LEADING(ns, profile->run.duration_ns, profile_clock_ns(profile, ns) < unix_ns);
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
    struct clock_range run = {profile_clock_ns(profile, 0),
                              profile_clock_ns(profile, profile->run.duration_ns)};
    struct clock_range span = {0};
    if (!resolve_ends(filters, run, &span)) {
        fail_usage(err, "--time: that time comes twice in the run; add its date and zone");
        return hint_at_run(profile, err);
    }
    if (filters->from_clock.precision)
        filters->from_ns = time_in_run_ns(profile, span.from_ns);
    if (filters->to_clock.precision)
        filters->to_ns = time_in_run_ns(profile, span.to_ns);
    bool has_end = filters->to_ns || filters->to_clock.precision;
    if (filters->from_ns <
        (has_end ? MIN(filters->to_ns, profile->run.duration_ns) : profile->run.duration_ns))
        return true;
    fail_usage(err, "--time: that span holds no part of the run");
    return hint_at_run(profile, err);
}
