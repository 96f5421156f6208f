#include "runtime/hotspot/vm.h"

#include "base/memory.h"
#include "base/timed_task.h"

enum { OPTIONAL, NEEDED };
enum { OLDEST_JDK = 8, NEWEST_JDK = 25 };
enum { MOST_FLAGS = 8192, FLAG_NAME_SIZE = 64 };

static const struct {
    enum hotspot_table table;
    uint8_t width;
    bool is_needed;
    const char *names;
} wanted[VM_FACT_COUNT] = {
#define FIELD(name, width, need, names) {TABLE_FIELDS, width, need, names},
#define SIZE(name, need, names) {TABLE_SIZES, 0, need, names},
#define CONSTANT(name, need, names) {TABLE_CONSTANTS, 0, need, names},
#include "runtime/hotspot/facts.def"
};

size_t hotspot_width(enum hotspot_fact field)
{
    return wanted[field].width;
}

uint64_t hotspot_get(const struct hotspot_vm *vm, uint64_t base, enum hotspot_fact field)
{
    return vm->has[field] ? hotspot_number(vm->memory, hotspot_address(vm, base, field), wanted[field].width)
                          : 0;
}

static bool find_facts(struct hotspot_vm *vm, const struct hotspot_structs *structs)
{
    for (size_t i = 0; i < VM_FACT_COUNT; i++) {
        vm->has[i] = hotspot_structs_find(structs, wanted[i].table, wanted[i].names, &vm->facts[i]);
        if (!vm->has[i] && wanted[i].is_needed)
            return false;
    }
    return true;
}

static void read_flags(struct hotspot_vm *vm)
{
    struct hotspot_flags *flags = &vm->flags;
    /* These two are no longer flags once they are always on. */
    flags->compressed_klasses = true;
    flags->generational_zgc = vm->version >= 24;
    const struct {
        const char *name;
        bool *value;
    } known[] = {{"UseCompressedOops", &flags->compressed_oops},
                 {"UseCompressedClassPointers", &flags->compressed_klasses},
                 {"UseCompactObjectHeaders", &flags->compact_headers},
                 {"UseZGC", &flags->zgc},
                 {"ZGenerational", &flags->generational_zgc},
                 {"UseShenandoahGC", &flags->shenandoah},
                 {"DebugNonSafepoints", &flags->debug_non_safepoints}};
    uint64_t flag = hotspot_get(vm, 0, VM_FLAGS), count = MIN(hotspot_get(vm, 0, VM_FLAG_COUNT), MOST_FLAGS);
    for (; count > 0; count--, flag += vm->facts[VM_FLAG_BYTES]) {
        char name[FLAG_NAME_SIZE];
        hotspot_text(vm->memory, hotspot_get(vm, flag, VM_FLAG_NAME), name, sizeof name);
        for (size_t i = 0; i < COUNT_OF(known); i++)
            if (strcmp(name, known[i].name) == 0)
                *known[i].value = hotspot_number(vm->memory, hotspot_get(vm, flag, VM_FLAG_ADDRESS), 1);
    }
    flags->generational_zgc &= flags->zgc;
}

struct hotspot_vm *hotspot_vm_open(const struct target_process *process, const struct vm_exports *exports,
                                   uint64_t bias)
{
    struct hotspot_vm *vm = NEW(struct hotspot_vm);
    vm->process = process;
    vm->memory = hotspot_memory_create(process);
    uint64_t failures = timed_task_failures();
    struct hotspot_structs *structs = hotspot_structs_read(vm->memory, exports, bias);
    /* Up to JDK 8, HotSpot had version numbers of its own, and one code heap. */
    if (find_facts(vm, structs))
        vm->version = vm->has[VM_ONLY_CODE_HEAP] ? 8 : (unsigned)hotspot_get(vm, 0, VM_MAJOR_VERSION);
    hotspot_structs_destroy(structs);
    /* After a read that has timed out, a field would seem to be one that this version lacks. */
    if (vm->version < OLDEST_JDK || vm->version > NEWEST_JDK || timed_task_failures() != failures)
        hotspot_vm_close(TAKE(vm));
    return vm;
}

bool hotspot_vm_has_started(struct hotspot_vm *vm)
{
    if (vm->heap)
        return true;
    uint64_t failures = timed_task_failures(), heap = hotspot_get(vm, 0, VM_HEAP);
    /* The flags are settled by the time that there is a heap. */
    if (heap)
        read_flags(vm);
    vm->heap = timed_task_failures() == failures ? heap : 0;
    return vm->heap;
}

void hotspot_vm_close(struct hotspot_vm *vm)
{
    if (!vm)
        return;
    hotspot_memory_destroy(vm->memory);
    free(vm);
}

/* Pack200's UNSIGNED5. From JDK 20 on, each byte is one higher, so that none is zero. */
uint32_t hotspot_unpack(const struct hotspot_vm *vm, struct bytes *stream)
{
    enum { MOST_BYTES = 5, BITS_PER_BYTE = 6, FIRST_HIGH_BYTE = 192 };
    uint32_t sum = 0, bias = vm->version >= 20;
    for (unsigned i = 0; i < MOST_BYTES; i++) {
        uint32_t byte = (uint32_t)bytes_unsigned(stream, 1);
        stream->failed |= byte < bias;
        sum += (byte - bias) << BITS_PER_BYTE * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return stream->failed ? 0 : sum;
}
