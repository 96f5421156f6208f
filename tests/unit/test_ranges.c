#include "symbols/ranges.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST_RANGES = 6000, SPAN = 2000 };

static void check_address(const struct ranges *ranges, const struct range *added, size_t count,
                          uint64_t address)
{
    size_t covering = 0;
    for (size_t i = 0; i < count; i++)
        covering += added[i].start <= address && address < added[i].end;
    const struct range *later = NULL;
    for (const struct range *at = ranges_find(ranges, address); at;
         later = at, at = ranges_find_next(at, address)) {
        assert_in_range(address, added[at->value].start, added[at->value].end - 1);
        assert_true(!later || at->start < later->start ||
                    (at->start == later->start && at->value < later->value));
        covering--;
    }
    assert_int_equal(covering, 0);
}

static void every_covering_range_is_found_in_order(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (size_t count = 0; count <= MOST_RANGES; count += 10 + count / 4) {
        uint64_t step = UINT64_C(1) << count % 53;
        struct range added[MOST_RANGES];
        struct ranges ranges = {0};
        for (size_t i = 0; i < count; i++) {
            uint64_t start = rand_r(&seed) % SPAN, size = rand_r(&seed) % (i % 10 ? 10 : 40);
            added[i] = (struct range){.start = start * step, .end = (start + size) * step};
            ranges_add(&ranges, added[i].start, added[i].end, i);
        }
        ranges_sort(&ranges);
        for (uint64_t address = 0; address < SPAN; address++)
            check_address(&ranges, added, count, address * step);
        ranges_clear(&ranges);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_covering_range_is_found_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
