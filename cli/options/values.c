#include "cli/options/values.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spelling.h"
#include "base/text.h"
#include "output/view.h"
#include "target/event_name.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#define DIGITS "0123456789"
#define PID_SEPARATORS ", \t\r\n"
#define MAX_DURATION_NS (NS_PER_S * 3600 * 24 * 365)

enum { LEAST_SPAN_MS = 100, LEAST_STALL_MS = 10 };

/* What follows the number, or NULL where there is none. One that is too large reads as UINT64_MAX. */
static const char *read_whole_number(const char *text, uint64_t *number)
{
    size_t length = strspn(text, DIGITS);
    *number = strtoull(text, NULL, 10);
    return length ? text + length : NULL;
}

/* Likewise, for one that may have a fraction. */
static const char *read_decimal(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    /* strtod() alone would take signs, exponents, hexadecimal and "inf". */
    return end > text && end == text + strspn(text, DIGITS ".") ? end : NULL;
}

bool looks_like_pids(const char *text)
{
    return *text && !text[strspn(text, DIGITS PID_SEPARATORS)];
}

static bool refuse_pid(const char *word, struct error *err)
{
    fail_usage(err, "-p: \"%s\" is not a process id", word);
    if (!strchr(DIGITS "-", *word))
        fail_hint(err, "to find a process by its name, as pgrep does: --name %s", word);
    return false;
}

void options_add_pid(struct options *options, pid_t pid)
{
    pid_t *pids = (pid_t *)options->sampling.pids;
    *APPEND(pids, options->sampling.pid_count) = pid;
    options->sampling.pids = pids;
}

bool take_pids(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    (void)spec;
    SCOPED(free_memory) char *list = text_copy(value);
    char *rest;
    for (char *word = strtok_r(list, PID_SEPARATORS, &rest); word;
         word = strtok_r(NULL, PID_SEPARATORS, &rest)) {
        uint64_t pid;
        const char *end = read_whole_number(word, &pid);
        if (!end || *end || pid == 0 || pid > INT_MAX)
            return refuse_pid(word, err);
        options_add_pid(options, (pid_t)pid);
        options->typed_pid_count++;
    }
    return options->sampling.pid_count > 0 || fail_usage(err, "-p: the list of processes is empty");
}

static uint64_t unit_ns(const char *text, size_t length)
{
    static const struct {
        const char *name;
        uint64_t ns;
    } units[] = {{"us", NS_PER_US},      {"ms", NS_PER_MS},      {"s", NS_PER_S},
                 {"sec", NS_PER_S},      {"m", NS_PER_S * 60},   {"min", NS_PER_S * 60},
                 {"h", NS_PER_S * 3600}, {"d", NS_PER_S * 86400}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(units[i].name, text, length) == 0)
            return units[i].ns;
    return 0;
}

bool parse_duration(const char *text, uint64_t *ns)
{
    double total_ns = 0;
    const char *at = text;
    do {
        double number;
        const char *end = read_decimal(at, &number);
        if (!end)
            return false;
        end += strspn(end, " ");
        size_t unit_length = strcspn(end, DIGITS ". ");
        uint64_t unit = at == text && !*end ? NS_PER_S : unit_ns(end, unit_length);
        if (!unit)
            return false;
        total_ns += number * (double)unit;
        at = end + unit_length + strspn(end + unit_length, " ");
    } while (*at);
    *ns = total_ns > (double)MAX_DURATION_NS ? UINT64_MAX : (uint64_t)(total_ns + 0.5);
    return true;
}

static bool read_time(const struct option_spec *spec, const char *text, uint64_t *ns, struct error *err)
{
    if (!parse_duration(text, ns)) {
        fail_usage(err, "--%s: \"%s\" is not a length of time", spec->name, text);
        return fail_hint(err, "write it as 30s, 500ms, 2m, 1m30s or 1.5h");
    }
    return *ns != UINT64_MAX || fail_usage(err, "--%s: \"%s\" is more than a year", spec->name, text);
}

bool take_duration(struct options *options, const struct option_spec *spec, const char *value,
                   struct error *err)
{
    if (!read_time(spec, value, &options->sampling.duration_ns, err))
        return false;
    if (options->sampling.duration_ns > 0)
        return true;
    fail_usage(err, "--duration: \"%s\" leaves no time to sample", value);
    return fail_hint(err, "leave it out to sample until Ctrl-C, or use `stakeout dump` for one look");
}

