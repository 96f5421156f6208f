#include "unwind/go_layout.h"

enum { FUNCTION_ENTRY_BYTES = 8 };

bool go_header_is_valid(const struct go_header *header, uint64_t size)
{
    return go_is_magic(header->magic) && header->names < header->functions && header->functions < size &&
           header->function_count > 0 &&
           header->function_count < (size - header->functions) / FUNCTION_ENTRY_BYTES;
}

const char *go_section_name(bool (*has_section)(void *file, const char *name), void *file)
{
    if (has_section(file, ".gopclntab"))
        return ".gopclntab";
    if (has_section(file, ".data.rel.ro.gopclntab"))
        return ".data.rel.ro.gopclntab";
    /* An external linker merges the table of a position-independent program into another section. */
    return has_section(file, ".go.buildinfo") ? ".data.rel.ro" : NULL;
}

/* Pairs of varints: a zigzag change of the value, and for how many bytes of code it then holds. */
int32_t go_value_at(struct bytes pairs, uint64_t into_function)
{
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; pairs.size > 0;) {
        uint32_t change = bytes_uleb(&pairs), length = bytes_uleb(&pairs);
        if (change == 0 && (end > 0 || length == 0))
            break;
        value += change >> 1 ^ -(change & 1);
        if ((end += length) > into_function)
            return (int32_t)value;
    }
    return -1;
}
