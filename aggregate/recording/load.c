#include "aggregate/recording.h"

#include "aggregate/archive.h"
#include "aggregate/naming.h"
#include "aggregate/recording/input.h"
#include "base/memory.h"
#include "base/scope.h"

struct parts {
    struct part *parts;
    size_t count;
};

static bool parts_each_sample(void *source, sample_visitor *visit, void *context, struct error *err)
{
    struct parts *all = source;
    bool stopped = false;
    for (size_t i = 0; i < all->count && !stopped; i++)
        if (!part_each_sample(&all->parts[i], visit, context, &stopped, err))
            return false;
    return true;
}

static void parts_destroy(void *source)
{
    struct parts *all = source;
    for (size_t i = 0; i < all->count; i++) {
        struct part *part = &all->parts[i];
        reader_close(&part->reader);
        free(part->threads.ids);
        free(part->modules.ids);
        free(part->stacks.ids);
        free(part->open_samples);
    }
    free(all->parts);
    free(all);
}

static bool load_part(struct part *part, const char *path, struct profile *profile, struct merge_index *index,
                      struct error *err)
{
    if (!reader_open(&part->reader, path, err) || !reader_hold(&part->reader, err))
        return false;
    bool read = part_read_run(part, profile, index, err) && part_read_stacks(part, profile, err) &&
                part_read_tallies(part, profile, index, err);
    reader_release(&part->reader);
    return read;
}

struct profile *recording_load(const char *const *paths, size_t count, const struct symbol_search *search,
                               struct error *err)
{
    struct profile *profile = profile_create();
    struct parts *all = NEW(struct parts);
    *all = (struct parts){allocate(count, sizeof *all->parts), count};
    profile->samples =
        (struct sample_source){.each = parts_each_sample, .destroy = parts_destroy, .source = all};
    archive_attach(profile, false);

    SCOPED(merge_index_clear) struct merge_index index = {0};
    for (size_t i = 0; i < count; i++) {
        if (!load_part(&all->parts[i], paths[i], profile, &index, err)) {
            profile_destroy(profile);
            return NULL;
        }
    }
    profile_improve_names(profile, search ?: &(struct symbol_search){0});
    return profile;
}

bool recording_finished(const struct profile *profile, size_t index)
{
    const struct parts *all = profile->samples.source;
    return all->parts[index].finished;
}

uint64_t profile_clock_ns(const struct profile *profile, uint64_t time_ns)
{
    if (profile->samples.each != parts_each_sample)
        return profile->run.start_realtime_ns + time_ns;
    const struct parts *all = profile->samples.source;
    const struct part *part = &all->parts[all->count - 1];
    while (part->offset_ns > time_ns)
        part--;
    return part->started_ns + (time_ns - part->offset_ns);
}
