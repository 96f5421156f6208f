/* A target's memory. Reading it needs no stop. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Copies up to `size` bytes, ending at the first unreadable page, and returns how many.
 * `tid` is any live thread of the process. Can wait for the target's mmap lock. */
size_t memory_read(pid_t tid, uint64_t address, void *buffer, size_t size);
/* Whole words, through a thread that the caller holds in a stop. */
bool memory_write_held(pid_t tid, uint64_t address, const void *data, size_t size);
