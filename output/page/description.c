/* The part of the page's data that is JSON. */
#include "output/page/data.h"

#include "aggregate/counters.h"
#include "base/clock.h"
#include "base/memory.h"
#include "output/flame/filter_note.h"
#include "output/flame/own_name.h"
#include "output/flame/palette.h"
#include "output/view.h"
#include "output/views/changes.h"
#include "output/views/summary.h"

#include <string.h>

/* The name comes in three parts, with the function's own name in the middle. */
static json_t *describe_function(const char *name, const char *module, const char *colour)
{
    struct own_name own = own_name_in(name);
    return json_pack("{s[s% s% s] ss ss}", "parts", name, own.start, name + own.start, own.end - own.start,
                     name + own.end, "module", module, "colour", colour);
}

static json_t *describe_label(const struct selection *selection, uint32_t id)
{
    const struct label *label = &selection->labels[id];
    json_t *json = describe_function(label->name, label->module, label_colour(selection, id).text);
    if (label->function == NO_ID)
        return json;
    const struct profile_function *function = &selection->profile->functions[label->function];
    if (strcmp(function->full_name, label->name) != 0)
        json_object_set_new(json, "fullName", json_string(function->full_name));
    if (*function->file && function->line)
        json_object_set_new(json, "place", json_sprintf("%s:%u", function->file, function->line));
    return json;
}

static json_t *describe_thread(const struct profile *profile, const struct profile_thread *thread)
{
    SCOPED(destroy_table) struct table *texts = table_create(NULL, &(struct weight){0});
    return json_pack("{si ss ss sb si sb si}", "tid", thread->tid, "name", thread->name, "process",
                     summary_process(texts, &profile->processes[thread->process]), "idle", !thread->ran,
                     "involvement", (int)thread->involvement, "earlier", false, "scale", 1);
}

static void add_text(json_t *description, const char *key, const char *text)
{
    json_array_append_new(json_object_get(description, key), json_string(text));
}

/* The lines that head `--view summary`. */
static bool describe_facts(json_t *description, const struct report *report, struct error *err)
{
    struct view_request request = {report->selection, report->options, NULL, true};
    const struct view *view = view_find("summary", &request.argument, err);
    SCOPED(destroy_table) struct table *table = table_create(view->columns, &report->selection->total);
    if (!view->fill(table, &request, err))
        return false;
    for (size_t i = 0; i < table->title_count; i++)
        add_text(description, "facts", table->titles[i]);
    return true;
}

static bool describe_run(json_t *description, const struct report *report, struct error *err)
{
    const struct selection *selection = report->selection;
    const struct profile *profile = selection->profile;
    json_t *labels = json_object_get(description, "labels"),
           *threads = json_object_get(description, "threads");
    for (uint32_t id = 0; id < selection->label_count; id++)
        json_array_append_new(labels, describe_label(selection, id));
    for (uint32_t id = 0; id < profile->thread_count; id++)
        json_array_append_new(threads, describe_thread(profile, &profile->threads[id]));

    json_array_append_new(json_object_get(description, "subtitles"),
                          json_sprintf("%s at %s Hz", figure_seconds((double)selection->duration_ns).text,
                                       figure_count(profile->run.rate_hz).text));
    for (size_t i = 0; i < profile->run.label_count; i++)
        add_text(description, "subtitles", profile->run.labels[i]);
    struct ipc_counters ipc;
    if (ipc_counters_find(&profile->run, &ipc))
        json_object_set_new(description, "ipc",
                            json_pack("{si si si}", "instructions", (int)ipc.instructions, "cycles",
                                      (int)ipc.cycles, "fewestSamples", FEWEST_IPC_SAMPLES));
    return describe_facts(description, report, err);
}

