#include "base/clock.h"
#include "base/memory.h"
#include "cli/watch/incident.h"
#include "cli/watch/stall_trigger.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include <cmocka.h>

#define PERIOD_NS (25 * NS_PER_MS)

enum { STALL_TICKS = 8 };

/* One thread without stacks, in a process that does not exist. It waits for work in epoll. */
struct scene {
    struct session session;
    struct session_process process;
    struct session_thread thread;
    struct stall_trigger *trigger;
    uint64_t tick, asleep_ns, told_tick;
    unsigned told_count;
};

static int set_up(void **state)
{
    struct scene *scene = *state = NEW(struct scene);
    struct error err;
    scene->process = (struct session_process){.pid = INT32_MAX, .name = "shop"};
    scene->session = (struct session){.processes = &scene->process,
                                      .threads = &scene->thread,
                                      .process_count = 1,
                                      .thread_count = 1,
                                      .period_ns = PERIOD_NS};
    scene->trigger = stall_trigger_create(&(struct options){.watch.stall_ns = STALL_TICKS * PERIOD_NS}, &err);
    scene->asleep_ns = NS_PER_S;
    return 0;
}

static int tear_down(void **state)
{
    stall_trigger_destroy(((struct scene *)*state)->trigger);
    free(*state);
    return 0;
}

/* One observation, which `ticks` follow without another. */
static void observe(struct scene *scene, struct observation observation, uint64_t ticks)
{
    observation.tick = scene->tick;
    observation.ticks = 1;
    scene->thread.last = observation;
    stall_trigger_observe(scene->trigger, &scene->session, 0);
    scene->tick += ticks;
    if (stall_trigger_check(scene->trigger, &scene->session, scene->tick * PERIOD_NS).reason) {
        scene->told_count++;
        scene->told_tick = scene->tick;
    }
}

static void wait_for_work(struct scene *scene, uint64_t ticks)
{
    observe(scene, (struct observation){.activity = ACTIVITY_BLOCKED, .call.number = SYS_epoll_pwait}, ticks);
    scene->asleep_ns += ticks * PERIOD_NS;
}

/* Running samples, each followed by that much sleep that no sample meets. */
static void work(struct scene *scene, int samples, uint64_t ticks_apart, uint64_t sleep_ns)
{
    for (int i = 0; i < samples; i++, scene->asleep_ns += sleep_ns)
        observe(scene,
                (struct observation){
                    .activity = ACTIVITY_RUNNING, .call.number = NO_SYSCALL, .asleep_ns = scene->asleep_ns},
                ticks_apart);
}

static void be_half_busy(struct scene *scene)
{
    for (int i = 0; i < 400; i++) {
        wait_for_work(scene, 1);
        work(scene, 1, 1, 0);
    }
    wait_for_work(scene, 1);
}

static void samples_that_miss_the_wait_by_chance_are_no_stall(void **state)
{
    struct scene *scene = *state;
    be_half_busy(scene);
    work(scene, 2 * STALL_TICKS, 1, PERIOD_NS / 2);
    wait_for_work(scene, 1);
    assert_int_equal(scene->told_count, 0);
    uint64_t start = scene->tick;
    work(scene, 100, 1, PERIOD_NS / 2);
    assert_int_equal(scene->told_count, 1);
    assert_in_range(scene->told_tick - start, 22, 26);
}

static void a_run_without_sleep_is_a_stall_on_time(void **state)
{
    struct scene *scene = *state;
    be_half_busy(scene);
    uint64_t start = scene->tick;
    work(scene, 100, 1, 0);
    assert_int_equal(scene->told_count, 1);
    assert_int_equal(scene->told_tick - start, STALL_TICKS);
}

static void so_are_many_short_waits_in_a_thread_that_is_mostly_idle(void **state)
{
    struct scene *scene = *state;
    wait_for_work(scene, 400);
    work(scene, 100, 1, PERIOD_NS / 2);
    assert_int_equal(scene->told_count, 1);
    assert_int_equal(scene->told_tick - 400, STALL_TICKS);
}

static void gaps_in_the_samples_count_only_without_sleep(void **state)
{
    struct scene *scene = *state;
    wait_for_work(scene, 400);
    work(scene, 20, 5, PERIOD_NS);
    assert_int_equal(scene->told_count, 0);
    work(scene, 3, 5, 0);
    assert_int_equal(scene->told_count, 1);
}

static bool raise_at(struct incident *incident, enum trigger trigger, uint64_t ms)
{
    return incident_raise(incident, trigger, "shop", "why", ms * NS_PER_MS);
}

static void trouble_without_a_calm_second_gets_a_file_a_minute(void **state)
{
    (void)state;
    struct incident incident = {0};
    uint64_t written_ms[4] = {0};
    size_t count = 0;
    for (uint64_t ms = 1000; ms < 130000; ms += 500) {
        raise_at(&incident, ms % 1000 ? TRIGGER_CPU : TRIGGER_STALL, ms);
        if (incident_is_due(&incident, ms * NS_PER_MS) && count < COUNT_OF(written_ms)) {
            written_ms[count++] = ms;
            incident_close(&incident);
        }
    }
    assert_memory_equal(written_ms, ((uint64_t[]){6000, 66000, 126000, 0}), sizeof written_ms);
    assert_false(raise_at(&incident, TRIGGER_STALL, 130000));
    assert_true(raise_at(&incident, TRIGGER_END, 130000));
    assert_false(incident_is_due(&incident, 130999 * NS_PER_MS));
    assert_true(incident_is_due(&incident, 131000 * NS_PER_MS));
    incident_close(&incident);
}

#define IN_SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCENE(samples_that_miss_the_wait_by_chance_are_no_stall),
        IN_SCENE(a_run_without_sleep_is_a_stall_on_time),
        IN_SCENE(so_are_many_short_waits_in_a_thread_that_is_mostly_idle),
        IN_SCENE(gaps_in_the_samples_count_only_without_sleep),
        cmocka_unit_test(trouble_without_a_calm_second_gets_a_file_a_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