static bool read_time_from(const struct option_spec *spec, const char *text, unsigned least_ms, uint64_t *ns,
                           struct error *err)
{
    return read_time(spec, text, ns, err) &&
           (*ns >= least_ms * NS_PER_MS ||
            fail_usage(err, "--%s: \"%s\" is less than %ums", spec->name, text, least_ms));
}

bool take_keep(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    return read_time_from(spec, value, LEAST_SPAN_MS, &options->watch.keep_ns, err);
}

bool take_every(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    return read_time_from(spec, value, LEAST_SPAN_MS, &options->watch.every_ns, err);
}

bool take_stall(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    return read_time_from(spec, value, LEAST_STALL_MS, &options->watch.stall_ns, err);
}

bool take_cpu(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    const char *end = read_decimal(value, &options->watch.cpu_percent);
    return (end && (!*end || strcmp(end, "%") == 0) && options->watch.cpu_percent > 0) ||
           fail_usage(err, "--%s: \"%s\" is not a percentage above 0, such as 80 or 250%%", spec->name,
                      value);
}

bool take_max_size(struct options *options, const struct option_spec *spec, const char *value,
                   struct error *err)
{
    static const char units[] = "KMGT";
    double bytes;
    const char *end = read_decimal(value, &bytes);
    const char *unit = end && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        bytes = ldexp(bytes, 10 * (int)(unit - units + 1));
        end += text_starts_with(end + 1, "iB") ? 2 : 1;
    }
    if (!end || (*end && strcasecmp(end, "B") != 0) || bytes < 1 || bytes > (double)INT64_MAX)
        return fail_usage(err, "--%s: \"%s\" is not a size such as 500K, 20M or 1.5G", spec->name, value);
    options->watch.most_bytes = (uint64_t)bytes;
    return true;
}

bool take_span(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    const char *dots = strstr(value, "..");
    if (!dots || strcmp(value, "..") == 0)
        return fail_usage(err, "--time: \"%s\" is not a span such as 5s..10s, 5s.. or ..10s", value);
    SCOPED(free_memory) char *from = text_format("%.*s", (int)(dots - value), value);
    const char *to = dots + 2;
    struct filters *filters = &options->report.filters;
    filters->from_ns = filters->to_ns = 0;
    if (*from && !read_time(spec, from, &filters->from_ns, err))
        return false;
    if (!*to)
        return true;
    return read_time(spec, to, &filters->to_ns, err) &&
           (filters->to_ns > filters->from_ns ||
            fail_usage(err, "--time: \"%s\" does not end after it starts", value));
}

bool take_rate(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    uint64_t rate_hz;
    const char *end = read_whole_number(value, &rate_hz);
    if (!end || (*end && strcasecmp(end, "Hz") != 0) || rate_hz < 1 || rate_hz > MAX_RATE_HZ)
        return fail_usage(err, "--%s: \"%s\" is not a whole number from 1 to %d", spec->name, value,
                          MAX_RATE_HZ);
    options->sampling.rate_hz = (unsigned)rate_hz;
    return true;
}

static bool add_counter(struct sampler_config *sampling, const char *name, struct error *err)
{
    for (size_t i = 0; i < sampling->counter_count; i++)
        if (event_names_agree(sampling->counters[i].name, name))
            return true;
    if (sampling->counter_count == MAX_COUNTERS)
        return fail_usage(err, "--event: a run can count %d events at most", MAX_COUNTERS);
    return event_spec_parse(&sampling->counters[sampling->counter_count++], name, err);
}

bool take_events(struct options *options, const struct option_spec *spec, const char *value,
                 struct error *err)
{
    static const char separators[] = ", \t\r\n";
    if (!value[strspn(value, separators)])
        return fail_usage(err, "--%s: \"%s\" names no event", spec->name, value);
    SCOPED(free_memory) char *names = text_copy(value);
    for (char *rest = names, *name; (name = strsep(&rest, separators));) {
        if (strcmp(name, "list") == 0)
            options->lists_events = true;
        else if (*name && !add_counter(&options->sampling, name, err))
            return false;
    }
    return true;
}

bool take_limit(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    uint64_t limit;
    const char *end = read_whole_number(value, &limit);
    if (!end || *end)
        return fail_usage(err, "--%s: \"%s\" is not a number of rows; 0 means all", spec->name, value);
    options->report.limited = true;
    options->report.limit = limit;
    return true;
}

