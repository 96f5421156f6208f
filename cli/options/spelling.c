#include "cli/options/spelling.h"

#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "cli/options/values.h"
#include "output/figures.h"

#include <stddef.h>
#include <string.h>

static void add_word(FILE *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
    fprintf(out, " %s", quote);
    for (const char *at = word; *at; at++)
        fprintf(out, *at == '\'' ? "'\\%c'" : "%c", *at);
    fputs(quote, out);
}

char *spell_invocation(char *const *words)
{
    struct text_stream stream;
    fputs("stakeout", text_stream_open(&stream));
    for (; *words; words++)
        add_word(stream.out, *words);
    return text_stream_close(&stream);
}

static void add_span(FILE *out, const struct option_spec *spec, const struct filters *filters)
{
    if (!filters->from_ns && !filters->to_ns)
        return;
    fprintf(out, "--%s %ss..", spec->name, figure_plain((double)filters->from_ns / 1e9, 9).text);
    if (filters->to_ns)
        fprintf(out, "%ss", figure_plain((double)filters->to_ns / 1e9, 9).text);
    fputc('\n', out);
}

static void add_stored(FILE *out, const struct option_spec *spec, const void *field)
{
    if (spec->kind == OPTION_FLAG ? !*(const bool *)field : !*(const char *const *)field)
        return;
    fprintf(out, "--%s", spec->name);
    if (spec->kind != OPTION_FLAG) {
        SCOPED(free_memory) char *value = text_copy(*(const char *const *)field);
        /* In a list a line break separates items, as in the output of pgrep. */
        for (char *at = value; spec->kind == OPTION_LIST && (at = strchr(at, '\n'));)
            *at = ',';
        SCOPED(free_memory) char *printable = text_printable(value);
        add_word(out, printable);
    }
    fputc('\n', out);
}

char *spell_filters(const struct filters *filters)
{
    const size_t first = offsetof(struct options, report.filters);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    for (const struct option_spec *spec = option_specs; spec < option_specs + option_spec_count; spec++) {
        if (spec->take == take_span)
            add_span(out, spec, filters);
        else if (spec->field >= first && spec->field < first + sizeof *filters)
            add_stored(out, spec, (const char *)filters + (spec->field - first));
    }
    return text_stream_close(&stream);
}
