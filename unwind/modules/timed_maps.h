/* Questions about a process's mappings, as timed tasks: each takes its mmap lock. */
#pragma once

#include "base/clock.h"
#include "unwind/modules/locate.h"

/* For reads that keep only the main loop waiting. */
#define WALK_READ_TIMEOUT_NS (20 * NS_PER_MS)

struct maps_reading {
    char *text; /* NULL if the thread has ended */
    int fd;     /* for queries, or -1 where the kernel answers none */
};

/* False if it timed out. Otherwise the caller owns what is in `reading`. */
bool timed_maps_read(pid_t pid, pid_t tid, struct maps_reading *reading);
/* MAP_UNANSWERED also if it timed out. */
enum map_answer timed_maps_query(pid_t pid, int maps_fd, uint64_t address, struct map_entry *entry);
/* True also if it timed out. */
bool timed_path_differs(pid_t pid, pid_t tid, const struct map_entry *entry);
