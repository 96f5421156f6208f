#include "aggregate/naming_queue.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>

static void name_location(struct naming_queue *queue, uint32_t location)
{
    struct profile *profile = queue->profile;
    uint32_t module = profile->locations[location].module;
    struct symbols *symbols = queue->symbols_of(queue->context, module);
    profile_name_location(profile, location, symbols);
    profile->modules[module].advice = profile_text(profile, symbols_advice(symbols));
}

void naming_queue_run(struct naming_queue *queue, uint64_t deadline_ns)
{
    const struct profile *profile = queue->profile;
    for (; queue->named_count < profile->location_count && monotonic_ns() < deadline_ns; queue->named_count++)
        if (profile->locations[queue->named_count].place_count == 0)
            name_location(queue, queue->named_count);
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

static bool is_unnamed_jit_code(const struct profile *profile, const struct location *location)
{
    return profile->modules[location->module].kind == MODULE_ANONYMOUS &&
           !profile->functions[location->places[0].function].named;
}

void naming_queue_finish_module(struct naming_queue *queue, uint32_t module)
{
    const struct profile *profile = queue->profile;
    list_new_locations(queue);
    for (uint32_t id = queue->latest_location[module]; id != NO_ID; id = queue->earlier_location[id])
        if (profile->locations[id].place_count == 0 || is_unnamed_jit_code(profile, &profile->locations[id]))
            name_location(queue, id);
    queue->latest_location[module] = NO_ID;
}

void naming_queue_retry_jit(struct naming_queue *queue)
{
    for (uint32_t module = 0; module < queue->profile->module_count; module++)
        if (queue->profile->modules[module].kind == MODULE_ANONYMOUS)
            naming_queue_finish_module(queue, module);
}

void naming_queue_clear(struct naming_queue *queue)
{
    free(queue->latest_location);
    free(queue->earlier_location);
}
