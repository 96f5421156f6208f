#include "output/page/data.h"

#include "aggregate/counters.h"
#include "base/memory.h"
#include "base/scope.h"
#include "output/figures.h"

struct numbers {
    unsigned char *bytes;
    size_t size;
};

/* One thread's samples or, in a comparison, one run's idle waits or the rest. Most fields are stored as
 * differences from the previous sample. */
struct page_track {
    struct numbers numbers;
    uint64_t count, end_ns;
    struct weight last;
    struct numbers
        counts; /* each is a path, one of the page's counters, a time, its events and its samples */
    uint64_t count_count, last_count_ns;
};

struct packing {
    struct page_comparison *comparison; /* or NULL */
    struct intern_table sites;          /* distinct steps; in a comparison, of pairs and without locations */
    struct numbers paths;
    struct page_track *tracks;
    uint32_t track_count;
    uint64_t path_count, step_count, sample_count;
    struct page_counters counters;
};

static void close_packing(struct packing *packing)
{
    for (uint32_t i = 0; i < packing->track_count; i++) {
        free(packing->tracks[i].numbers.bytes);
        free(packing->tracks[i].counts.bytes);
    }
    free(packing->tracks);
    free(packing->paths.bytes);
    intern_clear(&packing->sites);
    page_comparison_destroy(packing->comparison);
}

static void put_number(struct numbers *numbers, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *APPEND(numbers->bytes, numbers->size) = (unsigned char)(number | 0x80);
    *APPEND(numbers->bytes, numbers->size) = (unsigned char)number;
}

static void put_difference(struct numbers *numbers, uint64_t number, uint64_t from)
{
    put_number(numbers, number >= from ? 2 * (number - from) : 2 * (from - number) - 1);
}

static void put_sample(struct page_track *track, const struct selection_entry *entry, uint64_t time_ns,
                       uint64_t span_ns)
{
    put_number(&track->numbers, entry->path);
    put_number(&track->numbers, entry->state);
    put_difference(&track->numbers, time_ns, track->end_ns);
    put_number(&track->numbers, span_ns);
    put_difference(&track->numbers, entry->weight.wall_ns, track->last.wall_ns);
    put_difference(&track->numbers, entry->weight.cpu_ns, track->last.cpu_ns);
    track->count++;
    track->end_ns = time_ns + span_ns;
    track->last = entry->weight;
}

static void put_counts(struct packing *packing, struct page_track *track, enum side side, uint32_t path,
                       uint64_t time_ns, const struct counts *counts)
{
    for (size_t i = 0; i < packing->counters.count; i++) {
        uint64_t events = counts->events[packing->counters.ids[side][i]];
        if (events == 0)
            continue;
        put_number(&track->counts, path);
        put_number(&track->counts, i);
        put_difference(&track->counts, time_ns, track->last_count_ns);
        put_number(&track->counts, events);
        put_number(&track->counts, counts->samples[packing->counters.ids[side][i]]);
        track->last_count_ns = time_ns;
        track->count_count++;
        packing->sample_count++;
    }
}

struct page_counters page_counters_of(const struct report *report)
{
    const struct run *run = &report->selection->profile->run,
                     *earlier = report->before ? &report->before->profile->run : NULL;
    struct page_counters counters = {0};
    for (uint32_t id = 0; id < run->counter_count; id++) {
        uint32_t other = earlier ? counter_find(earlier, run->counters[id].name) : id;
        if (earlier &&
            (other == NO_ID || earlier->counters[other].is_partial || run->counters[id].is_partial))
            continue;
        counters.ids[BEFORE][counters.count] = other;
        counters.ids[AFTER][counters.count++] = id;
    }
    return counters;
}

/* `pairs`, unless NULL, replace the labels. */
static void pack_paths(struct packing *packing, const struct selection *selection, const uint32_t *pairs)
{
    for (const struct path *path = selection->paths; path != selection->paths + selection->path_count;
         path++) {
        put_number(&packing->paths, path->depth);
        for (uint32_t level = 0; level < path->depth; level++) {
            struct path_step site = path->steps[level];
            if (pairs)
                site = (struct path_step){.label = pairs[site.label], .location = NO_ID};
            put_number(&packing->paths, intern(&packing->sites, &site, sizeof site, NULL));
        }
        packing->step_count += path->depth;
    }
    packing->path_count += selection->path_count;
}

static bool pack_sample(void *context, const struct selection_entry *entry, uint64_t time_ns,
                        uint64_t span_ns)
{
    struct packing *packing = context;
    put_sample(&packing->tracks[entry->thread], entry, time_ns, span_ns);
    return ++packing->sample_count <= PAGE_SAMPLE_LIMIT;
}

static bool pack_counts(void *context, const struct selection_entry *entry, uint64_t time_ns,
                        const struct counts *counts)
{
    struct packing *packing = context;
    put_counts(packing, &packing->tracks[entry->thread], AFTER, entry->path, time_ns, counts);
    return packing->sample_count <= PAGE_SAMPLE_LIMIT;
}

