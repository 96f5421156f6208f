#include "cli/message.h"

#include "base/scope.h"
#include "base/text.h"
#include "cli/commands.h"

#include <stdarg.h>

static void (*diverted_print)(void *context, const char *line);
static void *diverted_context;

void message_divert(void (*print)(void *context, const char *line), void *context)
{
    diverted_print = print;
    diverted_context = context;
}

static void print_line(const char *prefix, const char *text)
{
    SCOPED(free_memory) char *printable = text_printable(text);
    SCOPED(free_memory) char *line = text_format("%s: %s\n", prefix, printable);
    if (diverted_print)
        diverted_print(diverted_context, line);
    else
        fputs(line, stderr);
}

void message(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line("stakeout", text);
}

int message_error(const struct error *err)
{
    print_line("stakeout", err->message);
    if (err->hint[0])
        print_line("hint", err->hint);
    return err->usage ? EXIT_USAGE : EXIT_FAILURE;
}
