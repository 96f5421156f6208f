#include "base/scope.h"
#include "cli/help.h"
#include "cli/options/table.h"
#include "cli/top/controls.h"

#include <string.h>

static void print_escaped(const char *text)
{
    for (; *text; text++)
        printf(strchr("\\*_", *text) ? "\\%c" : "%c", *text);
}

static void print_synopses(void)
{
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        for (const char *const *synopsis = command_specs[command].synopses; *synopsis; synopsis++)
            printf(command == COMMAND_RECORD ? "*stakeout* [*%s*] %s++\n" : "*stakeout %s* %s++\n",
                   command_specs[command].name, *synopsis);
    puts("*stakeout* [COMMAND] *--help*");
}

static void print_examples(void)
{
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        for (const struct example *example = command_specs[command].examples; example->line; example++) {
            putchar('*');
            print_escaped(example->line);
            fputs("*\n\t", stdout);
            print_escaped(example->effect);
            fputs("\n\n", stdout);
        }
}

static void print_choices(const struct option_spec *spec)
{
    struct choice choice;
    for (size_t i = 0; spec->choice && (choice = spec->choice(i)).name; i++) {
        printf("%s\t- *%s*%s%s: ", i ? "" : "\n", choice.name, choice.argument ? "=" : "",
               choice.argument ?: "");
        print_escaped(choice.description);
        putchar('\n');
    }
}

static void print_option(const struct option_spec *spec)
{
    for (const char *letter = spec->letters ?: ""; *letter; letter++)
        printf("*-%c*, ", *letter);
    printf(spec->placeholder ? "*--%s* _%s_\n\t" : "*--%s*\n\t", spec->name, spec->placeholder);
    print_escaped(spec->help);
    fputs(spec->details ? ". " : ".", stdout);
    print_escaped(spec->details ?: "");
    if (spec->watch_help) {
        fputs(" For *watch*: ", stdout);
        print_escaped(spec->watch_help);
        putchar('.');
    }
    SCOPED(free_memory) char *commands = option_command_names(spec);
    printf(spec->commands == (1U << COMMAND_COUNT) - 1 ? "\n" : " (%s)\n", commands);
    print_choices(spec);
    putchar('\n');
}

static void print_options(void)
{
    for (const struct option_spec *spec = option_specs; spec < option_specs + option_spec_count; spec++) {
        if (spec->heading)
            printf("## %s\n\n", spec->heading);
        else
            print_option(spec);
    }
}

void manual_print(FILE *template)
{
    for (char line[1024]; fgets(line, sizeof line, template);) {
        if (strcmp(line, "@SYNOPSES@\n") == 0)
            print_synopses();
        else if (strcmp(line, "@EXAMPLES@\n") == 0)
            print_examples();
        else if (strcmp(line, "@OPTIONS@\n") == 0)
            print_options();
        else if (strcmp(line, "@KEYS@\n") == 0)
            printf("```\n%s```\n", controls_keys);
        else
            fputs(line, stdout);
    }
}
