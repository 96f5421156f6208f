#include "runtime/hotspot/classes.h"

#include "base/memory.h"

enum { MOST_SYMBOL_BYTES = 8192, MOST_SUPERCLASSES = 256, MOST_FIELD_STREAM_BYTES = 1 << 16 };

char *hotspot_symbol(const struct hotspot_vm *vm, uint64_t symbol)
{
    size_t length = hotspot_get(vm, symbol, VM_SYMBOL_LENGTH);
    if (length == 0 || length > MOST_SYMBOL_BYTES || symbol % sizeof symbol != 0)
        return NULL;
    SCOPED(free_memory) char *text = allocate(length + 1, 1);
    if (!hotspot_read(vm->memory, hotspot_address(vm, symbol, VM_SYMBOL_BODY), text, length))
        return NULL;
    /* Java's form of UTF-8 has neither zeros nor sequences of four bytes. */
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\0' || (unsigned char)text[i] >= 0xf0)
            return NULL;
    return TAKE(text);
}

uint64_t hotspot_pool_entry(const struct hotspot_vm *vm, uint64_t pool, uint64_t index)
{
    bool exists = index > 0 && index < hotspot_get(vm, pool, VM_POOL_LENGTH);
    return exists ? pool + vm->facts[VM_POOL_BYTES] + index * sizeof pool : 0;
}

char *hotspot_pool_text(const struct hotspot_vm *vm, uint64_t pool, uint64_t index)
{
    return hotspot_symbol(vm, hotspot_word(vm->memory, hotspot_pool_entry(vm, pool, index)));
}

char *hotspot_class_name(const struct hotspot_vm *vm, uint64_t klass)
{
    return hotspot_symbol(vm, hotspot_get(vm, klass, VM_KLASS_NAME));
}

uint64_t hotspot_find_superclass(const struct hotspot_vm *vm, uint64_t klass, const char *name)
{
    for (int i = 0; i < MOST_SUPERCLASSES; i++, klass = hotspot_get(vm, klass, VM_KLASS_SUPER)) {
        SCOPED(free_memory) char *own = hotspot_class_name(vm, klass);
        if (!own || strcmp(own, name) == 0)
            return own ? klass : 0;
    }
    return 0;
}

static bool is_named(const struct hotspot_vm *vm, uint64_t klass, uint64_t index, const char *name)
{
    SCOPED(free_memory) char *own = hotspot_pool_text(vm, hotspot_get(vm, klass, VM_KLASS_POOL), index);
    return own && strcmp(own, name) == 0;
}

/* Up to JDK 20. */
static uint32_t find_in_array(const struct hotspot_vm *vm, uint64_t klass, const char *name)
{
    enum { TAG_BITS = 2 };
    struct {
        uint16_t access, name, signature, initial_value;
        uint32_t tagged_offset;
    } field;
    uint64_t first = hotspot_address(vm, hotspot_get(vm, klass, VM_KLASS_FIELDS), VM_SHORT_ARRAY_DATA);
    for (size_t i = 0; i < hotspot_get(vm, klass, VM_KLASS_FIELD_COUNT) &&
                       hotspot_read(vm->memory, first + i * sizeof field, &field, sizeof field);
         i++)
        if (is_named(vm, klass, field.name, name))
            return field.tagged_offset >> TAG_BITS;
    return 0;
}

static uint32_t find_in_stream(const struct hotspot_vm *vm, uint64_t klass, const char *name)
{
    /* A field that has an initial value, a generic signature or a group has one more number for each. */
    enum { FLAGS_WITH_NUMBER = 1 << 0 | 1 << 2 | 1 << 4 };
    enum { NAME, SIGNATURE, OFFSET, ACCESS, FLAGS, NUMBER_COUNT };
    uint64_t array = hotspot_get(vm, klass, VM_KLASS_FIELD_STREAM);
    size_t size = MIN(hotspot_number(vm->memory, array, sizeof(int32_t)), MOST_FIELD_STREAM_BYTES);
    SCOPED(free_memory) unsigned char *copy = allocate(size, 1);
    struct bytes stream = {
        copy, hotspot_read_some(vm->memory, hotspot_address(vm, array, VM_BYTE_ARRAY_DATA), copy, size),
        false};
    uint32_t count = hotspot_unpack(vm, &stream);
    hotspot_unpack(vm, &stream); /* how many the VM has added after those */
    for (; count > 0 && !stream.failed; count--) {
        uint32_t field[NUMBER_COUNT];
        for (size_t i = 0; i < NUMBER_COUNT; i++)
            field[i] = hotspot_unpack(vm, &stream);
        if (is_named(vm, klass, field[NAME], name))
            return field[OFFSET];
        for (int i = __builtin_popcount(field[FLAGS] & FLAGS_WITH_NUMBER); i > 0; i--)
            hotspot_unpack(vm, &stream);
    }
    return 0;
}

uint32_t hotspot_field_offset(const struct hotspot_vm *vm, uint64_t klass, const char *name)
{
    return vm->has[VM_KLASS_FIELDS] ? find_in_array(vm, klass, name) : find_in_stream(vm, klass, name);
}
