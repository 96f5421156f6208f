#include "runtime/hotspot/objects.h"

#include "arch/hotspot.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "runtime/hotspot/classes.h"

uint32_t hotspot_collections(const struct hotspot_vm *vm)
{
    return (uint32_t)hotspot_get(vm, vm->heap, VM_HEAP_COLLECTIONS);
}

bool hotspot_is_collecting(const struct hotspot_vm *vm)
{
    return hotspot_get(vm, vm->heap, VM_HEAP_IS_COLLECTING);
}

struct hotspot_heap_state hotspot_heap_state_now(const struct hotspot_vm *vm)
{
    unsigned char copy[512]; /* both fields, in one call */
    struct bytes heap = {copy, target_read_memory(vm->process, vm->heap, copy, sizeof copy), false};
    return (struct hotspot_heap_state){
        (uint32_t)bytes_number_at(heap, vm->facts[VM_HEAP_COLLECTIONS], hotspot_width(VM_HEAP_COLLECTIONS)),
        vm->has[VM_HEAP_IS_COLLECTING] && bytes_number_at(heap, vm->facts[VM_HEAP_IS_COLLECTING], 1)};
}

bool hotspot_heap_stays_stale(const struct hotspot_vm *vm)
{
    return vm->flags.zgc && hotspot_collections(vm) > 0;
}

bool hotspot_references_may_be_stale(const struct hotspot_vm *vm)
{
    return vm->flags.shenandoah || hotspot_heap_stays_stale(vm) || hotspot_is_collecting(vm);
}

/* Shenandoah leaves the new address in the old copy's mark word. */
uint64_t hotspot_follow_forwarding(const struct hotspot_vm *vm, uint64_t object)
{
    enum { FORWARDED = 3 };
    uint64_t mark = vm->flags.shenandoah ? hotspot_word(vm->memory, object) : 0;
    return (mark & FORWARDED) == FORWARDED && mark != FORWARDED ? mark - FORWARDED : object;
}

/* The first ZGC maps its heap at every color's address, so its pointers can be used as they are. */
static uint64_t wide_reference(const struct hotspot_vm *vm, uint64_t word)
{
    return vm->flags.generational_zgc ? arch_hotspot_uncolor(word) : hotspot_follow_forwarding(vm, word);
}

bool hotspot_same_object(const struct hotspot_vm *vm, uint64_t object, uint64_t other)
{
    enum { BITS_BELOW_COLORS = 42 };
    if (vm->flags.zgc && !vm->flags.generational_zgc)
        return (object ^ other) % (UINT64_C(1) << BITS_BELOW_COLORS) == 0;
    return hotspot_follow_forwarding(vm, object) == hotspot_follow_forwarding(vm, other);
}

static uint64_t widen(const struct hotspot_vm *vm, uint64_t narrow, enum hotspot_fact base,
                      enum hotspot_fact shift)
{
    return narrow ? hotspot_get(vm, 0, base) + (narrow << hotspot_get(vm, 0, shift) % 64) : 0;
}

uint64_t hotspot_reference(const struct hotspot_vm *vm, uint64_t address)
{
    return wide_reference(
        vm, vm->flags.compressed_oops
                ? widen(vm, hotspot_number(vm->memory, address, sizeof(uint32_t)), VM_OOP_BASE, VM_OOP_SHIFT)
                : hotspot_word(vm->memory, address));
}

uint64_t hotspot_root(const struct hotspot_vm *vm, uint64_t base, enum hotspot_fact member)
{
    unsigned first_with_handle = member == VM_KLASS_MIRROR ? 10 : 16;
    uint64_t word = hotspot_get(vm, base, member);
    return wide_reference(vm, vm->version >= first_with_handle ? hotspot_word(vm->memory, word) : word);
}

uint64_t hotspot_klass_of(const struct hotspot_vm *vm, uint64_t object)
{
    uint64_t address = hotspot_address(vm, object, VM_OBJECT_KLASS);
    if (!vm->flags.compressed_klasses)
        return hotspot_word(vm->memory, address);
    uint64_t narrow = vm->flags.compact_headers
                          ? hotspot_word(vm->memory, object) >> vm->facts[VM_MARK_KLASS_SHIFT] % 64
                          : hotspot_number(vm->memory, address, sizeof(uint32_t));
    return widen(vm, narrow, VM_KLASS_BASE, VM_KLASS_SHIFT);
}

uint64_t hotspot_mirrored_klass(const struct hotspot_vm *vm, uint64_t object)
{
    return hotspot_find_superclass(vm, hotspot_klass_of(vm, object), "java/lang/Class")
               ? hotspot_word(vm->memory, object + hotspot_get(vm, 0, VM_MIRROR_KLASS_OFFSET))
               : 0;
}

uint64_t hotspot_field_address(const struct hotspot_vm *vm, uint64_t object, const char *holder,
                               const char *name)
{
    uint64_t klass = hotspot_find_superclass(vm, hotspot_klass_of(vm, object), holder);
    uint32_t offset = klass ? hotspot_field_offset(vm, klass, name) : 0;
    return offset ? object + offset : 0;
}

/* Gives the address of the first item, or 0 if it is no array of that class. */
static uint64_t find_items(const struct hotspot_vm *vm, uint64_t array, const char *class_name, size_t *count)
{
    enum { HEADER_SIZE_SHIFT = 16 };
    uint64_t klass = hotspot_klass_of(vm, array);
    if (!klass || hotspot_find_superclass(vm, klass, class_name) != klass)
        return 0;
    size_t klass_bytes = vm->flags.compact_headers ? 0 : vm->flags.compressed_klasses ? 4 : 8;
    *count = hotspot_number(vm->memory, array + sizeof(uint64_t) + klass_bytes, sizeof(uint32_t));
    return array + (uint8_t)(hotspot_get(vm, klass, VM_KLASS_LAYOUT) >> HEADER_SIZE_SHIFT);
}

/* `units` is Latin-1 for a width of 1, and else UTF-16. */
static char *to_utf8(struct bytes units, size_t width)
{
    enum { HIGH = 0xd800, LOW = 0xdc00, HALF_BITS = 10, FIRST_PAIRED = 0x10000 };
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    while (units.size >= width) {
        uint64_t code = bytes_unsigned(&units, width);
        if (code >> HALF_BITS == HIGH >> HALF_BITS &&
            bytes_number_at(units, 0, width) >> HALF_BITS == LOW >> HALF_BITS)
            code = FIRST_PAIRED + ((code - HIGH) << HALF_BITS) + bytes_unsigned(&units, width) - LOW;
        text_write_character(out, code);
    }
    return text_stream_close(&text);
}

char *hotspot_string(const struct hotspot_vm *vm, uint64_t object, size_t most)
{
    static const char string[] = "java/lang/String";
    uint64_t value = hotspot_field_address(vm, object, string, "value");
    uint64_t coder = hotspot_field_address(vm, object, string, "coder");
    size_t count, width = coder && hotspot_number(vm->memory, coder, 1) == 0 ? 1 : 2;
    uint64_t items =
        find_items(vm, value ? hotspot_reference(vm, value) : object, coder ? "[B" : "[C", &count);
    if (!items)
        return NULL;
    size_t size = MIN(coder ? count : count * width, most * width);
    SCOPED(free_memory) unsigned char *units = allocate(size, 1);
    return hotspot_read(vm->memory, items, units, size) ? to_utf8((struct bytes){units, size, false}, width)
                                                        : NULL;
}
