#include "aggregate/naming_queue.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

/* The deadline is checked after this many locations at most. */
enum { WINDOW = 256 };
/* Naming all of a JIT's code again may take a twentieth of the time. */
enum { PAUSE_PER_RETRY_TIME = 20 };

/* Names the next location, together with those of its module that follow closely. */
static void name_next_locations(struct naming_queue *queue)
{
    struct profile *profile = queue->profile;
    uint32_t ids[WINDOW], first = queue->named_count, module = profile->locations[first].module;
    size_t count = 0;
    for (uint32_t id = first; id < MIN(profile->location_count, first + WINDOW); id++)
        if (profile->locations[id].module == module && profile->locations[id].place_count == 0)
            ids[count++] = id;
    profile_name_locations(profile, ids, count, queue->symbols_of(queue->context, module));
}

void naming_queue_run(struct naming_queue *queue, uint64_t deadline_ns)
{
    const struct profile *profile = queue->profile;
    for (; queue->named_count < profile->location_count && monotonic_ns() < deadline_ns; queue->named_count++)
        if (profile->locations[queue->named_count].place_count == 0)
            name_next_locations(queue);
}

static void list_new_locations(struct naming_queue *queue)
{
    const struct profile *profile = queue->profile;
    while (queue->module_count < profile->module_count)
        *APPEND(queue->latest_location, queue->module_count) = NO_ID;
    while (queue->listed_count < profile->location_count) {
        uint32_t id = queue->listed_count, module = profile->locations[id].module;
        *APPEND(queue->earlier_location, queue->listed_count) =
            module == NO_ID ? NO_ID : queue->latest_location[module];
        if (module != NO_ID)
            queue->latest_location[module] = id;
    }
}

/* A JIT's code is named again: what its perf map has gained since can give a name, or put one in doubt. */
static void name_module(struct naming_queue *queue, uint32_t module)
{
    struct profile *profile = queue->profile;
    SCOPED(free_memory) uint32_t *ids = NULL;
    size_t count = 0;
    list_new_locations(queue);
    for (uint32_t id = queue->latest_location[module]; id != NO_ID; id = queue->earlier_location[id])
        if (profile->locations[id].place_count == 0 || profile->modules[module].kind == MODULE_ANONYMOUS)
            *APPEND(ids, count) = id;
    profile_name_locations(profile, ids, count, queue->symbols_of(queue->context, module));
}

void naming_queue_finish_module(struct naming_queue *queue, uint32_t module)
{
    name_module(queue, module);
    queue->latest_location[module] = NO_ID;
}

void naming_queue_retry_jit(struct naming_queue *queue, bool run_ended)
{
    uint64_t start_ns = monotonic_ns();
    if (!run_ended && start_ns < queue->next_retry_ns)
        return;
    for (uint32_t module = 0; module < queue->profile->module_count; module++)
        if (queue->profile->modules[module].kind == MODULE_ANONYMOUS)
            name_module(queue, module);
    queue->next_retry_ns = start_ns + PAUSE_PER_RETRY_TIME * (monotonic_ns() - start_ns);
}

void naming_queue_clear(struct naming_queue *queue)
{
    free(queue->latest_location);
    free(queue->earlier_location);
}
