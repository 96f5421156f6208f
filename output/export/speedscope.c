/* speedscope's own JSON: a "sampled" profile per thread. It repeats the whole stack for every sample, so it
 * is streamed, and each stack is spelled out only once. */
#include "output/writers.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "output/views/summary.h"

#include <inttypes.h>
#include <jansson.h>

/* Samples in a row with one stack. */
struct stack_run {
    uint32_t path;
    uint64_t weight_ns;
};

struct speedscope_track {
    struct stack_run *runs;
    size_t count;
    uint64_t weight_ns;
    uint64_t work; /* CPU time, or the events of the counter that is the metric */
    uint32_t thread;
};

struct speedscope_writer {
    FILE *out;
    const struct selection *selection;
    enum metric metric;
    struct speedscope_track *tracks; /* one per thread */
    char **path_texts;
};

static bool add_sample(void *context, const struct selection_entry *entry, uint64_t time_ns, uint64_t span_ns)
{
    (void)time_ns, (void)span_ns;
    struct speedscope_writer *writer = context;
    struct speedscope_track *track = &writer->tracks[entry->thread];
    uint64_t weight = weight_ns(&entry->weight, writer->metric);
    if (weight == 0)
        return true;
    if (track->count == 0 || track->runs[track->count - 1].path != entry->path)
        *APPEND(track->runs, track->count) = (struct stack_run){.path = entry->path};
    track->runs[track->count - 1].weight_ns += weight;
    track->weight_ns += weight;
    track->work += entry->weight.cpu_ns + entry->weight.count;
    track->thread = entry->thread;
    return true;
}

static bool add_count(void *context, const struct selection_entry *entry, uint64_t time_ns,
                      const struct counts *counts)
{
    (void)counts;
    return add_sample(context, entry, time_ns, 0);
}

/* speedscope shows the first thread when it opens. Threads without samples go last. */
static int busiest_first(const void *left, const void *right)
{
    const struct speedscope_track *a = left, *b = right;
    if ((a->count == 0) != (b->count == 0))
        return a->count ? -1 : 1;
    return a->work != b->work ? COMPARE(b->work, a->work) : COMPARE(a->thread, b->thread);
}

static void write_and_release(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
}

static void write_frames(const struct speedscope_writer *writer)
{
    const struct selection *selection = writer->selection;
    json_t *frames = json_array();
    for (uint32_t id = 0; id < selection->label_count; id++) {
        const struct label *label = &selection->labels[id];
        const struct profile_function *function =
            label->function == NO_ID ? NULL : &selection->profile->functions[label->function];
        json_array_append_new(frames, function && function->file[0]
                                          ? json_pack("{ss ss sI}", "name", label->name, "file",
                                                      function->file, "line", (json_int_t)function->line)
                                          : json_pack("{ss}", "name", label->name));
    }
    write_and_release(writer->out, frames);
}

static const char *path_text(struct speedscope_writer *writer, uint32_t id)
{
    const struct path *path = &writer->selection->paths[id];
    if (!writer->path_texts[id]) {
        char *text = reallocate(NULL, path->depth + 1, sizeof ",4294967295"), *end = text;
        for (uint32_t i = 0; i < path->depth; i++)
            end += sprintf(end, "%c%" PRIu32, i ? ',' : '[', path->steps[i].label);
        *end++ = ']';
        *end++ = '\0';
        writer->path_texts[id] = reallocate(text, (size_t)(end - text), 1);
    }
    return writer->path_texts[id];
}

static char *track_name(const struct profile *profile, const struct speedscope_track *track)
{
    if (track->count == 0)
        return text_copy("no samples");
    const struct profile_thread *thread = &profile->threads[track->thread];
    return text_format("%s (%d)", thread->name, thread->tid);
}

static void write_track(struct speedscope_writer *writer, const struct speedscope_track *track)
{
    FILE *out = writer->out;
    SCOPED(free_memory) char *name = track_name(writer->selection->profile, track);
    fputs("\n{\"type\":\"sampled\",\"name\":", out);
    write_and_release(out, json_string(name));
    fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\"samples\":[",
            writer->metric == METRIC_COUNT ? "none" : "nanoseconds", track->weight_ns);
    for (size_t i = 0; i < track->count; i++) {
        fputs(i ? "," : "", out);
        fputs(path_text(writer, track->runs[i].path), out);
    }
    fputs("],\"weights\":[", out);
    for (size_t i = 0; i < track->count; i++)
        fprintf(out, "%s%" PRIu64, i ? "," : "", track->runs[i].weight_ns);
    fputs("]}", out);
}

static void write_file(struct speedscope_writer *writer)
{
    const struct profile *profile = writer->selection->profile;
    SCOPED(destroy_table) struct table *texts = table_create(NULL, &writer->selection->total);
    sort(writer->tracks, profile->thread_count, sizeof *writer->tracks, busiest_first);
    fputs("{\"$schema\":\"https://www.speedscope.app/"
          "file-format-schema.json\",\"exporter\":\"stakeout\",\"name\":",
          writer->out);
    write_and_release(writer->out, json_string(summary_target(texts, writer->selection)));
    fputs(",\n\"shared\":{\"frames\":", writer->out);
    write_frames(writer);
    fputs("},\n\"profiles\":[", writer->out);
    /* The first is written even when it is empty: speedscope refuses a file without profiles. */
    write_track(writer, &writer->tracks[0]);
    for (uint32_t i = 1; writer->tracks[i].count > 0; i++) {
        fputc(',', writer->out);
        write_track(writer, &writer->tracks[i]);
    }
    fputs("]}\n", writer->out);
}

bool speedscope_write(FILE *out, const struct report *report, struct error *err)
{
    const struct selection *selection = report->selection;
    uint32_t thread_count = selection->profile->thread_count;
    struct speedscope_writer writer = {
        .out = out,
        .selection = selection,
        .metric = report->options->metric,
        .tracks = allocate(thread_count + 2, sizeof(struct speedscope_track)), /* ends with empty ones */
        .path_texts = allocate(selection->path_count, sizeof(char *))};
    bool read = writer.metric == METRIC_COUNT
                    ? selection_each_count(selection, add_count, &writer, err)
                    : selection_each_sample(selection, PLACED_BY_WEIGHT, add_sample, &writer, err);
    if (read)
        write_file(&writer);
    for (uint32_t i = 0; i < thread_count; i++)
        free(writer.tracks[i].runs);
    for (uint32_t i = 0; i < selection->path_count; i++)
        free(writer.path_texts[i]);
    free(writer.tracks);
    free(writer.path_texts);
    return read;
}