/* For a value that other profilers accept: what to type here instead. */
static const char *hint_for_foreign_word(const char *option, const char *value)
{
    static const struct {
        const char *option, *start, *cure;
    } habits[] = {
        {"format", "flame", "for a flame graph: -o NAME.svg, or -o NAME.html"},
        {"format", "collapse", "collapsed stacks are -f folded"},
        {"format", "stakeout", "for a recording: -o NAME.stakeout"},
        {"sort", "cpu", "to sort by CPU time: --metric cpu"},
        {"sort", "wait", "to sort by waiting: --metric wait"},
        {"sort", "self", "a function's own time is --sort excl"},
        {"sort", "cum", "time with callees is --sort incl"},
        {"metric", "off", "time off the CPU is --metric wait"},
    };
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (strcmp(habits[i].option, option) == 0 && text_starts_with(value, habits[i].start))
            return habits[i].cure;
    return NULL;
}

static bool find_choice(const struct option_spec *spec, const char *value, size_t *index, struct error *err)
{
    struct spelling guess = {.typed = value};
    const char *name;
    for (*index = 0; (name = spec->choice(*index).name); ++*index) {
        if (strcmp(name, value) == 0)
            return true;
        spelling_offer(&guess, name);
    }
    SCOPED(free_memory) char *names = option_choice_names(spec);
    fail_usage(err, "--%s: \"%s\" is not %s", spec->name, value, names);
    const char *cure = hint_for_foreign_word(spec->name, value);
    if (cure)
        return fail_hint(err, "%s", cure);
    return guess.best && fail_hint(err, "did you mean %s?", guess.best);
}

bool take_choice(struct options *options, const struct option_spec *spec, const char *value,
                 struct error *err)
{
    (void)options;
    size_t index;
    return find_choice(spec, value, &index, err);
}

bool take_metric(struct options *options, const struct option_spec *spec, const char *value,
                 struct error *err)
{
    size_t index = METRIC_COUNT;
    struct error as_event;
    bool is_counter = event_spec_parse(&(struct event_spec){0}, value, &as_event);
    bool found = is_counter || find_choice(spec, value, &index, err);
    options->report.metric = (enum metric)index;
    options->report.filters.counter = is_counter ? value : NULL;
    if (!found && !*err->hint)
        fail_hint(err, "a counter of --event is a metric too%s%s",
                  text_starts_with(as_event.hint, "did you mean") ? ": " : "",
                  text_starts_with(as_event.hint, "did you mean") ? as_event.hint : "");
    return found;
}

bool take_sort(struct options *options, const struct option_spec *spec, const char *value, struct error *err)
{
    size_t index;
    bool found = find_choice(spec, value, &index, err);
    options->report.sort = (enum sort_order)index;
    return found;
}

bool take_folder(struct options *options, const struct option_spec *spec, const char *value,
                 struct error *err)
{
    (void)options;
    struct stat status;
    if (stat(value, &status) < 0)
        return fail_usage(err, "--%s: cannot use %s: %s", spec->name, value, strerror(errno));
    return S_ISDIR(status.st_mode) || fail_usage(err, "--%s: %s is not a folder", spec->name, value);
}

bool take_debuginfod(struct options *options, const struct option_spec *spec, const char *value,
                     struct error *err)
{
    (void)options, (void)spec, (void)value;
    bool usable = symbols_check_debuginfod(err);
    err->usage = !usable;
    return usable;
}

struct choice format_choice(size_t index)
{
    return (struct choice){formats[index].name, .description = formats[index].suffix};
}

struct choice view_choice(size_t index)
{
    const struct view *view = views[index];
    return view ? (struct choice){view->name, view->argument, view->description} : (struct choice){0};
}

struct choice metric_choice(size_t index)
{
    static const struct choice choices[] = {
        [METRIC_WALL] = {"wall", .description = "elapsed time, running or not"},
        [METRIC_CPU] = {"cpu", .description = "time on a CPU"},
        [METRIC_WAIT] = {"wait", .description = "wall time less CPU time"},
        {0}};
    return choices[index];
}

struct choice sort_choice(size_t index)
{
    static const struct choice choices[] = {
        [SORT_EXCLUSIVE] = {"excl", .description = "time in the function itself"},
        [SORT_INCLUSIVE] = {"incl", .description = "time in it and all that it calls"},
        [SORT_NAME] = {"name", .description = "alphabetical"},
        {0}};
    return choices[index];
}

struct choice state_choice(size_t index)
{
    if (index == STATE_COUNT)
        return (struct choice){0};
    return (struct choice){state_name((enum state)index),
                           .description = state_description((enum state)index)};
}
