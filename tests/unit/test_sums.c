/* Seeded random profiles, under each kind of filter, against the laws that all sums obey. */
#include "aggregate/comparison/estimates.h"
#include "aggregate/idle_threads.h"
#include "aggregate/sample_file.h"
#include "aggregate/summary.h"
#include "aggregate/tree.h"
#include "base/memory.h"
#include "base/scope.h"
#include "output/writers.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SEEDS = 25, MODULES = 3, FUNCTIONS = 14, LOCATIONS = 30, THREADS = 5, SAMPLES = 120, DEEPEST = 9 };
enum { MS = 1000000 };

static const struct filters filter_cases[] = {
    {0},
    {.no_inlines = true, .by_thread = true},
    {.own_code = true, .by_process = true, .by_thread = true},
    {.hide = "f[0-6]", .full_names = true},
    {.focus = "f1", .ignore = "f2"},
    {.threads = "100-102", .states = "running,lock", .no_idle = true},
    {.from_ns = 33 * MS + 1, .to_ns = 177 * MS + 7},
};

static uint32_t below(unsigned *seed, uint32_t limit)
{
    return (uint32_t)rand_r(seed) % limit;
}

/* Short names repeat, so that there are overloads, and one name in several modules. */
static uint32_t random_function(struct profile *profile, uint32_t module, unsigned *seed)
{
    char name[16], full_name[32];
    uint32_t number = below(seed, FUNCTIONS);
    snprintf(name, sizeof name, "f%u", number % 10);
    snprintf(full_name, sizeof full_name, "%s(type%u)", name, number);
    const char *file = number % 3 ? "own.c" : "/usr/include/system.h";
    return profile_add_function(profile, (struct profile_function){module, name, full_name, file, 1, true});
}

static void add_code(struct profile *profile, unsigned *seed)
{
    static const char *const names[MODULES] = {"program", "libown.so", "libc.so.6"};
    for (size_t i = 0; i < MODULES; i++)
        profile_add_module(profile, (struct profile_module){.path = names[i], .name = names[i]});
    for (uint32_t address = 0; address < LOCATIONS; address++) {
        struct place places[3];
        uint32_t module = below(seed, MODULES), count = 1 + below(seed, COUNT_OF(places));
        for (size_t i = 0; i < count; i++)
            places[i] = (struct place){random_function(profile, module, seed), below(seed, 4), "own.c"};
        profile_set_places(profile, profile_add_location(profile, module, address, 0), places, count);
    }
}

static struct sample random_sample(struct profile *profile, unsigned *seed)
{
    uint32_t locations[DEEPEST], depth = below(seed, DEEPEST), variety = 1 + below(seed, LOCATIONS);
    for (size_t i = 0; i < depth; i++)
        locations[i] = below(seed, variety);
    struct sample sample = {
        .thread = below(seed, THREADS),
        .stack = profile_add_stack(profile, locations, depth, depth == 0 || below(seed, 8) == 0),
        .state = below(seed, 2) ? STATE_RUNNING : below(seed, STATE_COUNT),
        .weight = {.samples = 1 + below(seed, 3), .wall_ns = 1 + below(seed, 30 * MS)},
    };
    sample.span_ns = sample.weight.wall_ns;
    sample.weight.cpu_ns =
        sample.state == STATE_RUNNING ? below(seed, (uint32_t)sample.weight.wall_ns + 1) : 0;
    sample.weight.system_ns = below(seed, (uint32_t)sample.weight.cpu_ns + 1);
    return sample;
}

static struct profile *random_profile(unsigned seed)
{
    struct error err;
    struct profile *profile = profile_create();
    struct sample_file *sample_file = sample_file_attach(profile, &err);
    assert_non_null(sample_file);
    profile->run.rate_hz = 100;
    profile_add_process(profile, (struct profile_process){.pid = 100, .name = "f1"});
    for (pid_t i = 0; i < THREADS; i++)
        profile_add_thread(profile,
                           (struct profile_thread){.tid = 100 + i, .name = i % 2 ? "f3" : "t", .ran = i > 0});
    add_code(profile, &seed);

    uint64_t clocks[THREADS] = {0};
    for (size_t i = 0; i < SAMPLES; i++) {
        struct sample sample = random_sample(profile, &seed);
        sample.time_ns = clocks[sample.thread];
        clocks[sample.thread] += sample.span_ns;
        profile->run.duration_ns = MAX(profile->run.duration_ns, clocks[sample.thread]);
        profile_count(profile, &sample);
        sample_file_add(sample_file, &sample);
    }
    return profile;
}

static struct selection *select_or_fail(const struct profile *profile, const struct filters *filters)
{
    struct error err;
    struct selection *selection = selection_create(profile, filters, &err);
    assert_non_null(selection);
    return selection;
}

