#include "arch/spin_loop.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { START = 0x1000 };

/* `expected` has a mark for each byte of the code: 's' where it spins. */
static void assert_spins(const char *code, const char *expected)
{
    size_t size = strlen(expected), count;
    struct spin_range *ranges =
        arch_find_spin_code((struct bytes){.at = (const unsigned char *)code, .size = size}, START, &count);
    char found[128] = "";
    memset(found, '.', size);
    for (size_t i = 0; i < count; i++)
        for (uint64_t at = ranges[i].start; at < ranges[i].end && at < START + size; at++)
            found[at - START] = 's';
    free(ranges);
    assert_string_equal(found, expected);
}

static void the_loop_around_a_pause_spins(void **state)
{
    (void)state;
    /* push; 1: mov (%rdi),%eax; test; jne 2f; pause; jmp 1b; 2: ret */
    assert_spins("\x53\x8b\x07\x85\xc0\x75\x04\xf3\x90\xeb\xf6\xc3", ".ssssssssss.");
}

static void work_around_an_inlined_spin_lock_does_not(void **state)
{
    (void)state;
    /* 0: inc (%rsi); 1: pause; xchg; test; jne 1b; inc (%rdx); jmp 0b */
    assert_spins("\xff\x06\xf3\x90\x87\x07\x85\xc0\x75\xf8\xff\x02\xeb\xf2", "..ssss..ss....");
}

static void taking_a_lock_that_is_free_does_not(void **state)
{
    (void)state;
    /* 0: xchg %eax,(%rdi); test; je 1f; pause; jmp 0b; 1: ret */
    assert_spins("\x87\x07\x85\xc0\x74\x04\xf3\x90\xeb\xf6\xc3", "....ssssss.");
    /* 0: xor; lock cmpxchg %rdx,(%rdi); je 1f; pause; jmp 0b; 1: ret */
    assert_spins("\x31\xc0\xf0\x48\x0f\xb1\x17\x74\x04\xf3\x90\xeb\xf3\xc3", "ss.......ssss.");
}

static void a_long_loop_spins_only_in_its_pause(void **state)
{
    (void)state;
    char code[64], expected[65] = "";
    memset(code, 0xfc, sizeof code);
    memcpy(code, (char[]){'\xf3', '\x90'}, 2);
    memcpy(code + 62, (char[]){'\xeb', '\xc0'}, 2);
    memset(expected, '.', sizeof code);
    memset(expected, 's', 3);
    assert_spins(code, expected);
}

static void the_same_bytes_in_an_operand_are_no_pause(void **state)
{
    (void)state;
    assert_spins("\xb8\xf3\x90\x01\x01\xeb\xf9", ".......");
}

static void jumps_out_of_the_code_lead_nowhere(void **state)
{
    (void)state;
    assert_spins("\xf3\x90\x75\x80\xeb\x7f", "ssss..");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loop_around_a_pause_spins),
        cmocka_unit_test(work_around_an_inlined_spin_lock_does_not),
        cmocka_unit_test(taking_a_lock_that_is_free_does_not),
        cmocka_unit_test(a_long_loop_spins_only_in_its_pause),
        cmocka_unit_test(the_same_bytes_in_an_operand_are_no_pause),
        cmocka_unit_test(jumps_out_of_the_code_lead_nowhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
