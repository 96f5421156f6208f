/* Reads of many small pieces of a target, by a worker process that shares a buffer with us. */
#pragma once

#include "base/timed_task.h"
#include "target/process.h"

/* Zeroed at first. */
struct piece_reader {
    struct worker_process worker;
    struct shared_batch *batch;
};

/* As the target's read_resident_pieces(). */
void piece_reader_read(struct piece_reader *reader, uint64_t timeout_ns, pid_t pid, pid_t tid,
                       struct memory_piece *pieces, size_t count);
void piece_reader_clear(struct piece_reader *reader);
