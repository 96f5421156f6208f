/* A recording: alone and merged with itself, with its samples and its compressed code, notes and source. */
#include "aggregate/recording.h"
#include "aggregate/annotate/code_notes.h"
#include "aggregate/archive.h"
#include "tests/fuzz/fuzzer.h"

static bool check_sample(void *context, const struct sample *sample)
{
    const struct profile *profile = context;
    require(sample->thread < profile->thread_count && sample->stack < profile->stack_count);
    profile_clock_ns(profile, sample->time_ns);
    return true;
}

static void check_ids(const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->thread_count; id++)
        require(profile->threads[id].process < profile->process_count);
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        require(location->place_count > 0);
        for (uint32_t i = 0; i < location->place_count; i++)
            require(location->places[i].function < profile->function_count);
    }
    for (uint32_t id = 0; id < profile->stack_count; id++)
        for (uint32_t i = 0; i < profile->stacks[id].depth; i++)
            require(profile->stacks[id].locations[i] < profile->location_count);
}

static void expand_archive(struct profile *profile)
{
    const struct archive *archive = profile->archive;
    for (uint32_t id = 0; id < archive->code_count; id++) {
        free(packed_expand(&archive->code[id].bytes));
        struct code_notes notes = code_notes_read(&archive->code[id].notes, &profile->texts);
        code_notes_clear(&notes);
    }
    for (uint32_t id = 0; id < archive->source_count; id++)
        free(packed_expand(&archive->sources[id].text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = {ROOT "/run.stakeout", ROOT "/run.stakeout"};
    close(write_input(paths[0], data, size));
    for (size_t count = 1; count <= COUNT_OF(paths); count++) {
        struct error err;
        struct profile *profile = recording_load(paths, count, NULL, &err);
        if (!profile) {
            require(strstr(err.message, paths[0]));
            break;
        }
        check_ids(profile);
        expand_archive(profile);
        profile->samples.each(profile->samples.source, check_sample, profile, &err);
        profile_destroy(profile);
    }
    return 0;
}
