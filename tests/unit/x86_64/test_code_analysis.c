/* Machine code is untrusted, and following it must take time in proportion to its size. */
#include "base/memory.h"
#include "unwind/code/prologue.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { START = 0x1000, BRANCH_BYTES = 6, BRANCH_COUNT = 2000, RUN_BYTES = 20000, SIZE = 32768 };

static unsigned char function[SIZE];
static size_t bytes_read;

static size_t read_function(const void *source, uint64_t address, void *buffer, size_t size)
{
    (void)source;
    size = address - START < SIZE ? MIN(size, START + SIZE - address) : 0;
    if (size)
        memcpy(buffer, function + (address - START), size);
    bytes_read += size;
    return size;
}

/* Branches to successive places in a run of cld, which ends in returns. */
static bool follow_branches(size_t count)
{
    memset(function, 0xc3, SIZE);
    memset(function, 0xfc, BRANCH_COUNT * BRANCH_BYTES + RUN_BYTES);
    for (size_t i = 0; i < count; i++) {
        int32_t distance = (int32_t)((count - 1 - i) * BRANCH_BYTES + i);
        memcpy(mempcpy(function + i * BRANCH_BYTES, "\x0f\x84", 2), &distance, sizeof distance);
    }
    bytes_read = 0;
    return state_from_function_start(
        &(struct code){.read = read_function}, (struct code_range){START, START + SIZE},
        (struct code_position){.pc = START + RUN_BYTES}, &(struct stack_state){0});
}

static void many_jumps_into_one_run_are_given_up(void **state)
{
    (void)state;
    assert_true(follow_branches(4));
    assert_false(follow_branches(BRANCH_COUNT));
    assert_in_range(bytes_read, 1, 20 * SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(many_jumps_into_one_run_are_given_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
