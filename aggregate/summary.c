#include "aggregate/summary.h"

#include "aggregate/sums.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <string.h>

static void count_threads(struct summary *summary, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    SCOPED(free_memory) struct weight *weights = sums_by_thread(selection);
    SCOPED(free_memory) bool *counted = allocate(profile->process_count, sizeof *counted);
    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct profile_thread *thread = &profile->threads[id];
        if (!weight_has_time(&weights[id]))
            continue;
        summary->first_process = MIN(summary->first_process, thread->process);
        const struct profile_process *process = &profile->processes[thread->process];
        bool is_unseen = process->pid == 0 && strcmp(process->name, UNSEEN_CHILDREN) == 0;
        summary->process_count += !counted[thread->process] && !is_unseen;
        counted[thread->process] = true;
        summary->merges_processes |= process->pid == 0;
        summary->thread_count += thread->tid != 0;
        summary->idle_thread_count += thread->tid != 0 && !thread->ran;
        summary->unmet_cpu_ns += thread_was_never_met(thread) ? weights[id].cpu_ns : 0;
        summary->minor_faults += thread->minor_faults;
        summary->major_faults += thread->major_faults;
        summary->voluntary_switches += thread->voluntary_switches;
        summary->involuntary_switches += thread->involuntary_switches;
    }
}

/* By location id; NULL where none lies in a spin lock. */
static bool *find_spin_locations(const struct profile *profile)
{
    SCOPED(free_memory) bool *functions = allocate(profile->function_count, sizeof *functions);
    bool any = false;
    for (uint32_t id = 0; id < profile->function_count; id++)
        any |= functions[id] = is_spin_lock_function(profile->functions[id].name);
    bool *locations = any ? allocate(profile->location_count, sizeof *locations) : NULL;
    for (uint32_t id = 0; any && id < profile->location_count; id++)
        for (uint32_t i = 0; i < profile->locations[id].place_count; i++)
            locations[id] |= functions[profile->locations[id].places[i].function];
    return locations;
}

/* Reads the unfiltered stacks, because --own-code and --hide can remove the lock's frame. */
static uint64_t spin_time_ns(const struct selection *selection)
{
    SCOPED(free_memory) bool *spins = find_spin_locations(selection->profile);
    uint64_t spin_ns = 0;
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        const struct stack *stack = &selection->profile->stacks[selection->paths[entry->path].stack];
        bool is_spin = stack->depth > 0 && selection->profile->locations[stack->locations[0]].spins;
        for (uint32_t level = 0; spins && level < stack->depth && !is_spin; level++)
            is_spin = spins[stack->locations[level]];
        spin_ns += is_spin ? entry->weight.cpu_ns : 0;
    }
    return spin_ns;
}

struct summary summary_of(const struct selection *selection)
{
    struct summary summary = {
        .first_process = NO_ID,
        .user_ns = excess(selection->total.cpu_ns, selection->total.system_ns),
        .system_ns = selection->total.system_ns,
        .is_split_known = system_time_is_known(&selection->estimated, &selection->total),
        .spin_ns = spin_time_ns(selection),
    };
    count_threads(&summary, selection);
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        summary.wait_ns[entry_wait_state(entry)] += weight_ns(&entry->weight, METRIC_WAIT);
    }
    return summary;
}

struct stack_quality stack_quality_of(const struct profile *profile)
{
    struct stack_quality quality = {0};
    for (uint32_t id = 0; id < profile->tally_count; id++) {
        const struct tally *tally = &profile->tallies[id];
        const struct stack *stack = &profile->stacks[tally->stack];
        quality.samples += tally->weight.samples;
        if (stack->truncated)
            weight_add(&quality.truncated, &tally->weight);
        if (stack->truncated || (stack->depth > 0 && profile->locations[stack->locations[0]].module != NO_ID))
            weight_add(&quality.with_stack, &tally->weight);
    }
    return quality;
}

const char *run_mode_name(const struct run *run)
{
    static const char *const names[] = {
        [RUN_REALTIME] = "realtime", [RUN_SHORT_SLICE] = "short-slice", [RUN_PINNED] = "pinned",
        [RUN_REMOTE] = "remote",     [RUN_FREEZE] = "freeze",           [RUN_NO_STOP] = "no-stop",
    };
    return (size_t)run->mode < COUNT_OF(names) ? names[run->mode] : "unknown";
}
