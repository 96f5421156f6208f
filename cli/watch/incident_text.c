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
    SCOPED(free_memory)
    char *heading =
        text_format("Incident at %s, %s into this recording\n  %s\n", clock.text, offset.text, text.reasons);
    struct text_stream verdict, threads;
    FILE *to_verdict = text_stream_open(&verdict), *to_threads = text_stream_open(&threads);
    fputs(heading, to_verdict);
    if (dump->text || dump->death_text)
        fputs(heading, to_threads);
    if (dump->text) {
        struct figure delay = figure_seconds((double)excess(dump->taken_ns, incident->time_ns));
        const char *caveat = dump->is_late ? ", when the stall was already over" : "";
        fprintf(to_verdict, "%s--view dump shows each thread, as it was %s after the trigger%s\n",
                dump->verdict, delay.text, caveat);
        fprintf(to_threads, "The dump was taken %s after the trigger%s\n\n%s", delay.text, caveat,
                dump->text);
    }
    if (dump->death_text) {
        fprintf(to_verdict, "%s--view dump shows each thread's last sample\n", dump->death_verdict);
        fprintf(to_threads, "\n%s", dump->death_text);
    }
    text.verdict = text_stream_close(&verdict);
    text.dump = text_stream_close(&threads);
    return text;
}

void incident_text_clear(struct incident_text *text)
{
    free(text->reasons);
    free(text->verdict);
    free(text->dump);
}
