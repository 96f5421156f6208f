/* A thread's Python stack: copied while the thread stands still, and later placed among its native frames. */
#pragma once

#include "base/snapshot.h"
#include "runtime/python/frames.h"

enum { MOST_THREAD_STATES = 4 };

/* What is known of the thread beforehand. */
struct python_stack_request {
    uint64_t owner;                      /* as for code_cache_find() */
    uint64_t pthread;                    /* the thread's, or 0 */
    pid_t inner_tid;                     /* tells it where that is 0 */
    uint64_t states[MOST_THREAD_STATES]; /* thread states that it had, or 0 */
    uint64_t stack_low, stack_high;      /* a part of its native stack, from sp up */
    size_t most_frames, most_new_codes;
};

struct python_call {
    struct python_code *code; /* NULL where there is nothing to show */
    uint64_t offset, globals, anchor;
    bool is_entry;
    bool holds_gil; /* its thread state does */
    uint32_t state; /* an index into `states` */
};

struct python_stack {
    struct heap_frames header;
    uint64_t owner;
    uint64_t pthread;          /* the request's, or as it was found; or 0 */
    struct python_call *calls; /* of one thread state after the other; innermost first */
    size_t count;
    uint64_t states[MOST_THREAD_STATES]; /* those that had frames; the newest interpreter's first */
    size_t state_count;
    enum chain_end end;
    bool has_anchors, has_subinterpreters, holds_gil;
    bool lacks_codes; /* more were new than may be read at once; the next try gets further */
};

struct python_stack *python_stack_read(const struct python_reader *reader, struct code_cache *cache,
                                       const struct python_stack_request *request);
/* Accepts NULL. */
void python_stack_destroy(struct python_stack *stack);
DEFINE_GUARD(destroy_python_stack, struct python_stack, python_stack_destroy)

/* What the code at a native frame's address is to Python. */
enum native_role { NATIVE_FOREIGN, NATIVE_INTERPRETER, NATIVE_EVALUATION };

struct native_stack {
    const uint8_t *roles; /* leaf first */
    const uint64_t *sps;
    size_t depth;
    bool is_whole;
};

enum placement_outcome {
    PLACED_WHOLE,
    PLACED_CUT,        /* true as far as it goes, and no other try would give more */
    PLACED_BROKEN,     /* the frames were half written, or are garbage */
    PLACED_INCOMPLETE, /* a call of the evaluation loop has no frames, so a thread state is missing */
};

struct placed_call {
    const struct python_call *call;
    size_t level; /* it comes just before the native frame with this index, which may be one past the last */
};

struct placement {
    enum placement_outcome outcome;
    struct placed_call *calls; /* those to show, innermost first; the caller frees them */
    size_t count;
    size_t native_depth; /* beyond it, Python frames are missing among the native ones */
    bool holds_gil;      /* by a thread state that this thread really runs */
};

struct placement python_stack_place(const struct python_stack *stack, const struct native_stack *native);
