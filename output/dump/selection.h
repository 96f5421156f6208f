/* A diagnosis as one dump lists it: the threads, stacks and frames that pass the filters. The verdict is
 * always that of all threads. */
#pragma once

#include "aggregate/selection/filter.h"
#include "output/dump/dump.h"

struct dump_selection {
    const struct diagnosis *diagnosis;
    const struct filters *filters;
    struct filter *filter;
    struct thread_group *groups; /* as the diagnosis's, so some may be empty */
    size_t thread_count, left_out;
};

/* `filters` must have passed filters_check(). */
struct dump_selection dump_selection_create(const struct diagnosis *diagnosis, const struct filters *filters);
void dump_selection_clear(struct dump_selection *selection);

/* Of a group that is not empty. */
struct dump_stack dump_selection_stack(const struct dump_selection *selection,
                                       const struct thread_group *group);
/* For tasks or goroutines of the process `pid`. False if the filters drop them; otherwise applies the
 * options for frames to `stack`. */
bool dump_selection_admit(const struct dump_selection *selection, pid_t pid, struct dump_stack *stack);

/* As --own-code does. */
void dump_stack_keep_own_code(struct dump_stack *stack);
