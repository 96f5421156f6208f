#include "base/memory.h"
#include "diagnose/classify_wait.h"
#include "diagnose/spin_detector.h"
#include "diagnose/wait_graph.h"
#include "diagnose/waits/libc_lock_layouts.h"

#include <linux/futex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void futex_calls_are_classified(void **state)
{
    (void)state;
    static const struct {
        struct futex_facts facts;
        enum wait_kind kind;
    } cases[] = {
        {{0x80, 2, CALLER_GLIBC, WAIT_NONE, false}, WAIT_MUTEX},
        {{0x80, 2, CALLER_GLIBC, WAIT_LIBC_LOCK, false}, WAIT_LIBC_LOCK},
        {{0x80, 2, CALLER_GLIBC, WAIT_CONDITION, false}, WAIT_MUTEX},
        {{0x80, 2, CALLER_GLIBC, WAIT_CONDITION, true}, WAIT_CONDITION},
        {{0x80, 2, CALLER_MUSL, WAIT_CONDITION, false}, WAIT_CONDITION},
        {{0x80, 2, CALLER_MUSL, WAIT_NONE, false}, WAIT_FUTEX},
        {{0x80, 2, CALLER_FOREIGN, WAIT_NONE, false}, WAIT_FUTEX},
        {{0x189, 2, CALLER_GLIBC, WAIT_CONDITION, false}, WAIT_CONDITION},
        {{0x189, 2, CALLER_GLIBC, WAIT_NONE, false}, WAIT_MUTEX},
        {{0x189, 3, CALLER_UNKNOWN, WAIT_NONE, false}, WAIT_RWLOCK},
        {{0x189, 0, CALLER_GLIBC, WAIT_NONE, false}, WAIT_SEMAPHORE},
        {{0x189, 0, CALLER_UNKNOWN, WAIT_NONE, false}, WAIT_FUTEX},
        {{0x109, 4123, CALLER_GLIBC, WAIT_NONE, false}, WAIT_JOIN},
        {{0x109, 4123, CALLER_GLIBC, WAIT_CONDITION, false}, WAIT_CONDITION},
        {{0x00, 0x80001013, CALLER_GLIBC, WAIT_NONE, false}, WAIT_MUTEX},
        {{0x80, 0xffffffff, CALLER_MUSL, WAIT_NONE, false}, WAIT_FUTEX},
        {{0x86, 0, CALLER_FOREIGN, WAIT_NONE, false}, WAIT_MUTEX},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(futex_classify(&cases[i].facts), cases[i].kind);
}

static void rwlocks_are_read_in_both_of_glibcs_layouts(void **state)
{
    (void)state;
    enum { ADDRESS = 0x1000, BITSET = FUTEX_WAIT_BITSET, PLAIN = FUTEX_WAIT };
    static const struct {
        uint32_t operation, words[8], waited_word, writer, readers;
    } cases[] = {
        {BITSET, {11, 0, 3, 1, 0, 0, 77, 0}, 2, 77, 0}, /* a reader behind a writer */
        {BITSET, {18, 0, 2, 1, 0, 0, 0, 0}, 2, 0, 2},   /* a writer behind readers */
        {BITSET, {14, 0, 2, 1, 0, 0, 0, 0}, 0, 0, 1},   /* a reader that gives way to that writer */
        {PLAIN, {0, 0, 0, 0, 1, 0, 77, 0}, 2, 77, 0}, /* from here on glibc 2.17: a reader behind a writer */
        {PLAIN, {0, 0, 14, 9, 1, 0, 77, 128}, 2, 77, 0}, /* after many wake-ups, and shared */
        {PLAIN, {0, 2, 5, 3, 0, 1, 0, 0}, 3, 0, 2},      /* a writer behind readers */
        {PLAIN, {0, 2, 5, 3, 1, 1, 0, 0}, 2, 0, 2},      /* a reader that gives way to that writer */
        {PLAIN,
         {0, 2, 14, 3, 1, 1, 0, 0},
         2,
         0,
         2}, /* when its count of wake-ups looks like the newer flags */
        {PLAIN, {0, 0, 0, 0, 1, 0, 77, 1}, 2, 77, 0},  /* shared, as later versions mark that */
        {BITSET, {0, 0, 0, 0, 0, 1, 77, 0}, 3, 77, 0}, /* a writer with a timeout */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t offset = cases[i].waited_word * sizeof(uint32_t);
        struct futex_memory memory = {.address = ADDRESS + offset,
                                      .operation = cases[i].operation,
                                      .value = cases[i].words[cases[i].waited_word]};
        memcpy(memory.bytes + BEFORE_FUTEX - offset, cases[i].words, sizeof cases[i].words);
        struct lock_facts lock;
        assert_true(glibc_read_rwlock(&memory, &lock));
        assert_int_equal(lock.address, ADDRESS);
        assert_int_equal(lock.inner_tid, cases[i].writer);
        assert_int_equal(lock.readers, cases[i].readers);
    }
}

enum { NODES = 9 };

struct matrix {
    bool edge[NODES][NODES], path[NODES][NODES];
};

static struct matrix make_random(struct graph *graph, unsigned *seed)
{
    struct matrix matrix = {0};
    for (int count = rand_r(seed) % (2 * NODES); count > 0; count--) {
        struct edge edge = {(uint32_t)rand_r(seed) % NODES, (uint32_t)rand_r(seed) % NODES};
        *APPEND(graph->edges, graph->edge_count) = edge;
        matrix.edge[edge.from][edge.to] = matrix.path[edge.from][edge.to] = true;
    }
    for (int via = 0; via < NODES; via++)
        for (int from = 0; from < NODES; from++)
            for (int to = 0; to < NODES; to++)
                matrix.path[from][to] |= matrix.path[from][via] && matrix.path[via][to];
    return matrix;
}

static bool needs_nobody(const struct matrix *matrix, int node)
{
    for (int to = 0; to < NODES; to++)
        if (matrix->edge[node][to])
            return false;
    return true;
}

static bool is_caught(const struct matrix *matrix, int node, enum cycle_demand demand)
{
    bool meets_cycle = false, escapes = false;
    for (int to = 0; to < NODES; to++) {
        meets_cycle |= matrix->path[node][to] && matrix->path[to][to];
        escapes |= matrix->path[node][to] && needs_nobody(matrix, to);
    }
    return meets_cycle && (demand == CYCLE_ANY || !escapes);
}

static void check_cycle(const struct matrix *matrix, const struct cycle *cycle, int listed[NODES])
{
    size_t reach_count = 0;
    for (int node = 0; node < NODES; node++)
        reach_count += matrix->path[cycle->members[0]][node];
    assert_int_equal(cycle->reach_count, reach_count);
    for (size_t i = 0; i < cycle->member_count; i++) {
        assert_true(matrix->edge[cycle->members[i]][cycle->members[(i + 1) % cycle->member_count]]);
        listed[cycle->members[i]]++;
    }
    for (size_t i = 0; i < cycle->behind_count; i++) {
        assert_true(matrix->path[cycle->behind[i]][cycle->members[0]]);
        listed[cycle->behind[i]]++;
    }
}

static void cycles_hold_exactly_the_nodes_that_are_stuck(void **state)
{
    (void)state;
    for (unsigned round = 0, seed = 1; round < 4000; round++) {
        struct graph graph = {.node_count = NODES};
        struct matrix matrix = make_random(&graph, &seed);
        enum cycle_demand demand = round % 2 ? CYCLE_ANY : CYCLE_INESCAPABLE;
        struct cycles cycles = graph_find_cycles(&graph, NULL, demand);
        int listed[NODES] = {0};
        for (size_t i = 0; i < cycles.count; i++)
            check_cycle(&matrix, &cycles.items[i], listed);
        for (int node = 0; node < NODES; node++)
            assert_int_equal(listed[node], is_caught(&matrix, node, demand));
        cycles_clear(&cycles);
        free(graph.edges);
    }
}

static void a_loop_is_the_innermost_frame_that_every_sample_has(void **state)
{
    (void)state;
    struct spin_detector busy = {0};
    for (int round = 0; round < 4; round++) {
        spin_detector_add_sample(
            &busy, (struct frame[]){{0x9000, .module = 1}, {0x2010, .module = 0}, {0x1000, .module = 0}}, 3);
        spin_detector_add_sample(&busy, (struct frame[]){{0x2020, .module = 0}, {0x1000, .module = 0}}, 2);
    }
    assert_int_equal(spin_detector_loop_frame(&busy), 1);
    spin_detector_add_sample(&busy, (struct frame[]){{0x4000, .module = 0}, {0x1000, .module = 0}}, 2);
    assert_int_equal(spin_detector_loop_frame(&busy), -1);
    spin_detector_clear(&busy);
}

static void a_recursion_is_no_loop(void **state)
{
    (void)state;
    const struct frame stack[] = {{0x2020, .module = 0}, {0x2010, .module = 0}, {0x2010, .module = 0},
                                  {0x2010, .module = 0}, {0x2010, .module = 0}, {0x1000, .module = 0}};
    struct spin_detector busy = {0};
    for (int round = 0; round < 4; round++)
        spin_detector_add_sample(&busy, stack, 6);
    assert_int_equal(spin_detector_loop_frame(&busy), 0); /* a spin at the bottom of one is still a spin */
    spin_detector_add_sample(
        &busy, (struct frame[]){{0x2020, .module = 0}, {0x2010, .module = 0}, {0x1000, .module = 0}}, 3);
    spin_detector_add_sample(&busy, stack, 6);
    assert_int_equal(spin_detector_loop_frame(&busy), -1);
    spin_detector_clear(&busy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(futex_calls_are_classified),
        cmocka_unit_test(rwlocks_are_read_in_both_of_glibcs_layouts),
        cmocka_unit_test(cycles_hold_exactly_the_nodes_that_are_stuck),
        cmocka_unit_test(a_loop_is_the_innermost_frame_that_every_sample_has),
        cmocka_unit_test(a_recursion_is_no_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
