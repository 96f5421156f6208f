/* Reading a target's memory without stopping it. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Copies up to `size` bytes, ending at the first unreadable page, and returns how many.
 * `tid` is any live thread of the process. Can wait for the target's mmap lock. */
size_t memory_read(pid_t tid, uint64_t address, void *buffer, size_t size);
