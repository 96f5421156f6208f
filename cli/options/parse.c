#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/options/errors.h"
#include "cli/options/spelling.h"
#include "cli/options/values.h"
#include "cli/options/watch.h"
#include "elf/elf_file.h"
#include "runtime/runtime.h"

#include <fcntl.h>
#include <getopt.h>
#include <string.h>
#include <sys/stat.h>

/* What one parse has allocated. A script's line borrows the rest from the command line. */
struct option_store {
    bool given[MAX_OPTION_SPECS];
    void *owned[MAX_OPTION_SPECS]; /* a joined text, or an array of texts */
    char *invocation;
    const char **inputs;
    bool owns_pids;
};

enum { OPERAND = 1, FIRST_LONG_CODE = 256 };

/* The table, as getopt_long() wants it. */
struct grammar {
    struct option long_options[MAX_OPTION_SPECS + 1];
    char letters[MAX_OPTION_SPECS * 4];
    const struct option_spec *by_code[FIRST_LONG_CODE + MAX_OPTION_SPECS];
};

static void grammar_fill(struct grammar *grammar)
{
    struct option *long_option = grammar->long_options;
    /* "-" returns operands in order. ":" tells a missing value from an unknown option. */
    char *letters = stpcpy(grammar->letters, "-:");
    for (size_t i = 0; i < option_spec_count; i++) {
        const struct option_spec *spec = &option_specs[i];
        if (spec->heading)
            continue;
        int code = FIRST_LONG_CODE + (int)i;
        *long_option++ =
            (struct option){spec->name, spec->placeholder ? required_argument : no_argument, NULL, code};
        grammar->by_code[code] = spec;
        for (const char *letter = spec->letters ?: ""; *letter; letter++) {
            letters += sprintf(letters, "%c%s", *letter, spec->placeholder ? ":" : "");
            grammar->by_code[(unsigned char)*letter] = spec;
        }
    }
}

static void store_value(struct options *options, const struct option_spec *spec, const char *value)
{
    size_t index = (size_t)(spec - option_specs);
    void *field = (char *)options + spec->field, **owned = &options->store->owned[index];
    bool again = options->store->given[index];
    options->store->given[index] = true;
    if (spec->kind == OPTION_FLAG) {
        *(bool *)field = true;
    } else if (spec->kind == OPTION_REPEATED) {
        size_t *count = (size_t *)((char *)options + spec->count_field);
        const char **array = *owned;
        *count = again ? *count : 0;
        *APPEND(array, *count) = value;
        *(const char ***)field = *owned = array;
    } else if (again && (spec->kind == OPTION_LIST || spec->kind == OPTION_PATTERN)) {
        char *joined =
            text_format("%s%c%s", *(const char **)field, spec->kind == OPTION_LIST ? ',' : '|', value);
        free(*owned);
        *(const char **)field = *owned = joined;
    } else if (spec->kind != OPTION_PARSED) {
        *(const char **)field = value;
    }
}

/* An empty $(pgrep ...) or $VARIABLE leaves the next option where the value should be. */
static bool is_missing(const struct option_spec *spec, const char *value, const char *last_word)
{
    bool free_text = (spec->kind == OPTION_PATTERN && spec->value != VALUE_PROCESS_NAME) ||
                     spec->field == offsetof(struct options, labels);
    bool next_option = value == last_word && value[0] == '-' && value[1] && !strchr("0123456789.", value[1]);
    return !*value || (next_option && (!free_text || value[1] == '-'));
}

static bool take_option(struct options *options, const struct option_spec *spec, const char *value,
                        const char *last_word, struct error *err)
{
    if (!option_applies(spec, options->command))
        return refuse_for_command(spec, options->command, err);
    if (spec->placeholder && is_missing(spec, value, last_word))
        return refuse_missing_value(spec, err);
    if (spec->take && !spec->take(options, spec, value, err))
        return false;
    store_value(options, spec, value);
    return true;
}

static bool reads_recordings(const struct options *options)
{
    return options->command == COMMAND_REPORT || options->command == COMMAND_DIFF;
}

static void add_input(struct options *options, const char *path)
{
    *APPEND(options->store->inputs, options->input_count) = path;
    options->inputs = options->store->inputs;
}

