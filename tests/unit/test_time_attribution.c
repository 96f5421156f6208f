#include "aggregate/time_attribution.h"
#include "base/clock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define PERIOD_NS (10 * NS_PER_MS)

enum { WORK, CALL, NAP, UNSAMPLED, STACK_COUNT };

struct fixture {
    struct profile *profile;
    struct time_attribution attribution;
    struct thread_totals totals;
    struct weight by_stack[STACK_COUNT], total;
    uint64_t next_time_ns;
    bool is_estimated;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    fixture->profile = profile_create();
    uint32_t module = profile_add_module(fixture->profile, (struct profile_module){0});
    for (uint64_t stack = WORK; stack < UNSAMPLED; stack++)
        profile_add_stack(fixture->profile,
                          &(uint32_t){profile_add_location(fixture->profile, module, stack, 0)}, 1, false);
    return profile_unsampled_stack(fixture->profile) != UNSAMPLED;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    attribution_clear(&fixture->attribution);
    profile_destroy(fixture->profile);
    free(fixture);
    return 0;
}

static void take(void *context, const struct sample *sample)
{
    struct fixture *fixture = context;
    assert_true(sample->time_ns >= fixture->next_time_ns);
    assert_true(sample->weight.system_ns <= sample->weight.cpu_ns &&
                sample->weight.cpu_ns <= sample->weight.wall_ns);
    assert_true(sample->state == STATE_RUNNING || sample->weight.cpu_ns == 0);
    fixture->next_time_ns = sample->time_ns + sample->span_ns;
    weight_add(&fixture->by_stack[sample->stack], &sample->weight);
    weight_add(&fixture->total, &sample->weight);
}

static void see(struct fixture *fixture, uint64_t tick, uint64_t ticks, enum time_kind kind, bool remote)
{
    static const uint32_t stacks[] = {WORK, CALL, WORK, NAP};
    static const enum state states[] = {STATE_RUNNING, STATE_RUNNING, STATE_RUNNABLE, STATE_SLEEP};
    attribution_add(&fixture->attribution, (struct unweighted_sample){tick, ticks, stacks[kind], states[kind],
                                                                      kind, .remote = remote});
}

static void settle(struct fixture *fixture, uint64_t tick, bool final)
{
    fixture->is_estimated = attribution_weigh(
        &fixture->attribution,
        &(struct attribution_request){fixture->profile, 0, &fixture->totals, 0, tick * PERIOD_NS, tick,
                                      PERIOD_NS, final, take, fixture, false});
}

static void a_thread_without_samples_has_its_time_at_its_start(void **state)
{
    struct fixture *fixture = *state;
    fixture->totals.run_ns = 2 * NS_PER_MS;
    attribution_weigh(&fixture->attribution,
                      &(struct attribution_request){fixture->profile, 0, &fixture->totals, 2003 * NS_PER_MS,
                                                    2008 * NS_PER_MS, 200, PERIOD_NS, true, take, fixture,
                                                    true});
    assert_int_equal(fixture->by_stack[UNSAMPLED].wall_ns, 5 * NS_PER_MS);
    assert_int_equal(fixture->next_time_ns, 200 * PERIOD_NS);
}

static uint32_t replace_by_call(void *context, uint32_t stack)
{
    (void)context;
    (void)stack;
    return CALL;
}

static void stacks_are_replaced_from_a_tick_on(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 4, TIME_USER, false);
    attribution_replace_stacks(&fixture->attribution, 3, replace_by_call, NULL);
    see(fixture, 4, 1, TIME_BLOCKED, false);
    attribution_replace_stacks(&fixture->attribution, 8, replace_by_call, NULL);
    fixture->totals.run_ns = 4 * PERIOD_NS;
    settle(fixture, 10, true);
    assert_int_equal(fixture->by_stack[WORK].wall_ns, 3 * PERIOD_NS);
    assert_int_equal(fixture->by_stack[NAP].wall_ns, 4 * PERIOD_NS);
    assert_int_equal(fixture->by_stack[CALL].wall_ns, 3 * PERIOD_NS);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, PERIOD_NS);
}

