/* Which function a stub in the procedure linkage table (PLT) leads to. */
#pragma once

#include "base/bytes.h"
#include "machine.h"

enum slot_filler { SLOT_OTHER, SLOT_SYMBOL, SLOT_RESOLVER };

/* What a relocation of that type puts in a slot of the global offset table: the address of its symbol, or
 * what the function at its addend chooses. */
enum slot_filler arch_slot_filler(uint32_t relocation_type);

/* If `code`, which lies at `address`, begins a PLT stub: the slot that it jumps through. Otherwise 0. */
uint64_t arch_stub_slot(struct bytes code, uint64_t address);

/* Where a call goes: straight to `address`, or to what the slot there holds. 0 for any other instruction. */
struct call_destination {
    uint64_t address;
    bool is_slot;
};

/* `code` ends at `return_address`. */
struct call_destination arch_call_destination(const unsigned char code[LONGEST_LINKED_CALL_BYTES],
                                              uint64_t return_address);