/* `previous` is the last option before it, or NULL. */
static bool take_operand(struct options *options, const struct option_spec *previous, const char *word,
                         struct error *err)
{
    bool dumps = options->command == COMMAND_DUMP;
    if ((dumps || (previous && previous->value == VALUE_PID)) && looks_like_pids(word))
        return take_pids(options, previous, word, err);
    /* As a shell spreads out --before old/NAME*. */
    if (previous && (previous->field == offsetof(struct options, befores) ||
                     previous->field == offsetof(struct options, afters))) {
        store_value(options, previous, word);
        return true;
    }
    if (!reads_recordings(options) && (!dumps || text_ends_with(word, RECORDING_SUFFIX)))
        return refuse_operand(options, word, err);
    add_input(options, word);
    return true;
}

/* Skips words[0], and ends at "--". `rest` becomes the index of what follows that. */
static bool take_words(struct options *options, int count, char **words, int *rest, struct error *err)
{
    struct grammar grammar = {0};
    grammar_fill(&grammar);
    const struct option_spec *spec = NULL;
    optind = 0;
    for (int code, at = 1;
         (code = getopt_long(count, words, grammar.letters, grammar.long_options, NULL)) != -1; at = optind) {
        if (code == '?')
            return refuse_option(words[at], text_starts_with(words[at], "--") ? 0 : optopt, err);
        if (code == ':')
            return refuse_missing_value(grammar.by_code[optopt], err);
        if (code != OPERAND)
            spec = grammar.by_code[code];
        if (code == OPERAND ? !take_operand(options, spec, optarg, err)
                            : !take_option(options, spec, optarg, words[optind - 1], err))
            return false;
        if (options->help || options->version)
            break;
    }
    *rest = optind;
    return true;
}