static void amounts_come_from_the_kernel_not_from_counts(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1, TIME_USER, false);
    see(fixture, 1, 1, TIME_BLOCKED, false);
    fixture->totals = (struct thread_totals){.run_ns = 700 * NS_PER_MS, .voluntary_switches = 9};
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[WORK].cpu_ns, 700 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[NAP].wall_ns, 300 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[NAP].samples, 99);
}

static void see_by_perf(struct fixture *fixture, uint64_t tick, uint32_t stack, bool misses_kernel)
{
    attribution_add(&fixture->attribution,
                    (struct unweighted_sample){tick, 1, stack, STATE_RUNNING, TIME_USER, .is_from_perf = true,
                                               .misses_kernel = misses_kernel});
}

static void samples_of_a_perf_event_share_their_ticks_with_others(void **state)
{
    struct fixture *fixture = *state;
    see_by_perf(fixture, 0, WORK, false);
    see_by_perf(fixture, 0, CALL, false);
    see(fixture, 0, 1, TIME_BLOCKED, false);
    see_by_perf(fixture, 0, WORK, false);
    see(fixture, 1, 1, TIME_BLOCKED, false);
    see_by_perf(fixture, 9, WORK, false);
    fixture->totals = (struct thread_totals){.run_ns = 40 * NS_PER_MS, .voluntary_switches = 2};
    settle(fixture, 10, true);
    assert_int_equal(fixture->by_stack[WORK].samples, 3);
    assert_int_equal(fixture->by_stack[WORK].cpu_ns, 30 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, 10 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[NAP].samples, 9);
}

static void system_time_is_unsampled_where_a_perf_event_sees_only_user_code(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t tick = 0; tick < 100; tick += 4)
        see_by_perf(fixture, tick, WORK, true);
    fixture->totals =
        (struct thread_totals){.run_ns = NS_PER_S, .user_ns = 250 * NS_PER_MS, .system_ns = 750 * NS_PER_MS};
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[WORK].cpu_ns, 250 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[WORK].system_ns, 0);
    assert_int_equal(fixture->by_stack[UNSAMPLED].system_ns, 750 * NS_PER_MS);
}

static void cpu_time_without_a_sample_is_unsampled(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1, TIME_BLOCKED, false);
    fixture->totals = (struct thread_totals){.run_ns = 200 * NS_PER_MS, .voluntary_switches = 9};
    settle(fixture, 50, false);
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[UNSAMPLED].cpu_ns, 200 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[NAP].wall_ns, 800 * NS_PER_MS);
}

static void much_cpu_time_without_a_sample_does_not_wait_for_the_end(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1, TIME_BLOCKED, false);
    fixture->totals = (struct thread_totals){.run_ns = 600 * NS_PER_MS, .voluntary_switches = 9};
    settle(fixture, 100, false);
    assert_int_equal(fixture->by_stack[UNSAMPLED].cpu_ns, 600 * NS_PER_MS);
}

static void counters_that_were_read_late_do_not_outlast_the_run(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1, TIME_BLOCKED, false);
    settle(fixture, 50, false);
    see(fixture, 50, 50, TIME_USER, false);
    fixture->totals.run_ns = 530 * NS_PER_MS;
    settle(fixture, 100, true);
    assert_int_equal(fixture->total.wall_ns, NS_PER_S);
}

static void preempted_samples_stand_in_for_missing_running_ones(void **state)
{
    struct fixture *fixture = *state;
    attribution_add(&fixture->attribution,
                    (struct unweighted_sample){0, 30, WORK, STATE_RUNNABLE, TIME_QUEUED, .in_call = false});
    fixture->totals = (struct thread_totals){.run_ns = 100 * NS_PER_MS, .queued_ns = 200 * NS_PER_MS};
    settle(fixture, 30, true);
    assert_int_equal(fixture->by_stack[WORK].cpu_ns, 100 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[WORK].wall_ns, 300 * NS_PER_MS);
}

