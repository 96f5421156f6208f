#include "base/scope.h"
#include "base/text.h"
#include "cli/help.h"
#include "cli/options/table.h"
#include "target/live/proc.h"

#include <stdarg.h>
#include <string.h>

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

/* The word being typed, of which the first `kept` bytes stay as they are. */
struct typing {
    const char *word;
    int kept;
};

PRINTF_LIKE(3) static void offer(struct typing typing, const char *description, const char *format, ...)
{
    char candidate[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(candidate, sizeof candidate, format, arguments);
    va_end(arguments);
    if (!text_starts_with(candidate, typing.word + typing.kept))
        return;
    SCOPED(free_memory) char *printable = text_printable(description ?: "");
    printf("%.*s%s\t%s\n", typing.kept, typing.word, candidate, printable);
}

static void offer_processes(struct typing typing, bool by_name)
{
    size_t count = 0;
    SCOPED(free_memory) int *pids = proc_processes(&count);
    for (size_t i = 0; i < count; i++) {
        struct thread_stat stat;
        if (pids[i] == getpid() || !proc_stat(pids[i], pids[i], &stat) || stat.flags & THREAD_OF_KERNEL)
            continue;
        /* A process chooses its own name, and a shell puts this on the command line. */
        if (!by_name)
            offer(typing, stat.name, "%d", pids[i]);
        else if (!stat.name[strspn(stat.name, PLAIN_CHARACTERS)])
            offer(typing, NULL, "%s", stat.name);
    }
}

static void complete_value(const struct option_spec *spec, enum command command, struct typing typing)
{
    bool is_folder = spec->value == VALUE_FOLDER || (spec->value == VALUE_FILE && command == COMMAND_WATCH);
    puts(is_folder                                                   ? "folders"
         : spec->value == VALUE_FILE || spec->value == VALUE_COMMAND ? "files"
                                                                     : "words");
    const char *comma = strrchr(typing.word, ',');
    if (comma && (spec->kind == OPTION_LIST || spec->value == VALUE_PID))
        typing.kept = (int)(comma + 1 - typing.word);
    if (spec->value == VALUE_PID || spec->value == VALUE_PROCESS_NAME)
        offer_processes(typing, spec->value == VALUE_PROCESS_NAME);
    struct choice choice;
    for (size_t i = 0; spec->choice && (choice = spec->choice(i)).name; i++)
        offer(typing, choice.description, "%s%s", choice.name, choice.argument ? "=" : "");
}

/* The option with a value that the first `length` bytes of `word` spell, or NULL. */
static const struct option_spec *option_with_value(const char *word, size_t length)
{
    SCOPED(free_memory) char *typed = text_format("%.*s", (int)length, word);
    for (const struct option_spec *spec = option_specs; spec < option_specs + option_spec_count; spec++) {
        if (!spec->placeholder || typed[0] != '-')
            continue;
        if (length == 2 ? strchr(spec->letters ?: "", typed[1]) != NULL
                        : typed[1] == '-' && strcmp(typed + 2, spec->name) == 0)
            return spec;
    }
    return NULL;
}

static void complete_bare_word(enum command command, const char *word, bool may_be_command)
{
    if (word[0] != '-' && (command == COMMAND_REPORT || command == COMMAND_DIFF)) {
        puts("recordings");
        return;
    }
    puts("words");
    struct typing typing = {word, 0};
    for (enum command other = 0; may_be_command && other < COMMAND_COUNT; other++)
        offer(typing, command_specs[other].summary, "%s", command_specs[other].name);
    for (size_t i = 0; i < option_spec_count && (*word || !may_be_command); i++)
        if (option_applies(&option_specs[i], command))
            offer(typing, option_specs[i].help, "--%s", option_specs[i].name);
}

void completion_print(char *const *words, size_t count)
{
    size_t last = count - 1;
    enum command command = last > 0 ? command_find(words[0]) : COMMAND_COUNT;
    command = command == COMMAND_COUNT ? COMMAND_RECORD : command;
    for (size_t i = 0; i < last && command != COMMAND_REPORT && command != COMMAND_DIFF; i++) {
        if (strcmp(words[i], "--") == 0) {
            printf("command %zu\n", i + 1);
            return;
        }
    }
    const char *word = words[last], *previous = last > 0 ? words[last - 1] : "";
    size_t name_length = strcspn(word, "=");
    const struct option_spec *spec;
    if ((spec = option_with_value(previous, strlen(previous))))
        complete_value(spec, command, (struct typing){word, 0});
    else if (word[name_length] && (spec = option_with_value(word, name_length)))
        complete_value(spec, command, (struct typing){word, (int)name_length + 1});
    else
        complete_bare_word(command, word, last == 0 || strcmp(previous, "help") == 0);
}