/* A compressed core is known only by its name. */
static bool looks_like_core(const char *path)
{
    SCOPED(close_elf_file)
    struct elf_file *file = elf_file_open(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    return file ? file->header.e_type == ET_CORE : strstr(path_base_name(path), "core") != NULL;
}

static bool check_core(const struct options *options, char **command, struct error *err)
{
    const struct sampler_config *sampling = &options->sampling;
    if (options->input_count > 1) {
        fail_usage(err, "dump reads one core file, and got %zu", options->input_count);
        if (options->input_count == 2 && !looks_like_core(options->inputs[0]) &&
            looks_like_core(options->inputs[1]))
            return fail_hint(err,
                             "a core names its program: stakeout dump %s; if that has moved, add --debug-dir "
                             "with its folder",
                             options->inputs[1]);
        if (looks_like_core(options->inputs[0]))
            return fail_hint(err, "run it once for each core; a program or library that has moved is found "
                                  "through --debug-dir");
        return fail_hint(err, "to launch a program, put -- before it: stakeout dump -d 5s -- %s ...",
                         options->inputs[0]);
    }
    if (*command || sampling->pid_count > 0 || options->name)
        return fail_usage(err, "give a core file or a process, not both: \"%s\" is no pid",
                          options->inputs[0]);
    if (sampling->duration_ns)
        return fail_usage(err, "-d with a core file, which holds only one moment");
    return true;
}

static bool check_targets(struct options *options, char **command, struct error *err)
{
    struct sampler_config *sampling = &options->sampling;
    bool attaches = sampling->pid_count > 0 || options->name;
    if (options->kill && !*command) {
        fail_usage(err, "--kill ends a launched command, and there is none");
        return fail_hint(err, "stakeout never ends a process that it has attached to");
    }
    if (options->input_count > 0)
        return check_core(options, command, err);
    if (!*command && !attaches) {
        fail_usage(err, "no process to look at");
        return fail_hint(err, "attach with -p PID or --name PATTERN, or launch with -- COMMAND; `stakeout "
                              "--help` has examples");
    }
    if (*command && attaches) {
        fail_usage(err, "%s attaches and -- launches \"%s\": give only one of them",
                   options->name ? "--name" : "-p", *command);
        return fail_hint(err, "-d sets how long to sample");
    }
    sampling->no_stop |= sampling->kernel_frames || sampling->counter_count > 0;
    if (sampling->no_stop && sampling->freeze)
        return fail_usage(err, "--freeze stops every thread, and --no-stop, --kernel and --event stop none");
    if (*command) {
        sampling->command = command;
        sampling->children = true;
    }
    return options->command != COMMAND_WATCH || check_watch(options, err);
}

/* A run that is counted twice agrees with itself: on one side it makes noise look real, and on both it
 * hides a change. */
static bool check_runs_differ(const struct options *options, struct error *err)
{
    SCOPED(intern_clear) struct intern_table files = {0};
    for (size_t i = 0; i < options->input_count; i++) {
        struct stat status;
        bool added = true;
        if (stat(options->inputs[i], &status) == 0)
            intern(&files, (uint64_t[]){status.st_dev, status.st_ino}, 2 * sizeof(uint64_t), &added);
        if (!added)
            return fail_usage(err, "%s is given twice, and a run can count only once", options->inputs[i]);
    }
    return true;
}

static bool add_side(struct options *options, const char *const *paths, size_t count, const char *option,
                     struct error *err)
{
    for (size_t i = 0; i < count; i++)
        add_input(options, paths[i]);
    return count > 0 || fail_usage(err, "diff needs %s too", option);
}

static bool check_sides(struct options *options, struct error *err)
{
    if (options->before_count + options->after_count == 0) {
        if (options->input_count == 2)
            return !options->report.has_gate || check_runs_differ(options, err);
        fail_usage(err, "diff needs two recordings, BEFORE and AFTER, and got %zu", options->input_count);
        return fail_hint(err, "for several runs a side: stakeout diff --before FILE... --after FILE...");
    }
    if (options->input_count > 0)
        return fail_usage(err, "%s follows neither --before nor --after", options->inputs[0]);
    return add_side(options, options->befores, options->before_count, "--before", err) &&
           add_side(options, options->afters, options->after_count, "--after", err) &&
           check_runs_differ(options, err);
}

static bool check_inputs(struct options *options, char **rest, struct error *err)
{
    while (*rest)
        take_operand(options, NULL, *rest++, err);
    if (options->command == COMMAND_DIFF)
        return check_sides(options, err);
    if (options->input_count == 0) {
        fail_usage(err, "report needs a recording");
        return fail_hint(err, "make one with: stakeout -p PID -d 30s -o NAME" RECORDING_SUFFIX);
    }
    if (options->script && options->output_count > 0) {
        fail_usage(err, "-o with --script: each report would replace the one before");
        return fail_hint(err, "put -o on the script's lines, or redirect the output");
    }
    return true;
}

bool options_parse(struct options *options, int argc, char **argv, struct error *err)
{
    *options = (struct options){.symbols.open_source = runtime_open_names, .store = NEW(struct option_store)};
    options->store->owns_pids = true;
    options->invocation = options->store->invocation = spell_invocation(argv + 1);
    options->report.spell_filters = spell_filters;
    options->help = argc > 1 && strcmp(argv[1], "help") == 0;
    int skipped = options->help;
    if (argv[skipped + 1] && command_find(argv[skipped + 1]) != COMMAND_COUNT) {
        options->command = command_find(argv[++skipped]);
        options->command_typed = true;
    }
    int rest;
    if (!take_words(options, argc - skipped, argv + skipped, &rest, err))
        return false;
    if (options->help || options->version || options->lists_events)
        return true;
    if (!(reads_recordings(options) ? check_inputs : check_targets)(options, argv + skipped + rest, err))
        return false;
    bool is_instant_dump = options->command == COMMAND_DUMP && !options->sampling.duration_ns;
    if (!options->sampling.rate_hz)
        options->sampling.rate_hz = is_instant_dump ? INSTANT_DUMP_RATE_HZ : DEFAULT_RATE_HZ;
    return true;
}

bool options_parse_line(struct options *line, const struct options *base, char *const *words, size_t count,
                        struct error *err)
{
    *line = *base;
    line->store = NEW(struct option_store);
    line->script = NULL;
    line->input_count = 0;
    SCOPED(free_memory) char **arguments = allocate(count + 2, sizeof *arguments);
    for (size_t i = 0; i < count; i++)
        arguments[i + 1] = words[i];
    arguments[0] = "stakeout";
    int rest;
    if (!take_words(line, (int)count + 1, arguments, &rest, err))
        return false;
    if (line->script || line->help || line->version || line->symbols.debug_dirs != base->symbols.debug_dirs ||
        line->symbols.debuginfod != base->symbols.debuginfod)
        return fail_usage(err, "--script, --debug-dir, --debuginfod and --help belong on the command line");
    if (line->input_count > 0 || arguments[rest])
        return fail_usage(err, "\"%s\" is not an option",
                          line->input_count ? line->inputs[0] : arguments[rest]);
    /* The command line's -f is for what goes to stdout. */
    if (line->output_count > 0 && line->format == base->format)
        line->format = NULL;
    line->inputs = base->inputs;
    line->input_count = base->input_count;
    return true;
}

void options_release(struct options *options)
{
    struct option_store *store = TAKE(options->store);
    if (!store)
        return;
    for (size_t i = 0; i < option_spec_count; i++)
        free(store->owned[i]);
    if (store->owns_pids)
        free((pid_t *)options->sampling.pids);
    free(store->invocation);
    free(store->inputs);
    free(store);
}