static void cpu_time_of_a_preempted_thread_does_not_go_to_later_work(void **state)
{
    struct fixture *fixture = *state;
    attribution_add(&fixture->attribution,
                    (struct unweighted_sample){0, 50, WORK, STATE_RUNNABLE, TIME_QUEUED, .in_call = false});
    fixture->totals = (struct thread_totals){.run_ns = 100 * NS_PER_MS, .queued_ns = 400 * NS_PER_MS};
    settle(fixture, 50, false);
    see(fixture, 50, 1, TIME_KERNEL, false);
    fixture->totals.run_ns += PERIOD_NS;
    settle(fixture, 51, true);
    assert_int_equal(fixture->by_stack[WORK].cpu_ns, 100 * NS_PER_MS);
}

static void a_phase_that_ticks_seldom_meet_keeps_its_cpu_time(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t i = 1; i <= 32; i++) {
        fixture->totals.run_ns += i <= 8 ? 3 * PERIOD_NS : PERIOD_NS;
        attribution_add(&fixture->attribution,
                        (struct unweighted_sample){4 * i, 1, i <= 8 ? WORK : CALL, STATE_RUNNING, TIME_USER,
                                                   .run_ns = fixture->totals.run_ns});
    }
    settle(fixture, 130, true);
    assert_in_range(fixture->by_stack[WORK].cpu_ns, 239 * NS_PER_MS, 241 * NS_PER_MS);
    assert_int_equal(fixture->total.cpu_ns, 480 * NS_PER_MS);
}

static void a_stop_under_way_at_the_end_is_no_sleep(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 30, TIME_USER, false);
    fixture->totals = (struct thread_totals){.run_ns = 280 * NS_PER_MS, .voluntary_switches = 1};
    settle(fixture, 30, true);
    assert_int_equal(fixture->by_stack[WORK].wall_ns, 300 * NS_PER_MS);
}

static void stolen_time_is_no_sleep(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1, TIME_BLOCKED, false);
    see(fixture, 1, 49, TIME_USER, false);
    fixture->totals = (struct thread_totals){.run_ns = 490 * NS_PER_MS, .voluntary_switches = 1};
    settle(fixture, 50, false);
    see(fixture, 50, 50, TIME_USER, false);
    fixture->totals.run_ns += 400 * NS_PER_MS;
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[NAP].wall_ns, 10 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[WORK].wall_ns, 990 * NS_PER_MS);
}

static void remote_samples_in_calls_get_the_system_time_only(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 99, TIME_KERNEL, true);
    see(fixture, 99, 1, TIME_USER, false);
    fixture->totals =
        (struct thread_totals){.run_ns = NS_PER_S, .user_ns = 940 * NS_PER_MS, .system_ns = 60 * NS_PER_MS};
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, 60 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[WORK].cpu_ns, 940 * NS_PER_MS);
}

static struct thread_totals one_second(uint64_t system_ms)
{
    return (struct thread_totals){
        .run_ns = NS_PER_S, .user_ns = NS_PER_S - system_ms * NS_PER_MS, .system_ns = system_ms * NS_PER_MS};
}

static void what_remote_stops_cannot_meet_is_unsampled(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 90, TIME_KERNEL, true);
    see(fixture, 90, 10, TIME_USER, true);
    fixture->totals = one_second(60);
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, 60 * NS_PER_MS);
    assert_in_range(fixture->by_stack[WORK].cpu_ns, 99 * NS_PER_MS, 101 * NS_PER_MS);
    assert_in_range(fixture->by_stack[UNSAMPLED].cpu_ns, 839 * NS_PER_MS, 841 * NS_PER_MS);
    assert_true(fixture->is_estimated);
}

