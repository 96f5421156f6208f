/* Seeded runs, fed to a profile, a sample file and a recorder as a live run feeds them. */
#include "aggregate/recording.h"
#include "aggregate/sample_file.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

enum { SEEDS = 12, THREADS = 5, DEEPEST = 6, TICKS_PER_COMMIT = 10 };
#define PERIOD_NS (10 * NS_PER_MS)

struct live {
    unsigned seed;
    char folder[32], *path;
    struct profile *profile;
    struct sample_file *sample_file;
    struct recorder *recorder;
    struct error err;
};

struct samples {
    struct sample *samples;
    size_t count;
};

static uint32_t below(struct live *live, uint32_t bound)
{
    return (uint32_t)rand_r(&live->seed) % bound;
}

static void begin(struct live *live, unsigned seed, uint32_t thread_count)
{
    *live = (struct live){.seed = seed, .folder = "/tmp/stakeout-test-XXXXXX", .profile = profile_create()};
    assert_non_null(mkdtemp(live->folder));
    live->path = text_format("%s/run.stakeout", live->folder);
    live->sample_file = sample_file_attach(live->profile, &live->err);
    live->recorder = recorder_create(live->path, false, &live->err);
    assert_true(live->sample_file && live->recorder);
    live->profile->run.rate_hz = NS_PER_S / PERIOD_NS;
    profile_add_process(live->profile, (struct profile_process){.pid = 1});
    profile_add_module(live->profile, (struct profile_module){.name = "module"});
    for (uint32_t id = 0; id < thread_count; id++)
        profile_add_thread(live->profile, (struct profile_thread){.tid = (pid_t)id + 1});
}

static void end(struct live *live)
{
    recorder_destroy(live->recorder);
    profile_destroy(live->profile);
    unlink(live->path);
    assert_int_equal(rmdir(live->folder), 0);
    free(live->path);
}

static void feed(struct live *live, struct sample sample)
{
    profile_count(live->profile, &sample);
    sample_file_add(live->sample_file, &sample);
    recorder_add(live->recorder, &sample);
}

static uint32_t random_stack(struct live *live)
{
    uint32_t locations[DEEPEST], depth = below(live, DEEPEST);
    for (uint32_t i = 0; i < depth; i++)
        locations[i] = profile_add_location(live->profile, 0, UINT64_MAX - below(live, 9), 0);
    return profile_add_stack(live->profile, locations, depth, depth == 0 || below(live, 5) == 0);
}

/* Also those that have names already, as a JIT's are named again. */
static void name_some(struct live *live, uint32_t one_in)
{
    static const char *const names[] = {"parse", "read", "main"};
    for (uint32_t id = 0; id < live->profile->location_count; id++) {
        struct place places[3];
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            struct profile_function function = {.name = names[below(live, 3)], .named = true};
            places[i] = (struct place){profile_add_function(live->profile, function), below(live, 99), "a.c"};
        }
        if (below(live, one_in) == 0)
            profile_set_places(live->profile, id, places, 1 + below(live, 3));
    }
}

/* Threads run, wait, and now and then are not seen. */
static void run_at_random(struct live *live, unsigned ticks)
{
    struct sample last[THREADS];
    for (unsigned tick = 0; tick < ticks; tick++) {
        for (uint32_t thread = 0; thread < THREADS; thread++) {
            struct sample *sample = &last[thread];
            if (tick == 0 || below(live, 1 + 10 * thread) == 0)
                *sample = (struct sample){.span_ns = PERIOD_NS, thread, random_stack(live), below(live, 4)};
            sample->time_ns = tick * PERIOD_NS;
            sample->weight =
                (struct weight){1, PERIOD_NS, .cpu_ns = sample->state ? 0 : below(live, PERIOD_NS)};
            if (tick + 3 >= ticks || below(live, 50) > 0)
                feed(live, *sample);
        }
        live->profile->run.duration_ns += PERIOD_NS;
        live->profile->threads[below(live, THREADS)].minor_faults++;
        if ((tick + 1) % TICKS_PER_COMMIT == 0) {
            name_some(live, 3);
            assert_true(recorder_commit(live->recorder, live->profile, &live->err));
        }
    }
    name_some(live, 1);
}

static bool collect(void *context, const struct sample *sample)
{
    struct samples *all = context;
    *APPEND(all->samples, all->count) = *sample;
    return true;
}