/* Each run takes the place of a thread, and so do its idle waits. */
static void describe_comparison(json_t *description, const struct report *report,
                                struct page_comparison *page)
{
    const struct comparison *comparison = page->all;
    json_t *labels = json_object_get(description, "labels"),
           *threads = json_object_get(description, "threads");
    for (const struct pair *pair = comparison->pairs; pair != comparison->pairs + comparison->pair_count;
         pair++)
        json_array_append_new(labels, describe_function(pair->name, pair->detail, NEUTRAL_COLOUR));
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        for (int is_idle = 0; is_idle < 2; is_idle++)
            json_array_append_new(threads,
                                  json_pack("{si ss ss sb si sb sf}", "tid", 0, "name", "", "process", "",
                                            "idle", is_idle, "involvement", NOT_INVOLVED, "earlier",
                                            side == BEFORE, "scale", comparison->scales[side] * 1e9));
    json_object_set_new(description, "comparison", page_describe_changes(page));

    uint32_t earlier_runs = comparison->run_counts[BEFORE];
    json_array_append_new(json_object_get(description, "subtitles"),
                          earlier_runs > 1 ? json_sprintf("compared with %u earlier runs", earlier_runs)
                                           : json_string("compared with an earlier run"));
    add_text(description, "subtitles",
             comparison->per_second ? "times are per second of run" : "times are of the whole command");
    if (comparison_degrees_of_freedom(comparison) > 0)
        add_text(description, "subtitles", "means of each side's runs");
    SCOPED(destroy_table) struct table *opening = changes_opening(report);
    for (size_t i = 0; i < opening->title_count; i++)
        add_text(description, "facts", opening->titles[i]);
}

static json_t *describe_states(const struct selection *selection)
{
    json_t *states = json_array();
    for (enum state state = 0; state < STATE_COUNT; state++)
        json_array_append_new(states, json_pack("{ss ss sb}", "name", state_name(state), "words",
                                                state_description(state), "kept",
                                                selection_keeps_state(selection, state)));
    return states;
}

static json_t *describe_legend(const struct report *report)
{
    bool comparing = report->before != NULL;
    json_t *legend = json_array();
    for (unsigned i = 0; i < legend_size(report->selection->profile, comparing); i++) {
        struct legend_entry entry = legend_entry(i, comparing, report->options->metric);
        json_array_append_new(legend, json_pack("{ss ss}", "name", entry.name, "colour", entry.colour.text));
    }
    return legend;
}

static json_t *describe_counters(const struct report *report)
{
    struct page_counters counters = page_counters_of(report);
    json_t *names = json_array();
    for (size_t i = 0; i < counters.count; i++)
        json_array_append_new(
            names, json_string(report->selection->profile->run.counters[counters.ids[AFTER][i]].name));
    return names;
}

static json_t *describe_filters(const struct report *report)
{
    SCOPED(free_memory) char *options = filter_options(report);
    SCOPED(free_memory) char *note = filter_note(report);
    json_t *filters = json_pack("{ss s[]}", "note", note, "options");
    for (char *rest, *line = strtok_r(options, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        add_text(filters, "options", line);
    return filters;
}

json_t *page_describe(const struct report *report, struct page_comparison *comparison, struct error *err)
{
    const struct selection *selection = report->selection;
    SCOPED(destroy_table) struct table *texts = table_create(NULL, &selection->total);
    const char *metric = report->options->metric == METRIC_COUNT
                             ? selection->profile->run.counters[selection->counter].name
                             : metric_name(report->options);
    json_int_t from_ns = (json_int_t)selection->filters.from_ns;
    // clang-format off
    json_auto_t *description = json_pack("{ss ss ss ss sI sI ss so so so so sn s[] s[] s[] s[]}",
        "title", summary_target(texts, selection),
        "verdict", selection->profile->run.verdict,
        "dump", comparison ? "" : selection->profile->run.dump,
        "metric", metric,
        "fromNs", from_ns,
        "toNs", from_ns + (json_int_t)MAX(selection->duration_ns, NS_PER_MS),
        "rootColour", NEUTRAL_COLOUR,
        "legend", describe_legend(report),
        "counters", describe_counters(report),
        "states", describe_states(selection),
        "written", describe_filters(report),
        "comparison", "subtitles", "facts", "labels", "threads");
    // clang-format on
    if (comparison)
        describe_comparison(description, report, comparison);
    else if (!describe_run(description, report, err))
        return NULL;
    return TAKE(description);
}
