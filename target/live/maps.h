/* Reads and parses /proc/PID/maps. */
#pragma once

#include "target/process.h"

#include <limits.h>

/* /proc/TID/maps, or -1. Reading it and asking it can block on the process's mmap lock. */
int maps_open(pid_t tid);
/* The whole text, which the caller frees. NULL if it is longer than `limit`, if the process has ended, or if
 * `maps_fd` is -1. */
char *maps_read(int maps_fd, size_t limit);
/* Visits the executable mappings, in order of address. */
void maps_parse(const char *text, map_visitor *visit, void *context);

/* Asks about one address in constant time, which Linux can since 6.11. Gives neither path nor header.
 * The answer is about the address space that the process had when `maps_fd` was opened. */
enum map_answer maps_query(int maps_fd, uint64_t address, struct map_entry *entry);
/* The same on any kernel, by reading all mappings. */
enum map_answer maps_search(int maps_fd, uint64_t address, struct map_entry *entry);
/* The path of the file that is mapped at exactly that range, without a mark that it is deleted. Any kernel
 * answers this in constant time. MAP_CODE stands for any mapping. */
enum map_answer maps_path_of_range(pid_t tid, uint64_t start, uint64_t end, char path[PATH_MAX]);
/* Whether any mapping is of the same file or shared memory as `wanted`. */
bool maps_have_file(int maps_fd, const struct map_entry *wanted);
