/* How often diff raises an alarm, on runs that are sampled at random. */
#include "aggregate/comparison/gate.h"
#include "aggregate/comparison/student.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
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
    struct profile_function function = {
        .module = profile->module_count ? 0 : NO_ID, .name = name, .named = true};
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

static void student_s_tail_is_that_of_the_tables(void **state)
{
    (void)state;
    static const struct {
        unsigned degrees;
        double t, tail;
    } cases[] = {
        {1, 12.706, 0.05}, {2, 9.925, 0.01}, {5, 6.869, 0.001}, {8, 2.306, 0.05}, {1000, 1.962, 0.05}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_true(fabs(student_tail(cases[i].t, cases[i].degrees) / cases[i].tail - 1) < 0.002);
}

/* Launched runs. Each function's time varies from run to run on its own, by `variation` of itself. */
struct drawn_side {
    uint32_t runs, functions;
    double variation, first_factor;
};

static double draw_normal(unsigned *seed)
{
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += (double)rand_r(seed) / RAND_MAX;
    return sum;
}

static struct profile *draw_side(unsigned *seed, struct drawn_side side)
{
    struct profile *profile = profile_create();
    profile->run.rate_hz = 1000;
    profile->run.launched = true;
    profile_add_module(profile, (struct profile_module){0});
    uint32_t process = profile_add_process(profile, (struct profile_process){.pid = 1});
    for (uint32_t run = 0; run < side.runs; run++) {
        struct sample sample = {
            .thread = profile_add_thread(profile, (struct profile_thread){1, process, .ran = true})};
        uint64_t offset_ns = profile->run.duration_ns;
        for (uint32_t i = 0; i < side.functions; i++) {
            char name[16];
            snprintf(name, sizeof name, "f%u", i);
            uint64_t ns =
                (uint64_t)(10e9 * (i ? 1 : side.first_factor) * (1 + side.variation * draw_normal(seed)));
            sample.stack = stack_named(profile, i, name);
            sample.weight = (struct weight){.samples = ns / NS_PER_MS, .wall_ns = ns, .cpu_ns = ns};
            profile_count(profile, &sample);
            profile->run.duration_ns += ns;
        }
        *APPEND(profile->repetitions, profile->repetition_count) =
            (struct repetition){offset_ns, profile->run.duration_ns - offset_ns, profile->thread_count};
    }
    return profile;
}

static unsigned count_failures(struct drawn_side before, struct drawn_side after, double share)
{
    unsigned seed = 1, failures = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct error err;
        struct profile *profiles[] = {draw_side(&seed, before), draw_side(&seed, after)};
        struct selection *selections[SIDE_COUNT];
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
            selections[side] = selection_create(profiles[side], &(struct filters){0}, &err);
        struct gate *gate = gate_create(selections[BEFORE], selections[AFTER], METRIC_WALL, share);
        failures += gate->failed;
        gate_destroy(gate);
        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
            selection_destroy(selections[side]);
            profile_destroy(profiles[side]);
        }
    }
    return failures;
}

/* One in a hundred is promised, and 300 trials then give over 8 about once in 300 times. */
static void equal_programs_seldom_fail_the_gate(void **state)
{
    (void)state;
    static const uint32_t runs[][SIDE_COUNT] = {{2, 1}, {2, 2}, {5, 1}, {5, 5}};
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        for (uint32_t functions = 2; functions <= 72; functions *= 6)
            assert_in_range(count_failures((struct drawn_side){runs[i][BEFORE], functions, 0.15, 1},
                                           (struct drawn_side){runs[i][AFTER], functions, 0.15, 1}, 0),
                            0, 8);
}

static void growth_in_one_function_fails_the_gate(void **state)
{
    (void)state;
    assert_in_range(
        count_failures((struct drawn_side){5, 10, 0.02, 1}, (struct drawn_side){5, 10, 0.02, 1.15}, 0.01),
        TRIALS * 95 / 100, TRIALS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sampling_alone_seldom_looks_real),
        cmocka_unit_test(a_change_is_found),
        cmocka_unit_test(student_s_tail_is_that_of_the_tables),
        cmocka_unit_test(equal_programs_seldom_fail_the_gate),
        cmocka_unit_test(growth_in_one_function_fails_the_gate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
