#include "output/views/thread_starts.h"

#include "base/memory.h"
#include "base/scope.h"
#include "output/view.h"
#include "output/views/wait_sites.h"

enum { ABOVE_PROGRAM = 1, BELOW_PROGRAM = 2 };

/* By label: where the runtime's functions stand in the stacks that have any other. */
static unsigned char *find_positions(const struct selection *selection)
{
    unsigned char *positions = allocate(selection->label_count, sizeof *positions);
    for (uint32_t id = 0; id < selection->path_count; id++) {
        const struct path *path = &selection->paths[id];
        uint32_t first = 0;
        while (first < path->depth && is_runtime_step(selection, &path->steps[first]))
            first++;
        for (uint32_t level = 0; first < path->depth && level < path->depth; level++)
            positions[path->steps[level].label] |= level < first ? ABOVE_PROGRAM : BELOW_PROGRAM;
    }
    return positions;
}

bool *thread_starts_left_out(const struct selection *selection, const struct report_options *options,
                             bool for_people)
{
    bool *left_out = allocate(selection->label_count, sizeof *left_out);
    if (!for_people || (options->limited && options->limit == 0))
        return left_out;
    SCOPED(free_memory) unsigned char *positions = find_positions(selection);
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    for (uint32_t id = 0; id < selection->label_count; id++)
        left_out[id] = positions[id] == ABOVE_PROGRAM && selection->labels[id].function != NO_ID &&
                       weight_is_zero(&sums[id].exclusive);
    return left_out;
}
