#include "aggregate/comparison/idle_waits.h"

#include "aggregate/selection/kernel_frames.h"
#include "base/memory.h"
#include "base/scope.h"

#include <math.h>
#include <string.h>

/* Sequences of function names, which both runs share. */
struct wait_chains {
    struct intern_table names, idle;
    uint32_t *key;
};

static void clear_chains(struct wait_chains *chains)
{
    intern_clear(&chains->names);
    intern_clear(&chains->idle);
    free(chains->key);
}

/* A thread that stays on a lock or a disk is stuck, which is worth seeing. */
static bool waits_for_work(const struct selection_entry *entry)
{
    return entry->state > STATE_RUNNABLE && entry->state != STATE_LOCK && entry->state != STATE_DISK &&
           entry->state != STATE_STOPPED;
}

/* Returns the size of `key`. It reads the unfiltered stack, since a filter may hide what tells two waits
 * apart. */
static size_t spell_chain(struct wait_chains *chains, const struct selection *selection,
                          const struct selection_entry *entry)
{
    const struct profile *profile = selection->profile;
    struct stack stack = stack_user_part(profile, &profile->stacks[selection->paths[entry->path].stack]);
    chains->key = reallocate(chains->key, stack.depth + 1, sizeof *chains->key);
    chains->key[stack.depth] = entry->state;
    for (uint32_t level = 0; level < stack.depth; level++) {
        const char *name =
            profile->functions[profile->locations[stack.locations[level]].places->function].name;
        chains->key[level] = intern(&chains->names, name, strlen(name), NULL);
    }
    return (stack.depth + 1) * sizeof *chains->key;
}

static void add_idle_chains(struct wait_chains *chains, const struct selection *selection)
{
    for (const struct selection_entry *entry = selection->entries;
         entry != selection->entries + selection->entry_count; entry++) {
        if (!waits_for_work(entry) || selection->profile->threads[entry->thread].ran)
            continue;
        size_t size = spell_chain(chains, selection, entry);
        intern(&chains->idle, chains->key, size, NULL);
    }
}

/* Goes by the wait, not by the thread, which may count as idle in only one of the runs. Returns the wall
 * time that is left. */
static double mark_idle_entries(bool *is_idle, struct wait_chains *chains, const struct selection *selection)
{
    double work_ns = 0;
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        if (chains->idle.count > 0 && waits_for_work(entry)) {
            size_t size = spell_chain(chains, selection, entry);
            is_idle[i] = intern_find(&chains->idle, chains->key, size) != NO_ID;
        }
        work_ns += is_idle[i] ? 0 : (double)entry->weight.wall_ns;
    }
    return work_ns;
}

/* Otherwise one of the waits is the reason that the run's length changed. */
static bool work_explains_length(const struct comparison *comparison, const double *work_ns)
{
    double before_ns = (double)comparison->selections[BEFORE]->duration_ns / comparison->run_counts[BEFORE];
    double after_ns = (double)comparison->selections[AFTER]->duration_ns / comparison->run_counts[AFTER];
    double longer_ns = after_ns - before_ns;
    bool fills_both =
        work_ns[BEFORE] >= FILLING_SHARE * before_ns && work_ns[AFTER] >= FILLING_SHARE * after_ns;
    return comparison->per_second || fills_both || fabs(longer_ns) <= RUN_TO_RUN_VARIATION * before_ns ||
           (work_ns[AFTER] - work_ns[BEFORE]) / longer_ns >= 0.5;
}

void find_idle_waits(struct comparison *comparison)
{
    SCOPED(clear_chains) struct wait_chains chains = {0};
    double work_ns[SIDE_COUNT];
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        comparison->is_idle[side] = allocate(comparison->selections[side]->entry_count, sizeof(bool));
        add_idle_chains(&chains, comparison->selections[side]);
    }
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        work_ns[side] = mark_idle_entries(comparison->is_idle[side], &chains, comparison->selections[side]) /
                        comparison->run_counts[side];
    if (work_ns[BEFORE] + work_ns[AFTER] > 0 && work_explains_length(comparison, work_ns))
        return;
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        memset(comparison->is_idle[side], 0, comparison->selections[side]->entry_count * sizeof(bool));
}
