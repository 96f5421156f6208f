#include "cli/options/table.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/options/values.h"

#include <stddef.h>
#include <stdlib.h>

enum {
    RECORD = 1 << COMMAND_RECORD,
    DUMP = 1 << COMMAND_DUMP,
    TOP = 1 << COMMAND_TOP,
    WATCH = 1 << COMMAND_WATCH,
    REPORT = 1 << COMMAND_REPORT,
    DIFF = 1 << COMMAND_DIFF,
    LIVE = RECORD | DUMP | TOP | WATCH,
    REPORTS = RECORD | REPORT | DIFF,
    VIEWS = REPORTS | TOP,
    STACKS = VIEWS | DUMP,
    ALL = LIVE | REPORTS,
};

#define STORED(as, member) .kind = (as), .field = offsetof(struct options, member)
#define FLAG(member) STORED(OPTION_FLAG, member)
#define REPEATED(array, count) STORED(OPTION_REPEATED, array), .count_field = offsetof(struct options, count)
#define PARSED(function) .kind = OPTION_PARSED, .take = (function)

/* clang-format off */
const struct option_spec option_specs[] = {
    {.heading = "Sampling"},
    {.name = "pid", .letters = "p", .placeholder = "LIST", .commands = LIVE, PARSED(take_pids), .value = VALUE_PID,
     .help = "Attach to these processes",
     .details = "Separate them by commas or spaces, as pgrep and pidof print them, quoted or not. "
                "A thread's id names its process."},
    {.name = "name", .placeholder = "PATTERN", .commands = LIVE, STORED(OPTION_PATTERN, name),
     .value = VALUE_PROCESS_NAME,
     .help = "Attach to the processes with this name or title",
     .details = "It is a REGEX, as for pgrep. Begin it with .* to match arguments too. "
                "watch also takes those that start later, and so follows a service across restarts."},
    {.name = "children", .commands = LIVE, FLAG(sampling.children),
     .help = "Also their descendants, present and future",
     .details = "This is always on for a launched command."},
    {.name = "duration", .letters = "d", .placeholder = "TIME", .commands = LIVE, PARSED(take_duration),
     .help = "Sample for this long: 30s, 500ms, 1m30s, 1.5h",
     .details = "A bare number is seconds. Without it, record, top and watch go on until Ctrl-C or the target's end. "
                "dump samples for this long before it gives its verdict."},
    {.name = "rate", .letters = "rF", .placeholder = "HZ", .commands = LIVE, PARSED(take_rate),
     .help = "Samples a second, 1 to 10000 (default 100; for watch, 20)",
     .details = "With --stall, the default is raised to five samples in that time. "
                "A dump without -d takes its few samples at 1000."},
    {.name = "kill", .commands = LIVE, FLAG(kill),
     .help = "End a launched command when the sampling ends",
     .details = "It and its descendants get SIGTERM, and two seconds later SIGKILL."},
    {.name = "freeze", .commands = LIVE, FLAG(sampling.freeze),
     .help = "Hold all threads together, for one consistent instant",
     .details = "The pause is longer. Blocked threads are not stopped; stakeout checks that they have not run."},
    {.name = "no-stop", .commands = LIVE, FLAG(sampling.no_stop),
     .help = "Never stop or trace a thread: sample through perf events",
     .details = "Stacks deeper than 64 KB are then truncated."},
    {.name = "kernel", .commands = LIVE, FLAG(sampling.kernel_frames),
     .help = "Also the kernel's frames; implies --no-stop"},
    {.name = "event", .letters = "e", .placeholder = "LIST", .commands = RECORD | TOP, PARSED(take_events),
     .help = "Also count these, as cycles,page-faults; `-e list` shows them",
     .details = "The names are perf's, and a raw code is written r01c2. Each becomes a metric. This implies --no-stop."},
    {.name = "label", .placeholder = "TEXT", .commands = LIVE, REPEATED(labels, label_count),
     .help = "A note to keep with the result; repeatable"},

    {.heading = "Watching"},
    {.name = "keep", .placeholder = "TIME", .commands = WATCH, PARSED(take_keep),
     .help = "How much of the past an incident's recording holds (default 30s)"},
    {.name = "stall", .placeholder = "TIME", .commands = WATCH, PARSED(take_stall),
     .help = "Trigger: a thread is away from its usual wait, or waits for one lock, for this long",
     .details = "--thread narrows it."},
    {.name = "cpu", .placeholder = "PERCENT", .commands = WATCH, PARSED(take_cpu),
     .help = "Trigger: CPU use is above this share of one core for a second"},
    {.name = "every", .placeholder = "TIME", .commands = WATCH, PARSED(take_every),
     .help = "Also write each span of this length, whatever happens",
     .details = "Spans are recordings, unless -f names a format."},
    {.name = "exec", .placeholder = "COMMAND", .commands = WATCH, STORED(OPTION_TEXT, watch.exec),
     .value = VALUE_COMMAND,
     .help = "Run this for each file, with its path as the last argument",
     .details = "It is split at blanks, which quotes keep. No shell reads it."},
    {.name = "max-size", .placeholder = "SIZE", .commands = WATCH, PARSED(take_max_size),
     .help = "Delete this run's oldest files beyond this: 500M, 2G (default 1G)"},

    {.heading = "Comparing"},
    {.name = "before", .placeholder = "FILE", .commands = DIFF, REPEATED(befores, before_count), .value = VALUE_FILE,
     .help = "A run from before the change; repeatable, or followed by more files",
     .details = "Several runs show how much runs vary, and so which changes are real."},
    {.name = "after", .placeholder = "FILE", .commands = DIFF, REPEATED(afters, after_count), .value = VALUE_FILE,
     .help = "A run from after it; likewise"},
    {.name = "fail-above", .placeholder = "PERCENT", .commands = DIFF, PARSED(take_fail_above),
     .help = "Exit with 3 if the total or a function really grew by more than this share of the earlier total",
     .details = "The waits of idle threads do not count, nor do a launched command's waits for a CPU."},

    {.heading = "Output"},
    {.name = "format", .letters = "f", .placeholder = "FORMAT", .commands = REPORTS | DUMP | WATCH,
     STORED(OPTION_TEXT, format), .choice = format_choice, .take = take_choice,
     .help = "What to write (default table)", .watch_help = "What --every writes (default a recording)",
     .details = "With one -o, it overrides the file's ending. With several, it is for those without one. "
                "With -- COMMAND and no -o, it moves the result from standard error to standard output."},
    {.name = "output", .letters = "o", .placeholder = "FILE", .commands = ALL,
     REPEATED(outputs, output_count), .value = VALUE_FILE,
     .help = "Write here, in the format of its ending; NAME.stakeout is a recording; repeatable",
     .watch_placeholder = "DIR", .watch_help = "The folder for its files (default the current one)",
     .details = "Nothing then goes to standard output, unless one FILE is \"-\"."},
    {.name = "force", .commands = (LIVE & ~WATCH) | REPORT, FLAG(force),
     .help = "Replace a recording that exists"},
    {.name = "archive-source", .commands = LIVE | REPORT, FLAG(archive_source),
     .help = "Keep the source files that were hit in the recording"},
    {.name = "script", .placeholder = "FILE", .commands = REPORT, STORED(OPTION_TEXT, script), .value = VALUE_FILE,
     .help = "Make a report for each line of options in this file",
     .details = "The recording is read once. A # starts a comment. An option on a line replaces the same option "
                "of the command line."},
    {.name = "quiet", .letters = "q", .commands = ALL, FLAG(quiet),
     .help = "No progress and no closing line", .watch_help = "Print only incidents and failures"},

    {.heading = "Views"},
    {.name = "view", .placeholder = "VIEW", .commands = VIEWS,
     REPEATED(report.views, report.view_count), .choice = view_choice,
     .help = "What the tables show (default functions); repeatable",
     .details = "diff has only functions, modules, lines, threads, tree, waits and source."},
    {.name = "metric", .placeholder = "METRIC", .commands = VIEWS | WATCH, PARSED(take_metric),
     .choice = metric_choice,
     .help = "What weighs stacks and sorts tables (default wall)",
     .details = "It may also be a counter of --event, such as page-faults."},
    {.name = "sort", .placeholder = "ORDER", .commands = VIEWS, PARSED(take_sort), .choice = sort_choice,
     .help = "The order of rows (default excl)"},
    {.name = "limit", .placeholder = "N", .commands = REPORTS, PARSED(take_limit),
     .help = "At most N rows; 0 for all",
     .details = "Without it, most tables show 25 rows, and json and csv hold every row."},
    {.name = "columns", .placeholder = "LIST", .commands = REPORTS, STORED(OPTION_LIST, report.columns),
     .help = "The columns to show, in this order"},
    {.name = "all-stacks", .commands = DUMP | TOP, FLAG(report.all_stacks),
     .help = "In a dump, show idle threads' stacks instead of a line each",
     .details = "A file always gets them, and so do threads that --thread, --state or --focus picks."},

    {.heading = "Filters"},
    {.name = "thread", .placeholder = "LIST", .commands = STACKS | WATCH, STORED(OPTION_LIST, report.filters.threads),
     .help = "Keep these threads: ids, ranges or name patterns",
     .watch_help = "Only these threads trigger --stall"},
    {.name = "process", .placeholder = "LIST", .commands = STACKS, STORED(OPTION_LIST, report.filters.processes),
     .help = "Keep these processes, by id, name or title"},
    {.name = "state", .placeholder = "LIST", .commands = STACKS,
     STORED(OPTION_LIST, report.filters.states), .choice = state_choice,
     .help = "Keep time in these states"},
    {.name = "time", .placeholder = "FROM..TO", .commands = REPORTS, PARSED(take_span),
     .help = "Keep this span of the run: 5s..10s, 1m.., ..20s, 14:03:07..14:03:09",
     .details = "A time of day is local, unless a zone follows. It may have a date as logs write one."},
    {.name = "no-idle", .commands = STACKS, FLAG(report.filters.no_idle),
     .help = "Leave out threads that stayed in one wait"},
    {.name = "focus", .placeholder = "REGEX", .commands = STACKS,
     STORED(OPTION_PATTERN, report.filters.focus),
     .help = "Keep stacks with a matching function"},
    {.name = "ignore", .placeholder = "REGEX", .commands = STACKS,
     STORED(OPTION_PATTERN, report.filters.ignore),
     .help = "Drop stacks with a matching function"},
    {.name = "hide", .placeholder = "REGEX", .commands = STACKS,
     STORED(OPTION_PATTERN, report.filters.hide),
     .help = "Drop the matching frames from their stacks"},

    {.heading = "Frames and names"},
    {.name = "own-code", .commands = STACKS, FLAG(report.filters.own_code),
     .help = "Charge libraries and system headers to their callers",
     .details = "Their time goes to the nearest frame of the program's own code."},
    {.name = "native", .commands = STACKS | WATCH, FLAG(report.filters.native),
     .help = "Also show the frames of Python's interpreter or the JVM",
     .details = "A recording always has them, so this applies to reports too."},
    {.name = "no-inlines", .commands = STACKS, FLAG(report.filters.no_inlines),
     .help = "Count inlined code in the function that holds it"},
    {.name = "full-names", .commands = STACKS, FLAG(report.filters.full_names),
     .help = "Keep template arguments and parameters in names",
     .details = "It also shows the C library's internal frames in a wait."},
    {.name = "by-thread", .commands = REPORTS, FLAG(report.filters.by_thread),
     .help = "Start each stack with its thread's name"},
    {.name = "by-process", .commands = REPORTS, FLAG(report.filters.by_process),
     .help = "Start each stack with its process's title or name"},
    {.name = "debug-dir", .placeholder = "DIR", .commands = ALL, .take = take_folder, .value = VALUE_FOLDER,
     REPEATED(symbols.debug_dirs, symbols.debug_dir_count),
     .help = "Also look here for debug files; repeatable"},
    {.name = "debuginfod", .commands = ALL, FLAG(symbols.debuginfod), .take = take_debuginfod,
     .help = "Fetch debug files from the servers in DEBUGINFOD_URLS",
     .details = "This tells those servers the build-ids of the target's modules."},
    {.name = "source-dir", .placeholder = "DIR", .commands = ALL, .take = take_folder, .value = VALUE_FOLDER,
     REPEATED(report.source_dirs, report.source_dir_count),
     .help = "Also look here for source files; repeatable"},

    {.heading = "Help"},
    {.name = "help", .letters = "h", .commands = ALL, FLAG(help), .help = "Show examples and options"},
    {.name = "version", .letters = "V", .commands = ALL, FLAG(version), .help = "Show the version"},
};
/* clang-format on */

const size_t option_spec_count = COUNT_OF(option_specs);
_Static_assert(COUNT_OF(option_specs) <= MAX_OPTION_SPECS, "the parser keeps room for each");

static char *add_name(char *names, const char *name, const char *argument, const char *separator)
{
    char *longer = text_format("%s%s%s%s%s", names ?: "", names ? separator : "", name, argument ? "=" : "",
                               argument ?: "");
    free(names);
    return longer;
}

char *option_command_names(const struct option_spec *spec)
{
    char *names = NULL;
    for (enum command command = 0; command < COMMAND_COUNT; command++) {
        bool last = spec->commands >> command == 1;
        if (option_applies(spec, command))
            names = add_name(names, command_specs[command].name, NULL, last ? " and " : ", ");
    }
    return names;
}

char *option_choice_names(const struct option_spec *spec)
{
    char *names = NULL;
    struct choice choice;
    for (size_t i = 0; (choice = spec->choice(i)).name; i++)
        names = add_name(names, choice.name, choice.argument, spec->choice(i + 1).name ? ", " : " or ");
    return names;
}
