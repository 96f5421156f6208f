/* What HotSpot does differently on each processor. */
#pragma once

#include "arch/instruction.h"

/* The address in a colored pointer of generational ZGC; 0 for null. */
uint64_t arch_hotspot_uncolor(uint64_t pointer);

/* By DWARF number. */
struct hotspot_registers {
    unsigned method, sender_sp; /* at a method's entry into the interpreter */
    unsigned bytecode_pointer;  /* while it runs there */
    unsigned throwing_pc;       /* at the jump to an exception's handler */
};

struct hotspot_registers arch_hotspot_registers(unsigned jdk_version);

/* An interpreted frame, in bytes from its fp. */
struct interpreted_layout {
    int sender_sp; /* its caller's sp, before the frame took over the arguments */
    int method, bytecode_pointer;
    int lowest; /* of the words that every frame has */
};

struct interpreted_layout arch_hotspot_interpreted_layout(unsigned jdk_version);

/* In the code of one of the interpreter's entries: how many bytes it takes until fp leads to the caller. 0 if
 * it makes no frame. */
size_t arch_hotspot_frame_made_after(struct bytes code);

/* Whether the first instruction can be a poll for a safepoint. */
bool arch_hotspot_is_poll(struct bytes code);

/* Of a codelet's first instruction; and the most that a compiled method's handler for deoptimization takes.
 */
extern const uint64_t arch_hotspot_code_alignment, arch_hotspot_deopt_handler_bytes;
