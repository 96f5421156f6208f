/* Reads of a thread's stacks. They stay inside the stack's mapping, leave out the pages that are not
 * resident, and are timed tasks. */
#pragma once

#include "base/snapshot.h"
#include "base/timed_task.h"
#include "sampler/library_check.h"
#include "sampler/python/heap_reader.h"
#include "sampler/stack_copy_size.h"

struct stack_reader {
    pid_t pid, tid;
    uint64_t timeout_ns;
};

enum maps_choice { WITHOUT_MAPS, WITH_MAPS_IF_CHANGED, WITH_MAPS };

/* Fills a snapshot that has only its registers: with the stack that sp is in, and the one that a signal
 * handler on it has interrupted. The `libraries` on the stack are checked for a change. The maps are left
 * out if there are too many to read during a stop. `python` says which frames to read from the heap. False if
 * the read timed out. */
bool stack_copy(const struct stack_reader *reader, const struct stack_extent *extent,
                struct known_libraries *libraries, enum maps_choice maps, const struct python_capture *python,
                struct snapshot *snapshot);
/* Adds where a walk may go on after a change of stacks: along the frame pointers, and where earlier ones did.
 */
bool stack_copy_others(const struct stack_reader *reader, const struct stack_extent *extent,
                       struct snapshot *snapshot);

enum { MOST_BATCHED_STACKS = 64 };

struct batched_stack {
    pid_t tid;
    uint64_t sp;
    struct memory_copy *copies; /* the result, for a snapshot */
    size_t copy_count;
};

/* Like stack_copy(), in one timed task, for one or more threads that have never been walked. */
bool stack_copy_batch(pid_t pid, uint64_t timeout_ns, struct batched_stack *stacks, size_t count);

/* For a walk that needs the word at `address`: how many bytes from there can be read, up to `size`. They are
 * copied unless `buffer` is NULL. */
size_t stack_read(const struct stack_reader *reader, uint64_t address, void *buffer, size_t size);
