#include "output/views/background_waits.h"

#include "aggregate/comparison/idle_waits.h"
#include "base/memory.h"
#include "base/scope.h"
#include "output/views/wait_sites.h"

/* A thread mostly waits if it does so for this many times as long as it runs. */
enum { WAITING_PER_CPU_TIME = 10 };

static bool is_everyday_wait(enum state state)
{
    return state == STATE_CHILD || state == STATE_POLL || state == STATE_CONDITION || state == STATE_SLEEP;
}

static bool work_fills_run(const struct selection *selection)
{
    uint64_t work_ns = 0;
    for (uint32_t i = 0; i < selection->entry_count; i++)
        work_ns += selection->entries[i].state <= STATE_RUNNABLE ? selection->entries[i].weight.wall_ns : 0;
    return (double)work_ns >= FILLING_SHARE * (double)selection->duration_ns;
}

uint64_t *background_waits_by_label(const struct selection *selection)
{
    if (!work_fills_run(selection))
        return NULL;
    const struct selection_entry *entries = selection->entries;
    SCOPED(free_memory) struct weight *threads = sums_by_thread(selection);
    SCOPED(free_memory) uint64_t *waited_ns = allocate(selection->profile->thread_count, sizeof *waited_ns);
    for (uint32_t i = 0; i < selection->entry_count; i++)
        waited_ns[entries[i].thread] += is_everyday_wait(entries[i].state) ? entries[i].weight.wall_ns : 0;

    SCOPED(entry_callers_clear) struct entry_callers callers = entry_callers_find(selection);
    uint64_t *by_label = allocate(selection->label_count, sizeof *by_label);
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &entries[i];
        if (!is_everyday_wait(entry->state) || entry->weight.wall_ns == 0 ||
            waited_ns[entry->thread] / WAITING_PER_CPU_TIME < threads[entry->thread].cpu_ns ||
            callers.waits[callers.ids[i]].is_unusual)
            continue;
        const struct path *path = &selection->paths[entry->path];
        by_label[path->steps[path->depth - 1].label] += entry->weight.wall_ns;
    }
    return by_label;
}
