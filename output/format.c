#include "output/format.h"

#include "aggregate/counters.h"
#include "output/view.h"
#include "output/writers.h"

const struct format formats[] = {
    {.name = "table", .suffix = ".txt", .write = text_write, .compares = true, .shows_views = true},
    {.name = "folded", .suffix = ".folded", .write = folded_write, .compares = true},
    {.name = "json", .suffix = ".json", .write = json_write, .compares = true, .shows_views = true},
    {.name = "csv", .suffix = ".csv", .write = csv_write, .compares = true, .shows_views = true},
    {.name = "html",
     .suffix = ".html",
     .write = html_write,
     .compares = true,
     .needs_samples = true,
     .needs_archive = true},
    {.name = "svg", .suffix = ".svg", .write = svg_write, .compares = true},
    {.name = "pprof", .suffix = ".pb.gz", .write = pprof_write, .binary = true},
    {.name = "speedscope", .suffix = ".speedscope.json", .write = speedscope_write, .needs_samples = true},
    {0},
};

bool report_check(const struct format *format, const struct report_options *options, struct error *err)
{
    (void)format;
    return views_check(options, err) && filters_check(&options->filters, err);
}

bool report_check_run(const struct report_options *options, const struct run *run, const char *owner,
                      struct error *err)
{
    const char *name = options->filters.counter;
    uint32_t counter = NO_ID;
    if (name && !counter_choose(run, name, owner, &counter, err))
        return false;
    if (name && options->comparing && run->counters[counter].is_partial)
        return fail_usage(err,
                          "--metric: %s has %s for only a part of its time, and cannot be compared by it",
                          owner, name);
    return columns_check(options, run, err);
}

const char *metric_name(const struct report_options *options)
{
    static const char *const times[] = {[METRIC_WALL] = "wall", [METRIC_CPU] = "cpu", [METRIC_WAIT] = "wait"};
    return options->metric == METRIC_COUNT ? options->filters.counter : times[options->metric];
}

/* The needs of all the views that this format shows, combined. */
static struct view needs_of_views(const struct format *format, const struct report_options *options)
{
    struct view needs = {0};
    for (size_t i = 0; format->shows_views && i < options->view_count; i++) {
        struct error ignored;
        const char *argument;
        const struct view *view = view_find(options->views[i], &argument, &ignored);
        needs.needs_samples |= view && view->needs_samples;
        needs.needs_archive |= view && view->needs_archive;
    }
    return needs;
}

bool report_needs_samples(const struct format *format, const struct report_options *options)
{
    const struct filters *filters = &options->filters;
    return format->needs_samples || filters->from_ns || filters->to_ns || filters->from_clock.precision ||
           filters->to_clock.precision || needs_of_views(format, options).needs_samples;
}

bool report_needs_archive(const struct format *format, const struct report_options *options)
{
    return format->needs_archive || needs_of_views(format, options).needs_archive;
}
