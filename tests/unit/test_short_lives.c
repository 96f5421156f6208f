#include "aggregate/builder.h"
#include "base/clock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { RATE_HZ = 100, PERIOD_MS = 10 };
/* Each is the address of its stack's one frame. */
enum code { UNSAMPLED, PARSE, RENDER, CODE_COUNT };

struct fixture {
    struct profile *profile;
    struct profile_builder *builder;
    struct source_process process;
    uint64_t cpu_ns[CODE_COUNT];
};

static void take(void *context, const struct sample *sample)
{
    struct fixture *fixture = context;
    const struct profile *profile = fixture->profile;
    assert_true(sample->weight.system_ns <= sample->weight.cpu_ns &&
                sample->weight.cpu_ns <= sample->weight.wall_ns);
    uint64_t code = sample->stack == profile_unsampled_stack(fixture->profile)
                        ? UNSAMPLED
                        : profile->locations[profile->stacks[sample->stack].locations[0]].address;
    fixture->cpu_ns[code] += sample->weight.cpu_ns;
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    fixture->profile = profile_create();
    fixture->profile->run.rate_hz = RATE_HZ;
    fixture->builder = builder_create(fixture->profile, take, fixture);
    builder_add_module(fixture->builder, 0, (struct profile_module){0});
    fixture->process = (struct source_process){.pid = 1, .name = "server", .command_line = "server"};
    builder_begin_process(fixture->builder, &fixture->process);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    builder_destroy(fixture->builder);
    profile_destroy(fixture->profile);
    free(fixture);
    return 0;
}

/* A thread that is found at one tick and then ends. With UNSAMPLED, it is not met running. */
static void live(struct fixture *fixture, uint64_t tick, enum code code, uint64_t cpu_ms, bool is_punctual)
{
    struct source_sample sample = {.tick = tick,
                                   .ticks = 1,
                                   .state = STATE_RUNNING,
                                   .is_punctual = is_punctual,
                                   .frames = &(struct frame){.address = code},
                                   .depth = 1};
    if (code != UNSAMPLED)
        builder_add_sample(fixture->builder, &sample);
    uint64_t start_ns = tick * PERIOD_MS * NS_PER_MS, cpu_ns = cpu_ms * NS_PER_MS;
    struct source_thread thread = {.tid = 2,
                                   .name = "job",
                                   .process = fixture->process,
                                   .start_ns = start_ns,
                                   .end_ns = start_ns + cpu_ns,
                                   .ended = true,
                                   .totals = {.run_ns = cpu_ns, .system_ns = cpu_ns}};
    builder_update_thread(fixture->builder, &thread, false);
}

static void end_with(struct fixture *fixture, uint64_t cpu_ms, uint64_t parse_ms, uint64_t render_ms)
{
    fixture->process.cpu_ns = cpu_ms * NS_PER_MS;
    builder_update_process(fixture->builder, &fixture->process, true);
    assert_int_equal(fixture->cpu_ns[PARSE], parse_ms * NS_PER_MS);
    assert_int_equal(fixture->cpu_ns[RENDER], render_ms * NS_PER_MS);
    assert_int_equal(fixture->cpu_ns[UNSAMPLED], (cpu_ms - parse_ms - render_ms) * NS_PER_MS);
}

static void a_sample_weighs_one_period_whatever_its_thread_s_age(void **state)
{
    for (uint64_t tick = 1; tick <= 40; tick++)
        live(*state, tick, tick % 4 ? RENDER : PARSE, tick % 4 ? 3 : 1, true);
    end_with(*state, 500, 100, 300);
}

static void samples_get_no_more_than_the_kernel_has_counted(void **state)
{
    live(*state, 1, PARSE, 1, true);
    live(*state, 2, RENDER, 1, true);
    end_with(*state, 14, 10, 4);
}

static void a_late_sample_has_only_its_thread_s_time(void **state)
{
    live(*state, 1, PARSE, 1, false);
    end_with(*state, 100, 1, 0);
}

static void threads_that_were_not_met_running_give_their_time(void **state)
{
    live(*state, 1, PARSE, 2, true);
    for (uint64_t tick = 2; tick <= 5; tick++)
        live(*state, tick, UNSAMPLED, 3, false);
    end_with(*state, 14, 10, 0);
}

static void much_later_time_stays_unsampled(void **state)
{
    struct fixture *fixture = *state;
    live(fixture, 1, PARSE, 1, true);
    fixture->profile->run.duration_ns = 5 * NS_PER_S;
    end_with(fixture, 100, 1, 0);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_sample_weighs_one_period_whatever_its_thread_s_age),
        TEST(samples_get_no_more_than_the_kernel_has_counted),
        TEST(a_late_sample_has_only_its_thread_s_time),
        TEST(threads_that_were_not_met_running_give_their_time),
        TEST(much_later_time_stays_unsampled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