static void assert_same_samples(const struct profile *live, const struct profile *loaded)
{
    struct samples ours = {0}, theirs = {0};
    struct error err;
    assert_true(live->samples.each(live->samples.source, collect, &ours, &err));
    assert_true(loaded->samples.each(loaded->samples.source, collect, &theirs, &err));
    assert_int_equal(ours.count, theirs.count);
    for (size_t i = 0; i < ours.count; i++) {
        const struct sample *a = &ours.samples[i], *b = &theirs.samples[i];
        assert_true(a->time_ns == b->time_ns && a->span_ns == b->span_ns);
        assert_true(a->thread == b->thread && a->stack == b->stack && a->state == b->state);
        assert_memory_equal(&a->weight, &b->weight, sizeof a->weight);
    }
    free(ours.samples);
    free(theirs.samples);
}

static void assert_same_stacks(const struct profile *live, const struct profile *loaded)
{
    assert_int_equal(live->stack_count, loaded->stack_count);
    for (uint32_t id = 0; id < live->stack_count; id++) {
        const struct stack *a = &live->stacks[id], *b = &loaded->stacks[id];
        assert_true(a->depth == b->depth && a->truncated == b->truncated);
        assert_memory_equal(a->locations, b->locations, a->depth * sizeof *a->locations);
    }
    for (uint32_t id = 0; id < live->location_count; id++) {
        const struct location *a = &live->locations[id], *b = &loaded->locations[id];
        assert_true(a->address == b->address && a->place_count == b->place_count);
        for (uint32_t i = 0; i < a->place_count; i++)
            assert_true(a->places[i].function == b->places[i].function &&
                        a->places[i].line == b->places[i].line);
    }
}

static void assert_recording_equals_run(struct live *live)
{
    struct profile *loaded = recording_load((const char *const *)&live->path, 1, NULL, &live->err);
    assert_non_null(loaded);
    assert_same_stacks(live->profile, loaded);
    assert_same_samples(live->profile, loaded);
    assert_int_equal(loaded->tally_count, live->profile->tally_count);
    for (const struct tally *tally = loaded->tallies; tally < loaded->tallies + loaded->tally_count;
         tally++) {
        struct sample key = {.thread = tally->thread, .stack = tally->stack, .state = tally->state};
        const struct tally *original = &live->profile->tallies[profile_find_tally(live->profile, &key)];
        assert_memory_equal(&tally->weight, &original->weight, sizeof tally->weight);
    }
    for (uint32_t id = 0; id < loaded->thread_count; id++)
        assert_int_equal(loaded->threads[id].minor_faults, live->profile->threads[id].minor_faults);
    profile_destroy(loaded);
}

static void finished_recording_equals_the_run(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct live live;
        begin(&live, seed, THREADS);
        run_at_random(&live, 205);
        assert_true(recorder_finish(live.recorder, live.profile, &live.err));
        assert_recording_equals_run(&live);
        end(&live);
    }
}

static void unfinished_recording_equals_the_run_at_its_last_commit(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct live live;
        begin(&live, seed, THREADS);
        run_at_random(&live, 205);
        assert_true(recorder_commit(live.recorder, live.profile, &live.err));
        assert_recording_equals_run(&live);
        end(&live);
    }
}

static off_t size_after_idling(unsigned commits)
{
    enum { IDLE_THREADS = 1000 };
    struct live live;
    begin(&live, 1, IDLE_THREADS);
    struct sample sample = {.span_ns = 50 * PERIOD_NS, .stack = random_stack(&live), .state = STATE_POLL};
    sample.weight = (struct weight){.samples = 50, .wall_ns = sample.span_ns};
    name_some(&live, 1);
    for (; commits > 0; commits--, sample.time_ns += sample.span_ns) {
        for (sample.thread = 0; sample.thread < IDLE_THREADS; sample.thread++)
            feed(&live, sample);
        assert_true(recorder_commit(live.recorder, live.profile, &live.err));
    }
    assert_recording_equals_run(&live);
    struct stat status;
    assert_int_equal(stat(live.path, &status), 0);
    end(&live);
    return status.st_size;
}

static void threads_that_stay_blocked_take_no_more_room(void **state)
{
    (void)state;
    assert_int_equal(size_after_idling(200), size_after_idling(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finished_recording_equals_the_run),
        cmocka_unit_test(unfinished_recording_equals_the_run_at_its_last_commit),
        cmocka_unit_test(threads_that_stay_blocked_take_no_more_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