static void system_time_stays_with_the_samples_in_the_kernel(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 40, TIME_KERNEL, false);
    see(fixture, 40, 60, TIME_USER, false);
    fixture->totals = one_second(470);
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[CALL].system_ns, 400 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[WORK].system_ns, 0);
    assert_false(fixture->is_estimated);
}

static void system_time_that_no_sample_met_makes_the_split_an_estimate(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 2, TIME_KERNEL, false);
    see(fixture, 2, 98, TIME_USER, false);
    fixture->totals = one_second(600);
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, 20 * NS_PER_MS);
    assert_int_equal(fixture->total.system_ns, 600 * NS_PER_MS);
    assert_true(fixture->is_estimated);
}

static void a_starved_thread_s_cpu_time_goes_to_where_it_was_preempted(void **state)
{
    for (uint64_t sleeps = 0; sleeps <= 1; sleeps++) {
        struct fixture *fixture = *state;
        *fixture = (struct fixture){.profile = fixture->profile};
        attribution_add(&fixture->attribution, (struct unweighted_sample){0, 50, CALL, STATE_RUNNABLE,
                                                                          TIME_QUEUED, .in_call = true});
        fixture->totals = (struct thread_totals){.run_ns = 5 * NS_PER_MS,
                                                 .queued_ns = 495 * NS_PER_MS,
                                                 .system_ns = 10 * NS_PER_MS,
                                                 .voluntary_switches = sleeps};
        settle(fixture, 50, false);
        settle(fixture, 100, true);
        assert_int_equal(fixture->by_stack[CALL].cpu_ns, sleeps ? 0 : 5 * NS_PER_MS);
    }
}

static void waiting_for_a_cpu_after_a_sleep_goes_to_that_sleep(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1, TIME_BLOCKED, false);
    see(fixture, 40, 10, TIME_USER, false);
    fixture->totals = (struct thread_totals){.run_ns = 200 * NS_PER_MS,
                                             .queued_ns = 400 * NS_PER_MS,
                                             .voluntary_switches = 301,
                                             .involuntary_switches = 90};
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[NAP].wall_ns, 700 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[WORK].wall_ns, 300 * NS_PER_MS);
}

static void one_remote_sample_does_not_take_what_earlier_ones_lacked(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1000, TIME_USER, false);
    fixture->totals = (struct thread_totals){
        .run_ns = 10 * NS_PER_S, .user_ns = 9600 * NS_PER_MS, .system_ns = 400 * NS_PER_MS};
    settle(fixture, 1000, false);
    see(fixture, 1000, 49, TIME_USER, false);
    see(fixture, 1049, 1, TIME_KERNEL, true);
    fixture->totals = (struct thread_totals){
        .run_ns = 10500 * NS_PER_MS, .user_ns = 10080 * NS_PER_MS, .system_ns = 420 * NS_PER_MS};
    settle(fixture, 1050, true);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, 20 * NS_PER_MS);
}

static void a_call_gets_no_system_time_from_when_the_thread_had_no_stack(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 10, TIME_KERNEL, true);
    attribution_add(&fixture->attribution, (struct unweighted_sample){10, 90, UNSAMPLED, STATE_RUNNING,
                                                                      TIME_USER, .lacks_stack = true});
    fixture->totals = one_second(700);
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, 100 * NS_PER_MS);
}

static void a_second_sample_at_one_tick_replaces_the_first(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 1, TIME_BLOCKED, false);
    see(fixture, 0, 1, TIME_USER, false);
    fixture->totals.run_ns = PERIOD_NS;
    settle(fixture, 1, true);
    assert_int_equal(fixture->by_stack[WORK].samples, 1);
    assert_int_equal(fixture->total.samples, 1);
}