static void for_each_selection(void (*check)(const struct selection *selection))
{
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct profile *profile = random_profile(seed);
        for (size_t i = 0; i < COUNT_OF(filter_cases); i++) {
            struct selection *selection = select_or_fail(profile, &filter_cases[i]);
            check(selection);
            selection_destroy(selection);
        }
        profile_destroy(profile);
    }
}

static void assert_same(const struct weight *a, const struct weight *b)
{
    assert_memory_equal(a, b, sizeof *a);
}

static void assert_at_most(const struct weight *part, const struct weight *whole)
{
    assert_true(part->system_ns <= part->cpu_ns && part->cpu_ns <= part->wall_ns);
    assert_true(part->samples <= whole->samples && part->system_ns <= whole->system_ns);
    for (enum metric metric = METRIC_WALL; metric <= METRIC_WAIT; metric++)
        assert_true(weight_ns(part, metric) <= weight_ns(whole, metric));
}

static void assert_laws(const struct sum *sums, size_t count, const struct weight *total)
{
    struct weight exclusive = {0};
    for (size_t i = 0; i < count; i++) {
        weight_add(&exclusive, &sums[i].exclusive);
        assert_at_most(&sums[i].exclusive, &sums[i].inclusive);
        assert_at_most(&sums[i].inclusive, total);
    }
    assert_same(&exclusive, total);
}

static struct weight weigh_paths_with(const struct selection *selection, uint32_t label)
{
    struct weight weight = {0};
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct path *path = &selection->paths[selection->entries[i].path];
        bool found = false;
        for (uint32_t level = 0; level < path->depth; level++)
            found |= path->steps[level].label == label;
        if (found)
            weight_add(&weight, &selection->entries[i].weight);
    }
    return weight;
}

static void check_sums(const struct selection *selection)
{
    SCOPED(free_memory) struct sum *labels = sums_by_label(selection);
    SCOPED(free_memory) struct sum *modules = sums_by_module(selection);
    assert_laws(labels, selection->label_count, &selection->total);
    assert_laws(modules, MODULES + 1, &selection->total);
    for (uint32_t label = 0; label < selection->label_count; label++) {
        struct weight expected = weigh_paths_with(selection, label);
        assert_same(&labels[label].inclusive, &expected);
    }
}

static void check_tree(const struct selection *selection, enum tree_direction direction)
{
    SCOPED(free_memory) struct sum *labels = sums_by_label(selection);
    SCOPED(free_memory) struct weight *exclusive = allocate(selection->label_count, sizeof *exclusive);
    struct tree *tree = tree_create(selection, direction);
    tree_sort_by_weight(tree, METRIC_CPU);
    assert_same(&tree->nodes[0].inclusive, &selection->total);
    uint32_t visited = 1;
    for (uint32_t id = tree_next(tree, 0, true); id != NO_ID; id = tree_next(tree, id, true), visited++) {
        const struct tree_node *node = &tree->nodes[id];
        assert_at_most(tree_exclusive(tree, id), &node->inclusive);
        assert_at_most(&node->inclusive, &tree->nodes[node->parent].inclusive);
        weight_add(&exclusive[node->label], tree_exclusive(tree, id));
        for (uint32_t next = node->next_sibling; next != NO_ID; next = tree->nodes[next].next_sibling) {
            assert_int_not_equal(tree->nodes[next].label, node->label);
            assert_true(tree->nodes[next].inclusive.cpu_ns <= node->inclusive.cpu_ns);
        }
    }
    assert_int_equal(visited, tree->count);
    for (uint32_t label = 0; label < selection->label_count; label++)
        assert_same(&exclusive[label], &labels[label].exclusive);
    tree_destroy(tree);
}

static void check_trees(const struct selection *selection)
{
    check_tree(selection, TREE_TOP_DOWN);
    check_tree(selection, TREE_BOTTOM_UP);
}

static void check_folded(const struct selection *selection)
{
    for (enum metric metric = METRIC_WALL; metric <= METRIC_WAIT; metric++) {
        struct error err;
        size_t size;
        SCOPED(free_memory) char *text = NULL;
        FILE *out = open_memstream(&text, &size);
        struct report report = {.selection = selection,
                                .options = &(struct report_options){.metric = metric}};
        assert_true(folded_write(out, &report, &err));
        fclose(out);

        long total = 0;
        const char *previous = "";
        for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
            char *space = strrchr(line, ' ');
            total += strtol(space, NULL, 10);
            *space = '\0';
            assert_true(strcmp(previous, line) < 0);
            previous = line;
        }
        assert_int_equal(total, lround((double)weight_ns(&selection->total, metric) / (10 * MS)));
    }
}

