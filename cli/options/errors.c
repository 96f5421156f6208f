#include "cli/options/errors.h"

#include "base/scope.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/options/values.h"

#include <string.h>

bool refuse_option(const char *word, int letter, struct error *err)
{
    const char *bare = word + strspn(word, "-");
    SCOPED(free_memory) char *name = text_format("%.*s", (int)strcspn(bare, "="), bare);
    struct spelling guess = {.typed = name};
    const char *begun[MAX_OPTION_SPECS];
    size_t begun_count = 0;
    for (const struct option_spec *spec = option_specs; spec < option_specs + option_spec_count; spec++) {
        if (spec->heading)
            continue;
        spelling_offer(&guess, spec->name);
        if (text_starts_with(spec->name, name))
            begun[begun_count++] = spec->name;
    }
    if (letter)
        fail_usage(err, "unknown option -%c", letter);
    else if (guess.best && strcmp(guess.best, name) == 0)
        return fail_usage(err, "--%s takes no value", name);
    else if (begun_count > 1)
        return fail_usage(err, "--%s could be --%s or --%s", name, begun[0], begun[1]);
    else
        fail_usage(err, "unknown option --%s", name);
    if (guess.best)
        return fail_hint(err, "did you mean --%s?", guess.best);
    return fail_hint(err, "`stakeout --help` lists the options");
}

bool refuse_missing_value(const struct option_spec *spec, struct error *err)
{
    if (spec->value == VALUE_PID) {
        fail_usage(err, "-p needs a process id");
        return fail_hint(err, "if pgrep or pidof was to give it, that found no process");
    }
    SCOPED(free_memory) char *choices = spec->choice ? option_choice_names(spec) : NULL;
    return fail_usage(err, "--%s needs a value: %s", spec->name, choices ?: spec->placeholder);
}

bool refuse_for_command(const struct option_spec *spec, enum command command, struct error *err)
{
    SCOPED(free_memory) char *commands = option_command_names(spec);
    return fail_usage(err, "--%s is for %s, not for %s", spec->name, commands, command_specs[command].name);
}

bool refuse_operand(const struct options *options, const char *word, struct error *err)
{
    fail_usage(err, "unexpected \"%s\"", word);
    if (looks_like_pids(word))
        return fail_hint(err, "to attach to that process: -p %s", word);
    if (text_ends_with(word, RECORDING_SUFFIX))
        return fail_hint(err, "to read that recording: stakeout report %s; to write it: -o %s", word, word);
    if (command_find(word) != COMMAND_COUNT)
        return fail_hint(err, "the command comes first: stakeout %s ...", word);
    struct spelling guess = {.typed = word};
    spelling_offer(&guess, "--version");
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        spelling_offer(&guess, command_specs[command].name);
    if (guess.best && !options->command_typed && !strchr(word, '/')) {
        fail_usage(err, "unknown command \"%s\"", word);
        return fail_hint(err, "did you mean %s?", guess.best);
    }
    if (options->help)
        return fail_hint(err, "`stakeout --help` lists the commands");
    return fail_hint(err, "to launch a program, put -- before it: stakeout -- %s", word);
}
