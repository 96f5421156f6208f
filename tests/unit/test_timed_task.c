#include "base/clock.h"
#include "base/timed_task.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

enum { PID = 1, TID = 2, OTHER_TID = 3 };

struct exchange {
    int wait_fd, answer_fd;
    bool was_abandoned;
};

static void wait_for_byte(void *data)
{
    struct exchange *exchange = data;
    (void)!read(exchange->wait_fd, &(char){0}, 1);
    exchange->was_abandoned = timed_task_is_abandoned();
}

static void answer(void *data)
{
    const struct exchange *exchange = data;
    (void)!write(exchange->answer_fd, &exchange->was_abandoned, sizeof exchange->was_abandoned);
}

static void blocked_task_learns_that_its_caller_has_gone_on(void **state)
{
    (void)state;
    int waits[2], answers[2];
    assert_int_equal(pipe(waits), 0);
    assert_int_equal(pipe(answers), 0);
    struct timed_task task = {wait_for_byte, answer, PID, TID, NS_PER_MS};
    struct exchange exchange = {waits[0], answers[1], true};

    assert_int_equal(write(waits[1], "", 1), 1);
    task.timeout_ns = NS_PER_S;
    assert_true(timed_task_run(&task, &exchange, sizeof exchange));
    assert_false(exchange.was_abandoned);

    task.timeout_ns = NS_PER_MS;
    assert_false(timed_task_run(&task, &exchange, sizeof exchange));
    assert_true(timed_task_is_blocked(PID, TID, NS_PER_MS));
    assert_false(timed_task_is_blocked(PID, OTHER_TID, 0));

    bool was_abandoned = false;
    assert_int_equal(write(waits[1], "", 1), 1);
    assert_int_equal(read(answers[0], &was_abandoned, sizeof was_abandoned), sizeof was_abandoned);
    assert_true(was_abandoned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(blocked_task_learns_that_its_caller_has_gone_on)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
