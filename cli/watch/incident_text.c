#include "cli/watch/incident_text.h"

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "cli/watch/clock_text.h"

static char *list_reasons(const struct incident *incident)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    fprintf(out, "%s: %s", trigger_name(incident->trigger), incident->reasons[incident->trigger]);
    for (enum trigger other = 0; other < TRIGGER_COUNT; other++)
        if (other != incident->trigger && incident->reasons[other])
            fprintf(out, "; %s: %s", trigger_name(other), incident->reasons[other]);
    SCOPED(free_memory) char *list = text_stream_close(&stream);
    return text_printable(list);
}

struct incident_text incident_describe(const struct incident *incident, const struct incident_dump *dump,
                                       uint64_t clock_ns, uint64_t start_ns)
{
    struct incident_text text = {.reasons = list_reasons(incident)};
    struct figure clock = clock_for_people(clock_ns + incident->time_ns);
    struct figure offset = figure_seconds((double)excess(incident->time_ns, start_ns));
    text.verdict =
        text_format("Incident at %s, %s into this recording\n  %s\n", clock.text, offset.text, text.reasons);
    if (!dump->text)
        return text;
    SCOPED(free_memory) char *heading = text.verdict;
    struct figure delay = figure_seconds((double)excess(dump->taken_ns, incident->time_ns));
    const char *caveat = dump->is_late ? ", when the stall was already over" : "";
    text.verdict = text_format("%s%s--view dump shows each thread, as it was %s after the trigger%s", heading,
                               dump->verdict, delay.text, caveat);
    text.dump = text_format("%sThe dump was taken %s after the trigger%s\n\n%s", heading, delay.text, caveat,
                            dump->text);
    return text;
}

void incident_text_clear(struct incident_text *text)
{
    free(text->reasons);
    free(text->verdict);
    free(text->dump);
}
