/* The interpreter's frames. They stand still only while their thread does. */
#pragma once

#include "runtime/python/code.h"
#include "runtime/python/threads.h"

struct python_frame {
    uint64_t address, previous, globals;
    uint64_t code; /* 0 in a frame that only marks a call of the evaluation loop */
    uint64_t instruction;
    uint32_t bytecode_copy; /* which thread's copy `instruction` points into; 0 for the code's own */
    bool is_generator;      /* or a coroutine */
    bool is_entry;          /* the outermost of those that one native call of the evaluation loop runs */
    /* From python_frames_list(), in 3.11 and later: an address in the native frame of that call. */
    uint64_t anchor;
};

/* Also for the frame of a generator or coroutine that is suspended. */
bool python_frame_read(const struct python_reader *reader, uint64_t address, struct python_frame *frame);

enum chain_end { CHAIN_WHOLE, CHAIN_TOO_DEEP, CHAIN_BROKEN };

struct python_frames {
    struct python_frame *items; /* innermost first; the caller frees them */
    size_t count;
    enum chain_end end;
};

/* At most `most` of a thread state's frames. Of a broken chain, only those that are known to belong to it. */
struct python_frames python_frames_list(const struct python_reader *reader,
                                        const struct python_thread *thread, size_t most);

enum frame_progress {
    FRAME_RUNS,
    FRAME_IS_SET_UP, /* or is one of the interpreter's own; no traceback shows it */
    FRAME_IS_WRONG,  /* its instruction is not in its code */
};

/* Gives the offset of its instruction, for python_code_line(). `bytecode` is where the bytecode that it runs
 * begins, or 0 to have that looked up. */
enum frame_progress python_frame_offset(const struct python_reader *reader, const struct python_frame *frame,
                                        const struct python_code *code, uint64_t bytecode, uint64_t *offset);
/* Where the array `copies` has the address of the frame's own copy of the bytecode. */
uint64_t python_bytecode_slot(const struct python_frame *frame, uint64_t copies);

/* The object in an argument or a local variable, or 0. Inner functions may share it. */
uint64_t python_frame_local(const struct python_reader *reader, const struct python_frame *frame,
                            const struct python_code *code, const char *name);
/* The same by its place among the code's `local_names`. */
uint64_t python_frame_local_at(const struct python_reader *reader, const struct python_frame *frame,
                               size_t index);
