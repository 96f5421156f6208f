#include "output/flame/filter_options.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "output/figures.h"

#include <string.h>

static char *with_value(const char *option, const char *value)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.,:/";
    SCOPED(free_memory) char *printable = text_printable(value);
    if (*printable && !printable[strspn(printable, plain)])
        return text_format("%s %s", option, printable);
    struct text_stream stream;
    fprintf(text_stream_open(&stream), "%s '", option);
    for (const char *at = printable; *at; at++)
        fputs(*at == '\'' ? "'\\''" : (char[]){*at, '\0'}, stream.out);
    fputc('\'', stream.out);
    return text_stream_close(&stream);
}

static char *spell_span(const struct filters *filters)
{
    struct figure from = figure_plain((double)filters->from_ns / 1e9, 9);
    if (!filters->to_ns)
        return text_format("%ss..", from.text);
    return text_format("%ss..%ss", from.text, figure_plain((double)filters->to_ns / 1e9, 9).text);
}

struct filter_options filter_options_of(const struct filters *filters)
{
    SCOPED(free_memory) char *span = filters->from_ns || filters->to_ns ? spell_span(filters) : NULL;
    const struct {
        const char *name, *value;
        bool is_set;
    } all[] = {
        {"--time", .value = span},
        {"--thread", .value = filters->threads},
        {"--process", .value = filters->processes},
        {"--state", .value = filters->states},
        {"--focus", .value = filters->focus},
        {"--ignore", .value = filters->ignore},
        {"--hide", .value = filters->hide},
        {"--no-idle", .is_set = filters->no_idle},
        {"--own-code", .is_set = filters->own_code},
        {"--native", .is_set = filters->native},
        {"--no-inlines", .is_set = filters->no_inlines},
        {"--full-names", .is_set = filters->full_names},
        {"--by-thread", .is_set = filters->by_thread},
        {"--by-process", .is_set = filters->by_process},
    };
    struct filter_options options = {0};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].value || all[i].is_set)
            *APPEND(options.texts, options.count) =
                all[i].value ? with_value(all[i].name, all[i].value) : text_copy(all[i].name);
    return options;
}

void filter_options_clear(struct filter_options *options)
{
    for (size_t i = 0; i < options->count; i++)
        free(options->texts[i]);
    free((void *)options->texts);
}

static void write_kept_share(FILE *out, const struct selection *selection, const char *run)
{
    const struct profile *profile = selection->profile;
    struct weight whole = {0};
    for (uint32_t id = 0; id < profile->tally_count; id++)
        weight_add(&whole, &profile->tallies[id].weight);
    if (selection->total.wall_ns >= whole.wall_ns)
        return;
    fprintf(out, " That keeps %s of the %s's wall time",
            figure_percent((double)selection->total.wall_ns, (double)whole.wall_ns).text, run);
    if (whole.cpu_ns > 0)
        fprintf(out, " and %s of its CPU time",
                figure_percent((double)selection->total.cpu_ns, (double)whole.cpu_ns).text);
    fputs("; shares are of that part.", out);
}

char *filter_note(const struct report *report)
{
    SCOPED(filter_options_clear)
    struct filter_options options = filter_options_of(&report->selection->filters);
    if (options.count == 0)
        return text_copy("");
    struct text_stream stream;
    fputs("Written with", text_stream_open(&stream));
    for (size_t i = 0; i < options.count; i++)
        fprintf(stream.out, " %s", options.texts[i]);
    fputc('.', stream.out);
    write_kept_share(stream.out, report->selection, report->before ? "later run" : "run");
    return text_stream_close(&stream);
}
