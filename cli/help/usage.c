#include "arch/disassembler.h"
#include "arch/instruction.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/help.h"
#include "cli/options/table.h"
#include "cli/terminal.h"

#include <string.h>

enum { HELP_WIDTH = 80, OPTION_TEXT_COLUMN = 25, EXAMPLE_TEXT_COLUMN = 45 };

static void print_heading(const char *text)
{
    printf(terminal_has_colour(STDOUT_FILENO) ? "\n\033[1m%s\033[0m\n" : "\n%s\n", text);
}

/* Prints `text` from `column` on, in lines that fit. The cursor is at `at`. */
static void print_beside(int at, int column, const char *text)
{
    if (at + 2 > column) {
        putchar('\n');
        at = 0;
    }
    while (*text) {
        size_t length = strlen(text);
        if (length > (size_t)(HELP_WIDTH - column)) {
            const char *space = memrchr(text, ' ', (size_t)(HELP_WIDTH - column) + 1);
            length = space ? (size_t)(space - text) : length;
        }
        printf("%*s%.*s\n", column - at, "", (int)length, text);
        text += length + (text[length] == ' ');
        at = 0;
    }
}

static void print_example(const struct example *example)
{
    print_beside(printf("  %s", example->line), EXAMPLE_TEXT_COLUMN, example->effect);
}

static void print_option(const struct option_spec *spec, enum command command)
{
    const char *placeholder =
        (command == COMMAND_WATCH ? spec->watch_placeholder : NULL) ?: spec->placeholder;
    const char *help = (command == COMMAND_WATCH ? spec->watch_help : NULL) ?: spec->help;
    int at = printf(spec->letters ? "  " : "      ");
    for (const char *letter = spec->letters ?: ""; *letter; letter++)
        at += printf("-%c, ", *letter);
    at += printf("--%s%s%s", spec->name, placeholder ? " " : "", placeholder ?: "");
    SCOPED(free_memory) char *choices = spec->choice ? option_choice_names(spec) : NULL;
    SCOPED(free_memory) char *text = text_format("%s%s%s", help, choices ? ": " : "", choices ?: "");
    print_beside(at, OPTION_TEXT_COLUMN, text);
}

static void print_options(enum command command)
{
    const char *heading = NULL;
    for (const struct option_spec *spec = option_specs; spec < option_specs + option_spec_count; spec++) {
        heading = spec->heading ?: heading;
        if (!option_applies(spec, command))
            continue;
        if (heading)
            print_heading(TAKE(heading));
        print_option(spec, command);
    }
}

static void print_commands(void)
{
    print_heading("Commands");
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        printf("  %-8s%s\n", command_specs[command].name, command_specs[command].summary);
    puts("\nThe options below are record's. `stakeout COMMAND --help` has the others'.");
}

void help_print(const struct options *options)
{
    const struct command_spec *command = &command_specs[options->command];
    bool overview = !options->command_typed;
    puts(overview ? "stakeout shows where a running process spends its time, and why it hangs"
                  : command->summary);
    print_heading("Examples");
    for (const struct example *example = command->examples; example->line; example++)
        print_example(example);
    for (enum command other = COMMAND_RECORD + 1; overview && other < COMMAND_COUNT; other++)
        print_example(command_specs[other].examples);
    print_heading("Usage");
    for (const char *const *synopsis = command->synopses; *synopsis; synopsis++)
        printf("  stakeout %s %s\n", overview ? "[record]" : command->name, *synopsis);
    if (overview)
        print_commands();
    print_options(options->command);
    puts("\n`man stakeout` has the details.");
}

void help_print_version(void)
{
#ifdef STAKEOUT_STATIC
    puts("stakeout " STAKEOUT_VERSION " (static: without disassembly and debuginfod)");
#else
    printf("stakeout " STAKEOUT_VERSION "%s\n",
           disassembler_is_built(ELF_MACHINE) ? "" : " (without disassembly)");
#endif
}
