/* A target's memory. Reading it needs no stop. */
#pragma once

#include "base/clock.h"
#include "target/process.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* For reads that keep only the sampler's main loop waiting. */
#define WALK_READ_TIMEOUT_NS (20 * NS_PER_MS)

/* Copies up to `size` bytes, ending at the first unreadable page, and returns how many. `tid` is any live
 * thread of the process. Pages are faulted in. A read that stays blocked for `timeout_ns` gives 0. */
size_t memory_read_within(uint64_t timeout_ns, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                          size_t size);
/* The same for any number of pieces. */
void memory_read_pieces_within(uint64_t timeout_ns, pid_t pid, pid_t tid, struct memory_piece *pieces,
                               size_t count);

enum { MOST_PIECES = 256 };

/* These three can block for ever, so they are for timed tasks. */
size_t memory_read_blocking(pid_t tid, uint64_t address, void *buffer, size_t size);
/* Up to MOST_PIECES, in order, and in one system call where all can be read. The kernel pins the page of each
 * anew, which costs more than copying what lies between two pieces of one page. */
void memory_read_pieces(pid_t tid, struct memory_piece **pieces, size_t count);
/* Ends at the first page that is not resident. */
size_t memory_read_resident(pid_t pid, pid_t tid, uint64_t address, void *buffer, size_t size);

/* Whole words, through a thread that the caller holds in a stop. */
bool memory_write_held(pid_t tid, uint64_t address, const void *data, size_t size);