static bool add_up(void *context, const struct selection_entry *entry, uint64_t time_ns, uint64_t span_ns)
{
    (void)time_ns, (void)span_ns;
    weight_add(context, &entry->weight);
    return true;
}

static void check_totals(const struct selection *selection)
{
    struct error err;
    struct weight sampled = {0};
    assert_true(selection_each_sample(selection, PLACED_BY_WEIGHT, add_up, &sampled, &err));
    assert_same(&sampled, &selection->total);

    struct summary summary = summary_of(selection);
    uint64_t parts_ns = summary.user_ns + summary.system_ns;
    for (enum state state = 0; state < STATE_COUNT; state++)
        parts_ns += summary.wait_ns[state];
    assert_int_equal(parts_ns, selection->total.wall_ns);
}

static void assert_estimates(const struct comparison *comparison, const struct row_estimate *row,
                             const struct weight *weight)
{
    double amount = 0;
    for (enum wall_part part = 0; part < WALL_PART_COUNT; part++)
        amount += row->parts[AFTER][part].amount;
    assert_int_equal((uint64_t)(amount / comparison->scales[AFTER] + 0.25), weight->wall_ns);
}

static void check_comparison(const struct selection *selection)
{
    for (enum subject subject = SUBJECT_FUNCTIONS; subject <= SUBJECT_THREADS; subject++) {
        struct comparison *comparison = comparison_create(selection, selection, subject);
        SCOPED(free_memory) struct sum_estimate *estimates = estimate_pairs(comparison);
        struct weight total = {0};
        for (const struct pair *pair = comparison->pairs; pair != comparison->pairs + comparison->pair_count;
             pair++) {
            assert_memory_equal(&pair->sums[BEFORE], &pair->sums[AFTER], sizeof(struct sum));
            const struct sum_estimate *estimate = &estimates[pair - comparison->pairs];
            assert_estimates(comparison, &estimate->exclusive, &pair->sums[AFTER].exclusive);
            assert_estimates(comparison, &estimate->inclusive, &pair->sums[AFTER].inclusive);
            weight_add(&total, &pair->sums[AFTER].exclusive);
        }
        assert_same(&total, &selection->total);
        comparison_destroy(comparison);
    }
}

struct property {
    void (*check)(const struct selection *selection);
};

static void test_property(void **state)
{
    for_each_selection(((const struct property *)*state)->check);
}

static void test_two_spans_add_up_to_the_run(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct profile *profile = random_profile(seed);
        uint64_t cut_ns = profile->run.duration_ns * seed / (SEEDS + 1);
        struct selection *whole = select_or_fail(profile, &(struct filters){0});
        struct selection *early = select_or_fail(profile, &(struct filters){.to_ns = cut_ns});
        struct selection *late = select_or_fail(profile, &(struct filters){.from_ns = cut_ns});
        assert_in_range(early->total.wall_ns, 1, whole->total.wall_ns - 1);
        weight_add(&early->total, &late->total);
        assert_same(&early->total, &whole->total);
        selection_destroy(whole);
        selection_destroy(early);
        selection_destroy(late);
        profile_destroy(profile);
    }
}

static bool is_busy(uint64_t queued_ms, uint64_t waiting_ms)
{
    struct profile *profile = profile_create();
    uint32_t thread = profile_add_thread(profile, (struct profile_thread){0});
    profile_count(profile,
                  &(struct sample){.state = STATE_RUNNABLE, .weight = {1, .wall_ns = queued_ms * MS}});
    profile_count(profile, &(struct sample){.state = STATE_SLEEP, .weight = {1, .wall_ns = waiting_ms * MS}});
    mark_busy_threads(profile);
    bool ran = profile->threads[thread].ran;
    profile_destroy(profile);
    return ran;
}

static void test_a_slow_start_is_idle_and_starving_is_not(void **state)
{
    (void)state;
    assert_false(is_busy(200, 800));
    assert_true(is_busy(800, 200));
}

#define PROPERTY(title, check)                                                           \
    {                                                                                    \
        .name = (title), .test_func = test_property, .initial_state = &(struct property) \
        {                                                                                \
            check                                                                        \
        }                                                                                \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROPERTY("exclusive adds up, and inclusive counts a sample once", check_sums),
        PROPERTY("trees agree with the functions", check_trees),
        PROPERTY("folded stacks are sorted and keep the total", check_folded),
        PROPERTY("samples and kinds of time add up to the total", check_totals),
        PROPERTY("a run matches itself", check_comparison),
        cmocka_unit_test(test_a_slow_start_is_idle_and_starving_is_not),
        cmocka_unit_test(test_two_spans_add_up_to_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
