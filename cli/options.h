/* The command line, parsed and checked. cli/options/table.c lists what can be typed. */
#pragma once

#include "output/format.h"
#include "sampler/sampler_client.h"

#define RECORDING_SUFFIX ".stakeout"

enum command {
    COMMAND_RECORD,
    COMMAND_DUMP,
    COMMAND_TOP,
    COMMAND_WATCH,
    COMMAND_REPORT,
    COMMAND_DIFF,
    COMMAND_COUNT
};

struct watch_options {
    uint64_t keep_ns, most_bytes;
    uint64_t stall_ns, every_ns; /* or 0 */
    double cpu_percent;          /* or 0 */
    const char *exec;            /* or NULL */
};

struct options {
    enum command command;
    bool command_typed;             /* rather than `record` by default */
    struct sampler_config sampling; /* its pids are as typed, until run_start() has checked them */
    size_t typed_pid_count;         /* the others are those of `name` */
    const char *name;
    struct watch_options watch;
    struct symbol_search symbols;
    struct report_options report;
    const char *format; /* a name in formats[], or NULL */
    const char **outputs, **labels, **inputs;
    size_t output_count, label_count, input_count;
    const char *script;
    const char *invocation; /* the whole command line */
    bool force, archive_source, quiet, kill;
    bool help, version, lists_events; /* with any, the rest is unchecked */
    struct option_store *store;       /* owns the arrays and the joined texts */
};

/* `argv` is main()'s, and must outlive the options. Release them also after a failure. */
bool options_parse(struct options *options, int argc, char **argv, struct error *err);

/* The options for one line of `--script`: those of `base`, except that each option on the line replaces the
 * same option there. `words` and `base` must outlive `line`. Release it also after a failure. */
bool options_parse_line(struct options *line, const struct options *base, char *const *words, size_t count,
                        struct error *err);

void options_add_pid(struct options *options, pid_t pid);

/* A guard: `SCOPED(options_release) struct options line = {0};` */
void options_release(struct options *options);
