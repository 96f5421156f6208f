/* The global interpreter lock. From 3.12 on, a subinterpreter may have its own. */
#pragma once

#include "runtime/python/threads.h"

struct python_gil {
    uint64_t address;
    uint64_t holder;   /* a thread state; 0 while nobody has it, as always in a free-threaded process */
    uint64_t switches; /* how often it has gone to another thread */
    bool is_changing;  /* a thread is updating it, so `holder` may still be the last one */
};

bool python_gil_read(const struct python_reader *reader, uint64_t interpreter, struct python_gil *gil);
/* Takes one read up to 3.11, and none from then on. */
bool python_holds_gil(const struct python_reader *reader, const struct python_thread *thread);
/* Whether a futex belongs to the GIL at that address. With musl, that of a waiter does not. */
bool python_gil_contains(uint64_t gil, uint64_t futex);

/* Whether a futex belongs to the main interpreter's GIL. It has the only ones in _PyRuntime. */
static inline bool python_is_main_gil(const struct python_runtime *runtime, uint64_t futex)
{
    return futex - runtime->address < runtime->size;
}
