#include "aggregate/recording.h"

#include "aggregate/archive.h"
#include "aggregate/naming.h"
#include "aggregate/recording/input.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

struct recording_inputs {
    struct recording_input *inputs;
    size_t count;
};

static bool inputs_each_sample(void *source, sample_visitor *visit, void *context, struct error *err)
{
    struct recording_inputs *all = source;
    bool stopped = false;
    for (size_t i = 0; i < all->count && !stopped; i++)
        if (!input_each_sample(&all->inputs[i], visit, context, &stopped, err) ||
            (!stopped && !input_each_count(&all->inputs[i], visit, context, &stopped, err)))
            return false;
    return true;
}

static void inputs_destroy(void *source)
{
    struct recording_inputs *all = source;
    for (size_t i = 0; i < all->count; i++) {
        struct recording_input *input = &all->inputs[i];
        reader_close(&input->reader);
        free(input->threads.ids);
        free(input->modules.ids);
        free(input->stacks.ids);
        free(input->counters.ids);
        free(input->open_samples);
    }
    free(all->inputs);
    free(all);
}

static bool load_input(struct recording_input *input, const char *path, struct profile *profile,
                       struct merge_index *index, struct error *err)
{
    if (!reader_open(&input->reader, path, err) || !reader_hold(&input->reader, err))
        return false;
    bool read = input_read_run(input, profile, index, err) && input_read_stacks(input, profile, err) &&
                input_read_tallies(input, profile, index, err) && input_read_counts(input, profile, err);
    reader_release(&input->reader);
    return read;
}

static void end_repetition(struct profile *profile, const struct recording_input *input,
                           struct merge_index *index)
{
    *APPEND(profile->repetitions, profile->repetition_count) =
        (struct repetition){input->offset_ns, input->duration_ns, profile->thread_count};
    /* Threads merge only within one process. */
    intern_clear(&index->processes.keys);
}

static struct profile *load(const char *const *paths, size_t count, bool are_repetitions,
                            const struct symbol_search *search, struct error *err)
{
    struct profile *profile = profile_create();
    struct recording_inputs *all = NEW(struct recording_inputs);
    *all = (struct recording_inputs){allocate(count, sizeof *all->inputs), count};
    profile->samples =
        (struct sample_reader){.each = inputs_each_sample, .destroy = inputs_destroy, .source = all};
    archive_attach(profile, false);

    SCOPED(merge_index_clear) struct merge_index index = {0};
    for (size_t i = 0; i < count; i++) {
        if (!load_input(&all->inputs[i], paths[i], profile, &index, err)) {
            profile_destroy(profile);
            return NULL;
        }
        if (are_repetitions)
            end_repetition(profile, &all->inputs[i], &index);
    }
    profile_improve_names(profile, search ?: &(struct symbol_search){0});
    return profile;
}

struct profile *recording_load(const char *const *paths, size_t count, const struct symbol_search *search,
                               struct error *err)
{
    return load(paths, count, false, search, err);
}

struct profile *recording_load_repetitions(const char *const *paths, size_t count,
                                           const struct symbol_search *search, struct error *err)
{
    return load(paths, count, true, search, err);
}

bool recording_finished(const struct profile *profile, size_t index)
{
    const struct recording_inputs *all = profile->samples.source;
    return all->inputs[index].finished;
}

uint64_t profile_clock_ns(const struct profile *profile, uint64_t time_ns)
{
    if (profile->samples.each != inputs_each_sample)
        return profile->run.start_realtime_ns + time_ns;
    const struct recording_inputs *all = profile->samples.source;
    const struct recording_input *input = &all->inputs[all->count - 1];
    while (input->offset_ns > time_ns)
        input--;
    return input->started_ns + (time_ns - input->offset_ns);
}

bool profile_clock_ascends(const struct profile *profile)
{
    if (profile->samples.each != inputs_each_sample)
        return true;
    const struct recording_inputs *all = profile->samples.source;
    for (const struct recording_input *input = all->inputs; input + 1 < all->inputs + all->count; input++)
        /* Adjacent spans of one run may share a period. */
        if (input->started_ns + input->duration_ns > input[1].started_ns + NS_PER_S / input->rate_hz)
            return false;
    return true;
}
