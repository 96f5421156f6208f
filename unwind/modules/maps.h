/* The executable mappings of a process, as /proc/PID/maps gives them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct map_entry {
    uint64_t start, end, file_offset;
    uint64_t device, inode;  /* 0 for anonymous memory */
    uint64_t header_address; /* where the file's first page is mapped, or 0 */
    const char *path;        /* untrusted; as the kernel shows it to us */
    bool deleted;
};

/* /proc/TID/maps, or -1. Reading it and asking it can block on the process's mmap lock. */
int maps_open(pid_t tid);
/* The whole text, which the caller frees. NULL if it is longer than `limit`, if the process has ended, or if
 * `maps_fd` is -1. */
char *maps_read(int maps_fd, size_t limit);
/* Calls `found` for each executable mapping, in order of address. The path is borrowed for the call. */
void maps_parse(const char *text, void (*found)(void *context, const struct map_entry *entry), void *context);

enum map_answer { MAP_UNANSWERED, MAP_ABSENT, MAP_DATA, MAP_CODE };

/* Asks about one address in constant time, which Linux can since 6.11. Gives neither path nor header.
 * The answer is about the address space that the process had when `maps_fd` was opened. */
enum map_answer maps_query(int maps_fd, uint64_t address, struct map_entry *entry);
/* The same on any kernel, by reading all mappings. */
enum map_answer maps_search(int maps_fd, uint64_t address, struct map_entry *entry);
