/* The interpreters in a diagnosis. What is read of them lasts until cache_clear(). */
#pragma once

#include "diagnose/context.h"
#include "runtime/python/frames.h"

/* False if the thread's process has no interpreter that we know. The reader may use old copies of pages. */
bool python_reader_of(struct dump_context *context, const struct dump_thread *thread,
                      struct python_reader *reader);

struct python_states {
    const struct python_thread *items; /* the main interpreter's are last */
    size_t count;
};

/* The process's thread states, without `inner_tid`. */
struct python_states python_states_of(struct dump_context *context, const struct python_reader *reader);
/* Our id for the live thread with that pthread_t, or 0. */
pid_t python_thread_id(struct dump_context *context, const struct python_reader *reader, uint64_t pthread);
/* Whether it is certain that no live thread has that pthread_t. */
bool python_thread_is_gone(struct dump_context *context, const struct python_reader *reader,
                           uint64_t pthread);

/* The innermost few frames that have code, as they are now. The caller frees them. */
struct python_frames python_frames_of(struct dump_context *context, const struct python_reader *reader,
                                      pid_t tid, size_t most);

/* Printable. "" for what is no code. */
struct python_code_names {
    const char *function, *file;
};

struct python_code_names python_names_of(struct dump_context *context, const struct python_reader *reader,
                                         uint64_t code);
