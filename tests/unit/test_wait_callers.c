#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/wait_callers.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct example {
    const char *callers; /* a letter for each, innermost first */
    const char *named;
    uint32_t site;
    bool is_unusual;
};

static void check(const struct example *examples, size_t count)
{
    SCOPED(intern_clear) struct intern_table names = {0};
    SCOPED(free_memory) struct wait_callers *waits = allocate(count, sizeof *waits);
    for (size_t i = 0; i < count; i++) {
        waits[i].site = examples[i].site;
        for (const char *letter = examples[i].callers; *letter; letter++)
            wait_callers_add(&waits[i], intern_key(&names, intern(&names, letter, 1, NULL)));
    }
    tell_waits_apart(waits, count);
    for (size_t i = 0; i < count; i++) {
        SCOPED(free_memory) char *text = wait_callers_text(&waits[i]);
        assert_string_equal(text, examples[i].named);
        assert_int_equal(waits[i].is_unusual, examples[i].is_unusual);
        free((void *)waits[i].names);
    }
}

static void waits_are_named_where_they_part_and_the_deep_ones_are_unusual(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"rBm", "r < B", 0, false},
        {"lCm", "l < C", 0, false},
        {"lWm", "l < W", 0, false},
        {"lsaxuepBm", "l < s < x < u", 0, true},
        {"lsatuepBm", "l < s < t < u", 0, true},
        {"lsatuepBm", "l < s < t < u", 0, true},
        {"lsatuepBm", "l < s < t < u", 0, true},
        {"abcdefghijk", "a < b < c < d", 1, false},
    };
    check(examples, COUNT_OF(examples));
}

static void recursion_and_short_stacks_make_nothing_unusual(void **state)
{
    (void)state;
    static const struct example examples[] = {{"m", "m", 0, false},
                                              {"aaaaaaaaaam", "a < m", 0, false},
                                              {"abcm", "a < b < c", 0, false},
                                              {"", "", 1, false}};
    check(examples, COUNT_OF(examples));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_are_named_where_they_part_and_the_deep_ones_are_unusual),
        cmocka_unit_test(recursion_and_short_stacks_make_nothing_unusual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
