/* What a compiled method records of some of its addresses: the methods that are inlined there, and their
 * bytecodes. It does so at each call and each poll for a safepoint. */
#pragma once

#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/methods.h"

/* Innermost first. */
struct scope_frames {
    struct frame *frames;
    size_t depth;
};

void scope_frames_clear(struct scope_frames *scope);

/* Whether the instruction there can be a poll. */
bool hotspot_is_poll(const struct code *code, uint64_t address);
/* The record at exactly that address, or 0. */
uint32_t hotspot_scope_at(const struct hotspot_vm *vm, const struct hotspot_blob *blob, uint64_t pc);
/* False if it is not sound. */
bool hotspot_scope_read(struct hotspot_methods *methods, const struct hotspot_blob *blob, uint32_t scope,
                        struct scope_frames *result);
/* For any address: the frames that the records around it agree on, and at least the method itself. The
 * innermost has line 0 if they do not agree on that. */
bool hotspot_scope_around(struct hotspot_methods *methods, const struct hotspot_blob *blob, struct code *code,
                          uint64_t pc, struct scope_frames *result);
