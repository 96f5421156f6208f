/* One running HotSpot: its memory, and where its structures keep what. Nothing here stops or calls it, so all
 * that is read may be changing. */
#pragma once

#include "runtime/hotspot/structs.h"

enum hotspot_fact {
#define FIELD(name, ...) VM_##name,
#define SIZE FIELD
#define CONSTANT FIELD
#include "runtime/hotspot/facts.def"
#undef FIELD
#undef SIZE
#undef CONSTANT
    VM_FACT_COUNT
};

struct hotspot_vm {
    const struct target_process *process;
    struct hotspot_memory *memory;
    unsigned version; /* the JDK's: 8, 11, 17 */
    bool has[VM_FACT_COUNT];
    uint64_t facts[VM_FACT_COUNT]; /* an offset, an address, a size or a constant */
    struct hotspot_flags {
        bool compressed_oops, compressed_klasses, compact_headers;
        bool zgc, generational_zgc, shenandoah;
        bool debug_non_safepoints;
    } flags;
    uint64_t heap; /* 0 until it has started */
};

/* Keeps `process`. NULL if the tables lack something, are of a version that we do not know, or a read has
 * timed out. */
struct hotspot_vm *hotspot_vm_open(const struct target_process *process, const struct vm_exports *exports,
                                   uint64_t bias);
void hotspot_vm_close(struct hotspot_vm *vm);
/* Whether it has made its heap and its code cache. Until this has said so, `flags` is not known. */
bool hotspot_vm_has_started(struct hotspot_vm *vm);

/* Where a field of the structure at `base` lies. `base` is 0 for a static field. */
static inline uint64_t hotspot_address(const struct hotspot_vm *vm, uint64_t base, enum hotspot_fact field)
{
    return base + vm->facts[field];
}

size_t hotspot_width(enum hotspot_fact field);
/* Its value, unsigned. 0 if this version has no such field, or it cannot be read. */
uint64_t hotspot_get(const struct hotspot_vm *vm, uint64_t base, enum hotspot_fact field);

/* Reads one number of a CompressedStream, or of a stream of fields. */
uint32_t hotspot_unpack(const struct hotspot_vm *vm, struct bytes *stream);
