#include "aggregate/counter_attribution.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/perf_events/event_ring.h"
#include "sampler/perf_events/perf_open.h"
#include "sampler/perf_events/perf_refusal.h"
#include "symbols/kernel_symbols.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

static void each_refusal_names_its_cause_and_cure(void **unused)
{
    (void)unused;
    static const struct {
        struct perf_facts facts;
        const char *cause, *cure;
    } rows[] = {
        {{.error = ENOSYS, .is_filtered = true}, "this kernel has none", "leave out"},
        {{.error = EPERM, .has_perf = true, .is_filtered = true}, "seccomp", "--cap-add PERFMON"},
        {{.error = ENOMEM, .has_perf = true}, "locked", "ulimit -l"},
        {{.error = EACCES, .has_perf = true, .paranoid = 4, .capability_obtainable = true}, "is 4", "sudo"},
        {{.error = EACCES,
          .has_perf = true,
          .paranoid = 4,
          .has_perfmon = true,
          .we_are_root = true,
          .capability_obtainable = true},
         "lacks CAP_SYS_ADMIN",
         "with CAP_SYS_ADMIN"},
        {{.error = EACCES, .has_perf = true, .paranoid = 2, .needs_kernel = true},
         "lacks CAP_PERFMON",
         "container"},
        {{.error = EACCES, .has_perf = true, .paranoid = 2}, "security module", "dmesg"},
        {{.error = EACCES, .has_perf = true, .paranoid = 3, .has_sys_admin = true},
         "user namespace",
         "on the host"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        struct perf_facts facts = rows[i].facts;
        facts.option = "--no-stop";
        assert_false(perf_explain(&facts, &err));
        if (!strstr(err.message, rows[i].cause) || !strstr(err.hint, rows[i].cure))
            fail_msg("%s; %s", err.message, err.hint);
    }
}

static void a_multiplexed_counter_is_scaled(void **unused)
{
    (void)unused;
    struct event_reading earlier = {1000, 100, 100, 0};
    assert_int_equal(perf_count_between(&earlier, &(struct event_reading){1500, 200, 200, 0}), 500);
    assert_int_equal(perf_count_between(&earlier, &(struct event_reading){1500, 200, 125, 0}), 2000);
}

static void the_end_of_a_burst_stays_with_it(void **unused)
{
    (void)unused;
    enum { UNSAMPLED, BURST, RARE, STACK_COUNT };
    static const struct {
        struct counted_events counted;
        uint32_t stack;
    } samples[] = {{{.count = 1}, BURST},
                   {{.count = 500}, BURST},
                   {{.count = 300}, RARE},
                   {{.count = 1}, RARE},
                   {{.count = 41, .follows_loss = true}, BURST},
                   {{.count = 99}, NO_ID},
                   {{.count = 7}, NO_ID}};
    struct profile *profile = profile_create();
    struct counter_attribution attribution = {0};
    uint64_t counts[STACK_COUNT] = {0};
    assert_int_equal(profile_unsampled_stack(profile), UNSAMPLED);
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        counter_attribution_add(&attribution, profile, &samples[i].counted, 0, samples[i].stack);
    for (size_t i = 0; i < attribution.count; i++)
        counts[attribution.samples[i].stack] += attribution.samples[i].counts.events[0];
    assert_int_equal(counts[BURST], 900);
    assert_int_equal(counts[RARE], 2);
    assert_int_equal(counts[UNSAMPLED], 47);
    free(attribution.samples);
    profile_destroy(profile);
}

static void a_kernel_stack_is_read_in_each_kernels_form(void **unused)
{
    (void)unused;
    static const char *const names[] = {"nfs_wait_bit", "pipe_read", "[kernel]", "vfs_read"};
    struct kernel_symbols *symbols = kernel_symbols_create(7);
    size_t depth;
    SCOPED(free_memory)
    struct frame *frames = kernel_frames_in(
        symbols,
        "[<0>] nfs_wait_bit+0x1e/0x90 [nfs]\n[<0>] pipe_read.isra.0+0x2a/0x400\n[<0>] 0xffffffffc0a01234\n"
        "[<0>] vfs_read+0x91/0x140\n[<0>] 0xffffffffffffffff\n",
        &depth);
    assert_int_equal(depth, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(kernel_function_name(symbols, frames[i]), names[i]);
    assert_int_equal(frames[0].address, 0x1d);
    assert_int_equal(frames[2].address, 0);
    kernel_symbols_destroy(symbols);
}

/* Whether the count after the last sample is marked as lost, where the ring has room for only one. */
static bool remainder_follows_loss(size_t fault_count)
{
    struct sampler_config config = {.rate_hz = 1, .counter_count = 1};
    assert_true(event_spec_parse(config.counters, "page-faults", &(struct error){0}));
    struct event_ring *ring = event_ring_open(&(struct ring_request){&config, 0, 8 << 10, 16 << 10, false});
    if (!ring) {
        skip();
        return false;
    }
    size_t page = (size_t)getpagesize();
    for (size_t i = 0; i < fault_count; i++) {
        volatile char *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        event_ring_set_enabled(ring, true);
        *memory = 1;
        event_ring_set_enabled(ring, false);
        munmap((void *)memory, page);
    }
    for (struct event_sample sample; event_ring_next(ring, &sample);)
        snapshot_clear(&sample.snapshot);
    bool follows_loss = event_ring_remainder(ring, FIRST_COUNTER).follows_loss;
    event_ring_close(ring);
    return follows_loss;
}

static void a_loss_that_no_sample_follows_is_noticed(void **unused)
{
    (void)unused;
    assert_false(remainder_follows_loss(0));
    assert_true(remainder_follows_loss(100));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_refusal_names_its_cause_and_cure),
        cmocka_unit_test(a_multiplexed_counter_is_scaled),
        cmocka_unit_test(the_end_of_a_burst_stays_with_it),
        cmocka_unit_test(a_loss_that_no_sample_follows_is_noticed),
        cmocka_unit_test(a_kernel_stack_is_read_in_each_kernels_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
