/* Finds a JavaThread by its id, or by what a monitor records of its owner. */
#pragma once

#include "runtime/hotspot/vm.h"

/* Leads from a range of numbers to a JavaThread. */
struct hotspot_thread_map {
    struct hotspot_thread_range *ranges;
    size_t count;
};

/* Zeroed at first. */
struct hotspot_thread_table {
    struct hotspot_thread_map tids;   /* in the process's own PID namespace */
    struct hotspot_thread_map owners; /* each thread's address, its stack, and from JDK 24 on its Java id */
    /* The objects on the threads' lock stacks, and their monitors. Read at the first need. */
    struct hotspot_thread_map locked;
    unsigned lock_readings;
    uint32_t collections; /* when `locked` was read */
};

void hotspot_thread_table_read(struct hotspot_thread_table *table, const struct hotspot_vm *vm);
void hotspot_thread_table_clear(struct hotspot_thread_table *table);

/* 0 if no thread has that number, or several have. */
uint64_t hotspot_thread_map_find(const struct hotspot_thread_map *map, uint64_t number);
/* The thread that locked `object` before that got `monitor`; or 0. `object` is 0 if it is unknown. */
uint64_t hotspot_thread_table_find_locker(struct hotspot_thread_table *table, const struct hotspot_vm *vm,
                                          uint64_t monitor, uint64_t object);
