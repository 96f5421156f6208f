/* Recognises, by its bytes, code of the C libraries, the linkers, Go and LuaJIT that unwind tables describe
 * wrongly or not at all. */
#pragma once

#include "arch/instruction.h"

enum code_pattern {
    PATTERN_NONE,
    PATTERN_SIGNAL_RETURN, /* what a signal handler returns to */
    PATTERN_CONTEXT_END,   /* what the function given to makecontext() returns to */
    PATTERN_THREAD_START,  /* the new thread's side of clone() */
    PATTERN_CLONE_RETURN,  /* where both sides come back from the system call */
    PATTERN_LAZY_BINDING,  /* the jump into the dynamic linker, with LAZY_BINDING_BYTES on the stack */
    PATTERN_STUB_JUMP,     /* the computed jump that ends a linker's stub */
    PATTERN_TAIL_CALL,     /* a computed jump that compilers make only to leave a function */
};

/* The pattern in which the pc lies. With `is_return`, it must be at that pattern's return address. */
enum code_pattern arch_code_pattern(const struct nearby_code *around, bool is_return);
/* Whether this is how a program's entry point begins; that of a library may point anywhere. */
bool arch_starts_program(const struct nearby_code *around);

/* Go may change stacks without leaving a frame pointer. At the return address of a call made on the other
 * stack: a DWARF expression for the frame's address on the first one, less the size that Go's table gives the
 * frame; else empty. */
struct bytes arch_go_switch_expression(const struct nearby_code *around);

/* Whether `code` begins with the instruction by which a trace of LuaJIT tells the runtime its number. */
bool arch_stores_trace_number(struct bytes code);
/* By how much the instruction that ends at the pc lowers sp, as LuaJIT does it; or 0. */
int64_t arch_room_made_before(const struct nearby_code *around);
