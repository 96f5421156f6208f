/* How often diff raises an alarm, on runs that are sampled at random. */
#include "aggregate/comparison/change.h"
#include "base/clock.h"
#include "base/scope.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { TRIALS = 300 };

/* Each thread is busy for the whole run, and in the function "part" for `per_mille` of it. */
struct drawn_run {
    uint32_t threads, samples_per_thread, per_mille;
};

static uint32_t stack_named(struct profile *profile, uint64_t address, const char *name)
{
    uint32_t location = profile_add_location(profile, NO_ID, address, 0);
    struct profile_function function = {.module = NO_ID, .name = name, .named = true};
    profile_set_places(profile, location,
                       &(struct place){.function = profile_add_function(profile, function)}, 1);
    return profile_add_stack(profile, &location, 1, false);
}

static struct profile *draw_run(unsigned *seed, struct drawn_run run)
{
    struct profile *profile = profile_create();
    profile->run.rate_hz = 100;
    profile->run.duration_ns = run.samples_per_thread * 10 * NS_PER_MS;
    uint32_t part = stack_named(profile, 0, "part"), rest = stack_named(profile, 1, "rest");
    uint32_t process = profile_add_process(profile, (struct profile_process){.pid = 1});
    while (profile->thread_count < run.threads) {
        struct sample sample = {
            .thread = profile_add_thread(profile,
                                         (struct profile_thread){.tid = 1, .process = process, .ran = true}),
            .weight = {.samples = 1, .wall_ns = 10 * NS_PER_MS, .cpu_ns = 10 * NS_PER_MS},
        };
        for (uint32_t i = 0; i < run.samples_per_thread; i++) {
            sample.stack = (uint32_t)rand_r(seed) % 1000 < run.per_mille ? part : rest;
            profile_count(profile, &sample);
        }
    }
    return profile;
}

static unsigned count_alarms(struct drawn_run before, struct drawn_run after)
{
    unsigned seed = 1, alarms = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct error err;
        struct profile *profiles[] = {draw_run(&seed, before), draw_run(&seed, after)};
        struct selection *selections[SIDE_COUNT];
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
            selections[side] = selection_create(profiles[side], &(struct filters){0}, &err);
        struct comparison *comparison =
            comparison_create(selections[BEFORE], selections[AFTER], SUBJECT_FUNCTIONS);
        SCOPED(free_memory) struct sum_estimate *estimates = estimate_pairs(comparison);
        bool is_real = false;
        for (uint32_t id = 0; id < comparison->pair_count; id++)
            is_real |= change_of(comparison, &estimates[id].exclusive, METRIC_WALL).real;
        alarms += is_real;
        comparison_destroy(comparison);
        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
            selection_destroy(selections[side]);
            profile_destroy(profiles[side]);
        }
    }
    return alarms;
}

static void sampling_alone_seldom_looks_real(void **state)
{
    (void)state;
    for (uint32_t per_mille = 2; per_mille < 1000; per_mille *= 6) {
        assert_in_range(
            count_alarms((struct drawn_run){1, 300, per_mille}, (struct drawn_run){1, 1000, per_mille}), 0,
            3);
        assert_in_range(
            count_alarms((struct drawn_run){100, 1, per_mille}, (struct drawn_run){100, 2, per_mille}), 0, 3);
    }
}

static void a_change_is_found(void **state)
{
    (void)state;
    assert_in_range(count_alarms((struct drawn_run){1, 300, 200}, (struct drawn_run){1, 1000, 400}),
                    TRIALS * 95 / 100, TRIALS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sampling_alone_seldom_looks_real),
        cmocka_unit_test(a_change_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
