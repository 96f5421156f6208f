/* Groups of threads. */
#pragma once

#include "diagnose/diagnosis.h"

/* A zeroed group is empty. */
void thread_group_add(struct thread_group *group, struct dump_thread *thread);
/* By id. */
void thread_group_sort(struct thread_group *group);
void thread_group_clear(struct thread_group *group);

/* Threads by any key, in the order in which the keys first came. Zeroed at first. */
struct grouping {
    struct intern_table keys;
    struct thread_group *groups;
    size_t count;
};

void grouping_add(struct grouping *grouping, const void *key, size_t size, struct dump_thread *thread);
/* The largest first. Nothing may be added afterwards. */
void grouping_sort_by_size(struct grouping *grouping);
void grouping_clear(struct grouping *grouping);

/* "4121, 4123-4130", ending with "..." where there are more ranges. The caller frees it. */
char *thread_id_ranges(struct dump_thread *const *threads, size_t count, size_t most_ranges);
