/* The executable mappings of a process, as /proc/PID/maps gives them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t start, end, file_offset;
    uint64_t device, inode;  /* 0 for anonymous memory */
    uint64_t header_address; /* where the file's first page is mapped, or 0 */
    const char *path;        /* untrusted; as the kernel shows it to us */
    bool deleted;
};

/* Calls `found` for each executable mapping, in order of address. The path is borrowed for the call.
 * False if there were no mappings at all: the process has ended, or may not be read. */
bool maps_read(int maps_fd, void (*found)(void *context, const struct map_entry *entry), void *context);

enum map_answer { MAP_UNANSWERED, MAP_ABSENT, MAP_DATA, MAP_CODE };

/* Asks about one address in constant time, which Linux can since 6.11. Gives neither path nor header.
 * The answer is about the address space that the process had when `maps_fd` was opened. */
enum map_answer maps_query(int maps_fd, uint64_t address, struct map_entry *entry);
