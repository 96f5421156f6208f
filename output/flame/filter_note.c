#include "output/flame/filter_note.h"

#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "output/figures.h"

#include <string.h>

char *filter_options(const struct report *report)
{
    const struct report_options *options = report->options;
    return options->spell_filters ? options->spell_filters(&report->selection->filters) : text_copy("");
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
    SCOPED(free_memory) char *options = filter_options(report);
    if (!*options)
        return text_copy("");
    struct text_stream stream;
    fputs("Written with", text_stream_open(&stream));
    for (char *rest, *line = strtok_r(options, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        fprintf(stream.out, " %s", line);
    fputc('.', stream.out);
    write_kept_share(stream.out, report->selection, report->before ? "later run" : "run");
    return text_stream_close(&stream);
}
