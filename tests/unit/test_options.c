#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spelling.h"
#include "cli/options/values.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

static void parse(struct options *options, char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    struct error err = {0};
    options_parse(options, argc, argv, &err);
    assert_string_equal(err.message, "");
}

static void durations_are_read_exactly(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t ms;
    } cases[] = {{"30s", 30000},   {"500ms", 500},    {"2m", 120000}, {"1h", 3600000}, {"1.5s", 1500},
                 {"1m30s", 90000}, {"1m 30s", 90000}, {"7", 7000},    {".25", 250},    {"0.07s", 70},
                 {"2min", 120000}, {"3 s", 3000},     {"5S", 5000},   {"1d", 86400000}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t ns = 0;
        assert_true(parse_duration(cases[i].text, &ns));
        assert_int_equal(ns, cases[i].ms * NS_PER_MS);
    }
}

static void what_is_not_a_duration_is_refused(void **state)
{
    (void)state;
    const char *cases[] = {"",    "s",   "5x",    "-1",   "+1", "1e3", "0x10",
                           "inf", "nan", "1.2.3", "1h30", ".",  "1,5s"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t ns;
        assert_false(parse_duration(cases[i], &ns));
    }
}

static void pids_come_in_any_of_their_forms(void **state)
{
    (void)state;
    SCOPED(options_release) struct options options;
    parse(&options, WORDS("stakeout", "-p", "1,2", "3", "4", "-d", "1", "-p5\n6\r\n", "--pid=7 8,", "9"));
    const pid_t expected[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    assert_int_equal(options.sampling.pid_count, COUNT_OF(expected));
    assert_memory_equal(options.sampling.pids, expected, sizeof expected);
    assert_int_equal(options.sampling.rate_hz, 100);
    assert_false(options.sampling.children);
}

static void sizes_are_read_in_powers_of_1024(void **state)
{
    (void)state;
    static const struct {
        char *text;
        uint64_t bytes;
    } cases[] = {{"4096", 4096},
                 {"500k", 500 << 10},
                 {"20MB", 20 << 20},
                 {"1.5GiB", 3 << 29},
                 {"1T", UINT64_C(1) << 40}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(options_release) struct options options;
        parse(&options, WORDS("stakeout", "watch", "-p1", "--max-size", cases[i].text));
        assert_int_equal(options.watch.most_bytes, cases[i].bytes);
    }
}

static void the_rate_of_watch_fits_its_stall(void **state)
{
    (void)state;
    static const struct {
        char *first, *second;
        unsigned rate_hz;
    } cases[] = {{"-q", "-q", 20},
                 {"--stall=5s", "-q", 20},
                 {"--stall=200ms", "-q", 25},
                 {"--stall=200ms", "-r100", 100}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(options_release) struct options options;
        parse(&options, WORDS("stakeout", "watch", "-p1", cases[i].first, cases[i].second));
        assert_int_equal(options.sampling.rate_hz, cases[i].rate_hz);
        assert_int_equal(options.watch.keep_ns, 30 * NS_PER_S);
        assert_int_equal(options.watch.most_bytes, 1 << 30);
    }
}

static void a_launched_command_keeps_its_own_options(void **state)
{
    (void)state;
    SCOPED(options_release) struct options options;
    char **argv = WORDS("./stakeout", "record", "-F99", "--", "sh", "-c", "echo 'a'", "--help");
    parse(&options, argv);
    assert_ptr_equal(options.sampling.command, argv + 4);
    assert_true(options.sampling.children);
    assert_false(options.help);
    assert_int_equal(options.sampling.rate_hz, 99);
    assert_string_equal(options.invocation, "stakeout record -F99 -- sh -c 'echo '\\''a'\\''' --help");
}

static void repeated_filters_add_up(void **state)
{
    (void)state;
    SCOPED(options_release) struct options options;
    parse(&options, WORDS("stakeout", "report", "a", "--thread", "1", "--thread=w*", "--thread", "9",
                          "--focus", "^a", "--focus", "->b", "--time", "1m..", "b", "--", "-c"));
    assert_string_equal(options.report.filters.threads, "1,w*,9");
    assert_string_equal(options.report.filters.focus, "^a|->b");
    assert_int_equal(options.report.filters.from_ns, 60 * NS_PER_S);
    assert_int_equal(options.report.filters.to_ns, 0);
    assert_int_equal(options.input_count, 3);
    assert_string_equal(options.inputs[2], "-c");
}

static void a_script_line_replaces_only_what_it_names(void **state)
{
    (void)state;
    SCOPED(options_release) struct options base;
    parse(&base, WORDS("stakeout", "report", "a", "--script", "s", "--view", "tree", "--view", "lines",
                       "--thread", "1", "--metric", "cpu", "-f", "json"));
    SCOPED(options_release) struct options line;
    struct error err;
    assert_true(options_parse_line(&line, &base, WORDS("--view", "threads", "--thread", "2", "-o", "x.csv"),
                                   6, &err));
    assert_int_equal(line.report.view_count, 1);
    assert_string_equal(line.report.views[0], "threads");
    assert_string_equal(line.report.filters.threads, "2");
    assert_int_equal(line.report.metric, METRIC_CPU);
    assert_null(line.format);
    assert_string_equal(line.inputs[0], "a");
    assert_int_equal(base.report.view_count, 2);
    assert_string_equal(base.report.views[0], "tree");
}

static void only_near_words_are_suggested(void **state)
{
    (void)state;
    const char *known[] = {"top", "dump", "report", "record", "no-inlines"};
    const char *cases[][2] = {{"dmup", "dump"},     {"tpo", "top"}, {"REPORT", "report"},
                              {"recrod", "record"}, {"ls", NULL},   {"inlines", "no-inlines"},
                              {"python3", NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct spelling guess = {.typed = cases[i][0]};
        for (size_t j = 0; j < COUNT_OF(known); j++)
            spelling_offer(&guess, known[j]);
        assert_string_equal(guess.best ?: "nothing", cases[i][1] ?: "nothing");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_exactly),
        cmocka_unit_test(what_is_not_a_duration_is_refused),
        cmocka_unit_test(pids_come_in_any_of_their_forms),
        cmocka_unit_test(sizes_are_read_in_powers_of_1024),
        cmocka_unit_test(the_rate_of_watch_fits_its_stall),
        cmocka_unit_test(a_launched_command_keeps_its_own_options),
        cmocka_unit_test(repeated_filters_add_up),
        cmocka_unit_test(a_script_line_replaces_only_what_it_names),
        cmocka_unit_test(only_near_words_are_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
