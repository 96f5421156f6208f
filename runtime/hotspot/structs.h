/* The tables in which HotSpot describes its structures: gHotSpotVMStructs, gHotSpotVMTypes, and constants. */
#pragma once

#include "runtime/hotspot/exports.h"
#include "runtime/hotspot/memory.h"

enum hotspot_table {
    TABLE_FIELDS,    /* "Klass::_name" gives its offset, or the address of a static one */
    TABLE_SIZES,     /* "PcDesc" */
    TABLE_CONSTANTS, /* "_thread_blocked"; an int's sign is extended */
    TABLE_COUNT
};

/* The library is loaded `bias` bytes higher than `exports` has it. What cannot be read is missing from the
 * result. */
struct hotspot_structs *hotspot_structs_read(struct hotspot_memory *memory, const struct vm_exports *exports,
                                             uint64_t bias);
void hotspot_structs_destroy(struct hotspot_structs *structs);

/* `names` has the spellings of different versions, with "|" between them. False if none is there. */
bool hotspot_structs_find(const struct hotspot_structs *structs, enum hotspot_table table, const char *names,
                          uint64_t *value);
