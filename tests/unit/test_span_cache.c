#include "base/memory.h"
#include "sampler/python/span_cache.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { PAGE = 4096, PAGE_COUNT = 2000, HOLE_EVERY = 97, MOST_PIECES = 1500 };

/* A process in which each byte depends on its address and on the time, and some pages are missing. */
struct process {
    unsigned time, fetches;
    size_t ranges;
};

static unsigned char byte_at(const struct process *process, uint64_t address)
{
    return (unsigned char)(address * 31 + address / 251 + process->time);
}

static bool is_mapped(uint64_t address)
{
    return address / PAGE % HOLE_EVERY != 0;
}

static void fetch(void *context, struct memory_piece *pieces, size_t count)
{
    struct process *process = context;
    process->fetches++;
    process->ranges += count;
    for (struct memory_piece *piece = pieces; piece < pieces + count; piece++) {
        assert_int_equal(piece->address / PAGE, (piece->address + piece->size - 1) / PAGE);
        piece->is_read = is_mapped(piece->address);
        for (size_t i = 0; piece->is_read && i < piece->size; i++)
            ((unsigned char *)piece->buffer)[i] = byte_at(process, piece->address + i);
    }
}

static void check_and_free(const struct process *process, const struct memory_piece *piece)
{
    bool is_whole = true, is_right = true;
    for (size_t i = 0; i < piece->size; i++) {
        is_whole &= is_mapped(piece->address + i);
        is_right &=
            !piece->is_read || ((unsigned char *)piece->buffer)[i] == byte_at(process, piece->address + i);
    }
    assert_int_equal(piece->is_read, is_whole);
    assert_true(is_right);
    free(piece->buffer);
}

static void read_one(struct span_cache *cache, struct process *process, uint64_t address, size_t size)
{
    struct memory_piece piece = {address, allocate(size, 1), size, false};
    span_cache_read(cache, &piece, 1, fetch, process);
    check_and_free(process, &piece);
}

static void pieces_of_any_number_and_size_are_read(void **state)
{
    (void)state;
    struct span_cache *cache = span_cache_create();
    static struct memory_piece pieces[MOST_PIECES];
    struct read_plan plan = {0};
    unsigned seed = 1;
    for (struct process process = {0}; process.time < 40; process.time++) {
        size_t range = (size_t)(process.time % 4 ? 20 : PAGE_COUNT) * PAGE;
        span_cache_clear(cache);
        span_cache_prefetch(cache, &plan, fetch, &process);
        for (int round = 0; round < 3; round++) {
            size_t count = 1 + (size_t)rand_r(&seed) % MOST_PIECES;
            for (size_t i = 0; i < count; i++) {
                size_t size = 1 + (size_t)rand_r(&seed) % (i % 100 ? 200 : 3 * PAGE);
                pieces[i] =
                    (struct memory_piece){(size_t)rand_r(&seed) % range, allocate(size, 1), size, false};
            }
            span_cache_read(cache, pieces, count, fetch, &process);
            for (size_t i = 0; i < count; i++)
                check_and_free(&process, &pieces[i]);
        }
        span_cache_make_plan(cache, &plan);
    }
    span_cache_destroy(cache);
}

static void a_piece_is_read_across_a_full_cache(void **state)
{
    (void)state;
    struct span_cache *cache = span_cache_create();
    struct process process = {0};
    span_cache_clear(cache);
    read_one(cache, &process, PAGE, 0);
    for (uint64_t first = 1; first < PAGE_COUNT; first += HOLE_EVERY)
        read_one(cache, &process, first * PAGE + 1, (size_t)(HOLE_EVERY - 1) * PAGE - 1);
    process.ranges = 0;
    read_one(cache, &process, 0, (size_t)PAGE_COUNT * PAGE);
    assert_true(process.ranges < PAGE_COUNT / 4);
    span_cache_destroy(cache);
}

static void only_pages_that_recur_are_read_ahead(void **state)
{
    (void)state;
    static const struct {
        unsigned fetches;
        size_t ranges;
    } expected[] = {{4, 4}, {4, 4}, {2, 4}, {2, 4}};
    struct span_cache *cache = span_cache_create();
    struct read_plan plan = {0};
    for (unsigned time = 0; time < COUNT_OF(expected); time++) {
        struct process process = {.time = time};
        span_cache_clear(cache);
        span_cache_prefetch(cache, &plan, fetch, &process);
        for (uint64_t page = 1; page <= 3; page++)
            read_one(cache, &process, page * PAGE + 100, 8);
        read_one(cache, &process, (uint64_t)(10 + time) * PAGE, 8);
        span_cache_make_plan(cache, &plan);
        assert_int_equal(process.fetches, expected[time].fetches);
        assert_int_equal(process.ranges, expected[time].ranges);
    }
    span_cache_destroy(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(pieces_of_any_number_and_size_are_read),
                                       cmocka_unit_test(a_piece_is_read_across_a_full_cache),
                                       cmocka_unit_test(only_pages_that_recur_are_read_ahead)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
