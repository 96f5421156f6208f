#include "sampler/perf_events/event_spec.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "target/event_name.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct event_spec cpu_clock_event = {"cpu-clock", PERF_TYPE_SOFTWARE,
                                           .config = PERF_COUNT_SW_CPU_CLOCK};

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define CACHE(cache, operation, result)                                                         \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const struct named_event {
    const char *name;
    uint32_t type;
    uint64_t config;
} named_events[] = {
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"L1-dcache-loads", CACHE(L1D, READ, ACCESS)},
    {"L1-dcache-load-misses", CACHE(L1D, READ, MISS)},
    {"L1-dcache-stores", CACHE(L1D, WRITE, ACCESS)},
    {"L1-dcache-store-misses", CACHE(L1D, WRITE, MISS)},
    {"L1-icache-loads", CACHE(L1I, READ, ACCESS)},
    {"L1-icache-load-misses", CACHE(L1I, READ, MISS)},
    {"LLC-loads", CACHE(LL, READ, ACCESS)},
    {"LLC-load-misses", CACHE(LL, READ, MISS)},
    {"LLC-stores", CACHE(LL, WRITE, ACCESS)},
    {"LLC-store-misses", CACHE(LL, WRITE, MISS)},
    {"dTLB-loads", CACHE(DTLB, READ, ACCESS)},
    {"dTLB-load-misses", CACHE(DTLB, READ, MISS)},
    {"dTLB-stores", CACHE(DTLB, WRITE, ACCESS)},
    {"dTLB-store-misses", CACHE(DTLB, WRITE, MISS)},
    {"iTLB-loads", CACHE(ITLB, READ, ACCESS)},
    {"iTLB-load-misses", CACHE(ITLB, READ, MISS)},
    {"node-loads", CACHE(NODE, READ, ACCESS)},
    {"node-load-misses", CACHE(NODE, READ, MISS)},
    {"page-faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS)},
    {"cpu-clock", SOFTWARE(CPU_CLOCK)},
    {"task-clock", SOFTWARE(TASK_CLOCK)},
};

bool event_spec_at(size_t index, struct event_spec *spec)
{
    if (index >= COUNT_OF(named_events))
        return false;
    *spec = (struct event_spec){.type = named_events[index].type, .config = named_events[index].config};
    snprintf(spec->name, sizeof spec->name, "%s", named_events[index].name);
    return true;
}

static bool find_by_name(struct event_spec *spec, const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(named_events); i++)
        if (event_name_is(name, length, named_events[i].name))
            return event_spec_at(i, spec);
    return false;
}

static bool parse_raw_code(struct event_spec *spec, const char *name, size_t length)
{
    enum { MOST_DIGITS = 16 };
    if (name[0] != 'r' || length < 2 || length > 1 + MOST_DIGITS ||
        strspn(name + 1, "0123456789abcdefABCDEF") != length - 1)
        return false;
    *spec = (struct event_spec){.type = PERF_TYPE_RAW, .config = strtoull(name + 1, NULL, 16)};
    return true;
}

static bool refuse_name(const char *text, struct error *err)
{
    struct spelling guess = {.typed = text};
    for (size_t i = 0; i < COUNT_OF(named_events); i++)
        spelling_offer(&guess, named_events[i].name);
    fail_usage(err, "--event: \"%s\" is not an event", text);
    return guess.best ? fail_hint(err, "did you mean %s?", guess.best)
                      : fail_hint(err, "`stakeout -e list` shows those that work here");
}

bool event_spec_parse(struct event_spec *spec, const char *text, struct error *err)
{
    size_t length = strcspn(text, ":");
    const char *modifier = text + length;
    if (!find_by_name(spec, text, length) && !parse_raw_code(spec, text, length))
        return refuse_name(text, err);
    spec->excludes_kernel = strcmp(modifier, ":u") == 0;
    spec->excludes_user = strcmp(modifier, ":k") == 0;
    if (*modifier && !spec->excludes_kernel && !spec->excludes_user)
        return fail_usage(err, "--event: \"%s\" may end only in :u, for user code, or :k, for the kernel",
                          text);
    snprintf(spec->name, sizeof spec->name, "%s", text);
    return true;
}

bool event_needs_kernel(const struct event_spec *spec)
{
    return spec->excludes_user ||
           (spec->type == PERF_TYPE_SOFTWARE &&
            (spec->config == PERF_COUNT_SW_CONTEXT_SWITCHES || spec->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}
