/* The variables through which libjvm describes its own structures. They survive stripping. */
#pragma once

#include "elf/elf_file.h"
#include "runtime/vm.h"

/* Of each of the four tables: its address, the distance between its entries, and where an entry has what. */
enum hotspot_export {
    EXPORT_FIELDS,
    EXPORT_FIELD_STRIDE,
    EXPORT_FIELD_TYPE_NAME,
    EXPORT_FIELD_NAME,
    EXPORT_FIELD_IS_STATIC,
    EXPORT_FIELD_OFFSET,
    EXPORT_FIELD_ADDRESS,
    EXPORT_TYPES,
    EXPORT_TYPE_STRIDE,
    EXPORT_TYPE_NAME,
    EXPORT_TYPE_SIZE,
    EXPORT_INTS,
    EXPORT_INT_STRIDE,
    EXPORT_INT_NAME,
    EXPORT_INT_VALUE,
    EXPORT_LONGS,
    EXPORT_LONG_STRIDE,
    EXPORT_LONG_NAME,
    EXPORT_LONG_VALUE,
    EXPORT_COUNT
};

/* In the addresses of the file, which is mapped; all zero if it lacks any. */
struct vm_exports hotspot_exports_find(const struct elf_file *file);
