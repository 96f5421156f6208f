#include "base/clock.h"
#include "cli/top/history.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void no_thread_has_more_time_than_the_window(void **state)
{
    (void)state;
    struct profile *profile = profile_create();
    struct history history = {0};
    struct sample late = {
        .thread = profile_add_thread(profile, (struct profile_thread){.tid = 4121}),
        .stack = profile_unsampled_stack(profile),
        .weight = {.samples = 1, .wall_ns = 20 * NS_PER_S, .cpu_ns = 4 * NS_PER_S},
    };
    for (uint64_t second = 1; second <= 20; second++) {
        profile->run.duration_ns = second * NS_PER_S;
        if (second == 20)
            profile_count(profile, &late);
        history_add(&history, profile);
    }
    struct profile_window window = history_window(&history, profile, false);
    assert_int_equal(window.profile.tallies[0].weight.wall_ns, WINDOW_S * NS_PER_S);
    assert_int_equal(window.profile.tallies[0].weight.cpu_ns, WINDOW_S * NS_PER_S / 5);
    window_release(&window);
    history_clear(&history);
    profile_destroy(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_thread_has_more_time_than_the_window)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
