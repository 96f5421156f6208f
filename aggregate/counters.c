#include "aggregate/counters.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/event_name.h"

#include <math.h>

uint32_t counter_find(const struct run *run, const char *name)
{
    for (uint32_t i = 0; i < run->counter_count; i++)
        if (event_names_agree(run->counters[i].name, name))
            return i;
    return NO_ID;
}

bool counter_choose(const struct run *run, const char *name, const char *owner, uint32_t *counter,
                    struct error *err)
{
    *counter = counter_find(run, name);
    if (*counter != NO_ID)
        return true;
    SCOPED(free_memory) char *names = text_copy("wall, cpu, wait");
    for (size_t i = 0; i < run->counter_count; i++) {
        SCOPED(free_memory) char *start = names;
        names = text_format("%s, %s", start, run->counters[i].name);
    }
    fail_usage(err, "--metric: %s has no counter %s; its metrics are %s", owner, name, names);
    return fail_hint(err, "to count it, sample with -e %s", name);
}

bool counter_name_is_valid(const char *name)
{
    enum { LONGEST_NAME = 64 };
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-:");
    return length > 0 && length <= LONGEST_NAME && !name[length] && !strchr("-:", *name);
}

char *counter_key(const char *name)
{
    char *key = text_copy(name);
    for (char *at = key; (at = strpbrk(at, "-:"));)
        *at = '_';
    return key;
}

bool ipc_counters_find(const struct run *run, struct ipc_counters *found)
{
    static const char *const pairs[][2] = {
        {"instructions", "cycles"}, {"instructions:u", "cycles:u"}, {"instructions:k", "cycles:k"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        *found = (struct ipc_counters){counter_find(run, pairs[i][0]), counter_find(run, pairs[i][1])};
        if (found->instructions != NO_ID && found->cycles != NO_ID &&
            !run->counters[found->instructions].is_partial && !run->counters[found->cycles].is_partial)
            return true;
    }
    return false;
}

double instructions_per_cycle(const struct ipc_counters *counters, const struct counts *counts)
{
    if (MIN(counts->samples[counters->instructions], counts->samples[counters->cycles]) < FEWEST_IPC_SAMPLES)
        return NAN;
    return (double)counts->events[counters->instructions] / (double)counts->events[counters->cycles];
}