static void a_sample_stands_for_the_ticks_that_were_skipped_for_it(void **state)
{
    struct fixture *fixture = *state;
    see(fixture, 0, 50, TIME_USER, false);
    attribution_add(&fixture->attribution,
                    (struct unweighted_sample){99, 1, CALL, STATE_RUNNING, TIME_USER, .skipped_ticks = 49});
    fixture->totals.run_ns = NS_PER_S;
    settle(fixture, 100, true);
    assert_int_equal(fixture->by_stack[CALL].cpu_ns, 500 * NS_PER_MS);
    assert_int_equal(fixture->by_stack[CALL].samples, 1);
}

static void live_one_tick(struct fixture *fixture, uint64_t tick, unsigned *seed)
{
    struct thread_totals *totals = &fixture->totals;
    uint64_t run_ns = (uint64_t)rand_r(seed) % PERIOD_NS;
    totals->run_ns += run_ns;
    totals->queued_ns += (uint64_t)rand_r(seed) % (PERIOD_NS - run_ns);
    *(rand_r(seed) % 4 ? &totals->user_ns : &totals->system_ns) += run_ns;
    totals->voluntary_switches += rand_r(seed) % 8 == 0;
    int choice = rand_r(seed) % 12;
    if (choice < TIME_KIND_COUNT)
        see(fixture, tick, 1, (enum time_kind)choice, *seed % 5 == 0);
    else if (choice == TIME_KIND_COUNT)
        attribution_end_wait(&fixture->attribution, tick);
}

static void totals_are_exact_whatever_was_sampled(void **state)
{
    for (unsigned round = 0; round < 2000; round++) {
        struct fixture *fixture = *state;
        unsigned seed = round;
        uint64_t ticks = 1 + round % 97;
        *fixture = (struct fixture){.profile = fixture->profile};
        for (uint64_t tick = 0; tick < ticks; tick++) {
            if (rand_r(&seed) % 10 == 0)
                settle(fixture, tick, false);
            live_one_tick(fixture, tick, &seed);
        }
        settle(fixture, ticks, true);
        assert_int_equal(fixture->total.wall_ns, ticks * PERIOD_NS);
        assert_int_equal(fixture->total.cpu_ns, fixture->totals.run_ns);
        assert_true(fixture->total.samples <= ticks);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(stacks_are_replaced_from_a_tick_on),
        TEST(a_thread_without_samples_has_its_time_at_its_start),
        TEST(amounts_come_from_the_kernel_not_from_counts),
        TEST(samples_of_a_perf_event_share_their_ticks_with_others),
        TEST(system_time_is_unsampled_where_a_perf_event_sees_only_user_code),
        TEST(cpu_time_without_a_sample_is_unsampled),
        TEST(much_cpu_time_without_a_sample_does_not_wait_for_the_end),
        TEST(counters_that_were_read_late_do_not_outlast_the_run),
        TEST(preempted_samples_stand_in_for_missing_running_ones),
        TEST(cpu_time_of_a_preempted_thread_does_not_go_to_later_work),
        TEST(a_phase_that_ticks_seldom_meet_keeps_its_cpu_time),
        TEST(a_stop_under_way_at_the_end_is_no_sleep),
        TEST(stolen_time_is_no_sleep),
        TEST(remote_samples_in_calls_get_the_system_time_only),
        TEST(what_remote_stops_cannot_meet_is_unsampled),
        TEST(system_time_stays_with_the_samples_in_the_kernel),
        TEST(system_time_that_no_sample_met_makes_the_split_an_estimate),
        TEST(a_starved_thread_s_cpu_time_goes_to_where_it_was_preempted),
        TEST(waiting_for_a_cpu_after_a_sleep_goes_to_that_sleep),
        TEST(one_remote_sample_does_not_take_what_earlier_ones_lacked),
        TEST(a_call_gets_no_system_time_from_when_the_thread_had_no_stack),
        TEST(a_second_sample_at_one_tick_replaces_the_first),
        TEST(a_sample_stands_for_the_ticks_that_were_skipped_for_it),
        TEST(totals_are_exact_whatever_was_sampled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
