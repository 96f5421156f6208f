/* The tasks of asyncio, from 3.11 on. They may change while they are read. */
#pragma once

#include "runtime/python/frames.h"

enum { OLDEST_MINOR_WITH_TASKS = 11, MOST_AWAITS = 64 };

/* The addresses of an interpreter's tasks, in no order; some may have finished. `threads` are those of the
 * process. Stops at the deadline, by the monotonic clock. The caller frees them. */
uint64_t *python_tasks_list(const struct python_reader *reader, uint64_t interpreter,
                            const struct python_thread *threads, size_t thread_count, uint64_t deadline_ns,
                            size_t *count);

struct python_task {
    uint64_t name;
    uint64_t awaited; /* a future or another task; 0 if it is ready to run */
    /* Of its coroutine, and then of those that it awaits. A compiled coroutine has none. */
    struct python_frame frames[MOST_AWAITS];
    size_t depth;
    bool is_truncated;
};

/* False unless it is a task that is suspended, or has not begun. */
bool python_task_read(const struct python_reader *reader, uint64_t address, struct python_task *task);
bool python_is_task(const struct python_reader *reader, uint64_t object);
/* Or NULL. The caller frees it. */
char *python_task_name(const struct python_reader *reader, const struct python_task *task);
