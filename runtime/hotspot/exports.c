#include "runtime/hotspot/exports.h"

#include "base/text.h"
#include "elf/dynamic_symbols.h"

#include <assert.h>

static_assert((int)EXPORT_COUNT <= MOST_VM_EXPORTS, "there must be room for all");

static const char prefix[] = "gHotSpotVM";

static const char *const names[EXPORT_COUNT] = {
    [EXPORT_FIELDS] = "Structs",
    [EXPORT_FIELD_STRIDE] = "StructEntryArrayStride",
    [EXPORT_FIELD_TYPE_NAME] = "StructEntryTypeNameOffset",
    [EXPORT_FIELD_NAME] = "StructEntryFieldNameOffset",
    [EXPORT_FIELD_IS_STATIC] = "StructEntryIsStaticOffset",
    [EXPORT_FIELD_OFFSET] = "StructEntryOffsetOffset",
    [EXPORT_FIELD_ADDRESS] = "StructEntryAddressOffset",
    [EXPORT_TYPES] = "Types",
    [EXPORT_TYPE_STRIDE] = "TypeEntryArrayStride",
    [EXPORT_TYPE_NAME] = "TypeEntryTypeNameOffset",
    [EXPORT_TYPE_SIZE] = "TypeEntrySizeOffset",
    [EXPORT_INTS] = "IntConstants",
    [EXPORT_INT_STRIDE] = "IntConstantEntryArrayStride",
    [EXPORT_INT_NAME] = "IntConstantEntryNameOffset",
    [EXPORT_INT_VALUE] = "IntConstantEntryValueOffset",
    [EXPORT_LONGS] = "LongConstants",
    [EXPORT_LONG_STRIDE] = "LongConstantEntryArrayStride",
    [EXPORT_LONG_NAME] = "LongConstantEntryNameOffset",
    [EXPORT_LONG_VALUE] = "LongConstantEntryValueOffset",
};

struct vm_exports hotspot_exports_find(const struct elf_file *file)
{
    struct vm_exports exports = {{0}};
    struct symbol_arrays table = dynamic_symbols(file);
    for (Elf64_Sym symbol; table.symbols.size >= sizeof symbol;) {
        memcpy(&symbol, bytes_take(&table.symbols, sizeof symbol).at, sizeof symbol);
        const char *name = symbol.st_shndx == SHN_UNDEF ? NULL : bytes_string_at(table.names, symbol.st_name);
        for (size_t i = 0; name && text_starts_with(name, prefix) && i < EXPORT_COUNT; i++)
            if (strcmp(name + strlen(prefix), names[i]) == 0)
                exports.addresses[i] = symbol.st_value;
    }
    for (size_t i = 0; i < EXPORT_COUNT; i++)
        if (!exports.addresses[i])
            return (struct vm_exports){{0}};
    return exports;
}