static bool pack_run(struct packing *packing, const struct selection *selection, struct error *err)
{
    packing->track_count = selection->profile->thread_count;
    packing->tracks = allocate(packing->track_count, sizeof *packing->tracks);
    pack_paths(packing, selection, NULL);
    if (!selection_each_sample(selection, PLACED_BY_WEIGHT, pack_sample, packing, err) ||
        !selection_each_count(selection, pack_counts, packing, err))
        return false;
    if (packing->sample_count <= PAGE_SAMPLE_LIMIT)
        return true;
    fail(err, "a page holds at most %s samples", figure_count(PAGE_SAMPLE_LIMIT).text);
    return fail_hint(err, "keep a part with --time or --thread, or write an svg");
}

static void pack_comparison(struct packing *packing, const struct report *report)
{
    packing->comparison = page_comparison_create(report);
    const struct comparison *comparison = &packing->comparison->active;
    packing->track_count = 2 * SIDE_COUNT;
    packing->tracks = allocate(packing->track_count, sizeof *packing->tracks);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct selection *selection = comparison->selections[side];
        for (uint32_t i = 0; i < selection->entry_count; i++) {
            struct selection_entry entry = selection->entries[i];
            entry.path += (uint32_t)packing->path_count;
            struct page_track *track = &packing->tracks[2 * side + comparison->is_idle[side][i]];
            put_sample(track, &entry, 0, 0);
            put_counts(packing, track, side, entry.path, 0, entry_counts(selection, &entry));
        }
        packing->sample_count += selection->entry_count;
        pack_paths(packing, selection, comparison->pair_of[side]);
    }
}

/* Threads without samples stay out of the page, as do those that the filters dropped. */
static void describe_tracks(json_t *description, const struct packing *packing)
{
    json_t *threads = json_object_get(description, "threads"), *kept = json_array();
    for (uint32_t i = 0; i < packing->track_count; i++) {
        json_t *thread = json_array_get(threads, i);
        json_object_set_new(thread, "sampleCount", json_integer((json_int_t)packing->tracks[i].count));
        json_object_set_new(thread, "countCount", json_integer((json_int_t)packing->tracks[i].count_count));
        if (packing->tracks[i].count + packing->tracks[i].count_count > 0)
            json_array_append(kept, thread);
    }
    json_object_set_new(description, "threads", kept);
}

static void describe_paths(json_t *description, const struct packing *packing)
{
    json_t *labels = json_array(), *locations = json_array();
    for (uint32_t site = 0; site < packing->sites.count; site++) {
        const struct path_step *step = intern_key(&packing->sites, site);
        json_array_append_new(labels, json_integer(step->label));
        json_array_append_new(locations, json_integer(step->location));
    }
    json_object_update_new(description, json_pack("{so so sI sI}", "siteLabels", labels, "siteLocations",
                                                  locations, "pathCount", (json_int_t)packing->path_count,
                                                  "stepCount", (json_int_t)packing->step_count));
}

static void write_numbers(FILE *out, const struct numbers *numbers)
{
    if (numbers->size > 0)
        fwrite(numbers->bytes, 1, numbers->size, out);
}

/* Frees the texts of `listings`, which may be NULL. */
static void write_description(FILE *out, json_t *description, char **listings)
{
    const json_t *labels = json_object_get(description, "labels");
    fputs("{\"labels\":[", out);
    for (size_t id = 0; id < json_array_size(labels); id++) {
        fputs(id ? ",{" : "{", out);
        json_dumpf(json_array_get(labels, id), out, JSON_COMPACT | JSON_EMBED);
        if (listings && listings[id]) {
            fprintf(out, ",\"listings\":[%s]", listings[id]);
            free(listings[id]);
        }
        fputc('}', out);
    }
    fputs("],", out);
    json_object_del(description, "labels");
    json_dumpf(description, out, JSON_COMPACT | JSON_EMBED);
    fputs("}\n", out);
}

bool page_write_data(FILE *out, const struct report *report, struct error *err)
{
    SCOPED(close_packing) struct packing packing = {.counters = page_counters_of(report)};
    if (report->before)
        pack_comparison(&packing, report);
    else if (!pack_run(&packing, report->selection, err))
        return false;
    json_auto_t *description = page_describe(report, packing.comparison, err);
    if (!description)
        return false;
    describe_tracks(description, &packing);
    describe_paths(description, &packing);
    SCOPED(free_memory) char **listings = report->before ? NULL : page_listings(report, &packing.sites);
    write_description(out, description, listings);
    write_numbers(out, &packing.paths);
    for (uint32_t i = 0; i < packing.track_count; i++)
        write_numbers(out, &packing.tracks[i].numbers);
    for (uint32_t i = 0; i < packing.track_count; i++)
        write_numbers(out, &packing.tracks[i].counts);
    return true;
}
