/* large_recording PATH SAMPLES STACKS: saves a seeded random profile of that size, shaped like a large
 * server's: many threads, deep stacks that share their roots, and no two samples with the same times. */
#include "aggregate/recording.h"
#include "aggregate/sample_file.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

enum { THREADS = 32, FUNCTIONS = 10000, LINES_PER_FUNCTION = 4, DEEPEST = 64, RATE_HZ = 100 };

static uint32_t below(uint32_t limit)
{
    return (uint32_t)random() % limit;
}

static void add_code(struct profile *profile)
{
    uint32_t module =
        profile_add_module(profile, (struct profile_module){.path = "/srv/large", .name = "large"});
    for (uint32_t id = 0; id < FUNCTIONS; id++) {
        SCOPED(free_memory) char *name = text_format("part%u::Worker::step_%u", id % 97, id);
        uint32_t function = profile_add_function(
            profile, (struct profile_function){module, name, name, "large.cpp", 10 * id, true});
        for (uint32_t line = 10 * id + 1; line <= 10 * id + LINES_PER_FUNCTION; line++)
            profile_set_places(profile, profile_add_location(profile, module, line, 0),
                               &(struct place){function, line, "large.cpp"}, 1);
    }
}

/* Each stack branches off an earlier one. */
static void add_stacks(struct profile *profile, uint32_t count)
{
    profile_add_stack(profile, (uint32_t[]){4, 0}, 2, false);
    while (profile->stack_count < count) {
        struct stack earlier = profile->stacks[below(profile->stack_count)];
        uint32_t locations[DEEPEST], kept = earlier.depth - below(MIN(earlier.depth, 5));
        uint32_t added = 1 + below(8);
        if (kept + added > DEEPEST)
            continue;
        for (uint32_t i = 0; i < added; i++)
            locations[i] = below(profile->location_count);
        memcpy(&locations[added], &earlier.locations[earlier.depth - kept], kept * sizeof *locations);
        profile_add_stack(profile, locations, kept + added, false);
    }
}

static void add_samples(struct profile *profile, uint32_t count)
{
    uint64_t clocks_ns[THREADS] = {0}, period_ns = NS_PER_S / RATE_HZ;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t span_ns = period_ns / 2 + below((uint32_t)period_ns);
        struct sample sample = {
            .time_ns = clocks_ns[i % THREADS],
            .span_ns = span_ns,
            .thread = i % THREADS,
            .stack = i < profile->stack_count ? i : below(1 + below(profile->stack_count)),
            .state = below(3) ? STATE_RUNNING : (enum state)below(STATE_COUNT),
            .weight = {.samples = 1, .wall_ns = span_ns},
        };
        sample.weight.cpu_ns = sample.state == STATE_RUNNING ? span_ns - below((uint32_t)span_ns / 10) : 0;
        profile_count(profile, &sample);
        sample_file_add(profile->samples.source, &sample);
        clocks_ns[sample.thread] += span_ns;
        profile->run.duration_ns = MAX(profile->run.duration_ns, clocks_ns[sample.thread]);
    }
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: large_recording PATH SAMPLES STACKS"};
    struct profile *profile = profile_create();
    bool saved = argc == 4 && sample_file_attach(profile, &err);
    if (saved) {
        profile->run.rate_hz = RATE_HZ;
        profile_add_process(profile, (struct profile_process){.pid = 100, .name = "large"});
        for (pid_t tid = 100; tid < 100 + THREADS; tid++)
            profile_add_thread(profile, (struct profile_thread){.tid = tid, .name = "worker", .ran = true});
        add_code(profile);
        add_stacks(profile, (uint32_t)strtoul(argv[3], NULL, 10));
        add_samples(profile, (uint32_t)strtoul(argv[2], NULL, 10));
        saved = recording_save(argv[1], true, profile, &err);
    }
    if (!saved)
        fprintf(stderr, "%s\n", err.message);
    profile_destroy(profile);
    return !saved;
}
