#include "cli/options/watch.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <sys/stat.h>

#define DEFAULT_KEEP_NS (30 * NS_PER_S)
#define DEFAULT_MOST_BYTES (UINT64_C(1) << 30)

/* Waking up is most of what an idle service costs us, and watch does it for days. */
enum { WATCH_RATE_HZ = 20 };
/* Ticks in the length of --stall: as many as the default rate gives, and the fewest that can tell one. */
enum { USUAL_STALL_TICKS = 5, FEWEST_STALL_TICKS = 2 };

static bool check_folder(const struct options *options, struct error *err)
{
    if (options->output_count > 1)
        return fail_usage(err, "watch writes into one folder, and got %zu", options->output_count);
    const char *typed = options->output_count ? options->outputs[0] : ".";
    bool names_file = strcmp(typed, "-") == 0 || text_ends_with(typed, RECORDING_SUFFIX);
    for (const struct format *format = formats; format->name; format++)
        names_file |= text_ends_with(typed, format->suffix);
    struct stat status;
    if (stat(typed, &status) == 0 ? S_ISDIR(status.st_mode) : !names_file)
        return true;
    fail_usage(err, "-o: watch writes many files, and %s is no folder", typed);
    return fail_hint(err, "name a folder, as in -o incidents/");
}

static bool choose_rate(struct options *options, struct error *err)
{
    uint64_t stall_ns = options->watch.stall_ns;
    unsigned *rate_hz = &options->sampling.rate_hz;
    unsigned usual_hz = stall_ns ? (unsigned)((USUAL_STALL_TICKS * NS_PER_S + stall_ns - 1) / stall_ns) : 0;
    *rate_hz = *rate_hz ?: MAX(usual_hz, WATCH_RATE_HZ);
    if (!stall_ns || stall_ns >= FEWEST_STALL_TICKS * NS_PER_S / *rate_hz)
        return true;
    fail_usage(err, "--stall: %u samples a second are too few to tell so short a stall", *rate_hz);
    return fail_hint(err, "leave --rate out, or raise it to %u", usual_hz);
}

bool check_watch(struct options *options, struct error *err)
{
    struct watch_options *watch = &options->watch;
    watch->keep_ns = watch->keep_ns ?: DEFAULT_KEEP_NS;
    watch->most_bytes = watch->most_bytes ?: DEFAULT_MOST_BYTES;
    if (options->format && !watch->every_ns) {
        fail_usage(err, "-f is for the spans of --every; an incident is always a recording");
        return fail_hint(err, "convert one with: stakeout report FILE -f %s", options->format);
    }
    if (options->report.filters.threads && !watch->stall_ns)
        return fail_usage(err, "--thread narrows --stall, which is not given");
    return check_folder(options, err) && choose_rate(options, err);
}
