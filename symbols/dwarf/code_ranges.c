#include "symbols/dwarf/code_ranges.h"

#include <dwarf.h>

enum { ADDRESS_BYTES = 8, RANGES_ALWAYS_ALLOWED = 1 << 16 };

struct range_target {
    struct ranges *ranges;
    uint32_t value;
    struct dwarf_file *dwarf_file;
};

static void add(struct range_target target, uint64_t start, uint64_t end)
{
    if (start != 0)
        ranges_add(target.ranges, start, end, target.value);
}

/* Any number of entries can share one long list, which would take quadratic time and memory. A real file has
 * far fewer ranges than bytes. */
static bool may_read_more(struct range_target target)
{
    const struct bytes *sections = target.dwarf_file->sections;
    size_t size = sections[DEBUG_INFO].size + sections[DEBUG_RANGES].size + sections[DEBUG_RNGLISTS].size;
    if (target.dwarf_file->ranges_read++ < RANGES_ALWAYS_ALLOWED + size)
        return true;
    dwarf_file_report(target.dwarf_file, "its entries have too many ranges");
    return false;
}

static void add_ordinary(struct range_target target, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    if (dwarf_hasattr(die, DW_AT_ranges)) {
        for (ptrdiff_t at = 0;
             may_read_more(target) && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
            add(target, start, end);
    } else if (dwarf_hasattr(die, DW_AT_high_pc) && dwarf_lowpc(die, &start) == 0 &&
               dwarf_highpc(die, &end) == 0) {
        add(target, start, end);
    }
}

static uint64_t address_at(const struct split_tables *split, uint64_t index)
{
    return bytes_number_at(split->addresses, index * ADDRESS_BYTES, ADDRESS_BYTES);
}

static struct bytes encoded_value(const struct dwarf_file *dwarf_file, const Dwarf_Attribute *attribute)
{
    return bytes_from(dwarf_file->sections[DEBUG_INFO],
                      attribute->valp - dwarf_file->sections[DEBUG_INFO].at);
}

static bool read_address(const struct dwarf_file *dwarf_file, const struct split_tables *split,
                         const Dwarf_Attribute *attribute, uint64_t *address)
{
    struct bytes value = encoded_value(dwarf_file, attribute);
    switch (attribute->form) {
    case DW_FORM_addrx:
    case DW_FORM_GNU_addr_index:
        *address = address_at(split, bytes_uleb(&value));
        return true;
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
        *address = address_at(split, bytes_unsigned(&value, 1 + attribute->form - DW_FORM_addrx1));
        return true;
    default:
        return false;
    }
}

/* Before DWARF 5: pairs of offsets from a base, which a pair that begins with all ones replaces. */
static void add_pairs(struct range_target target, struct bytes list, uint64_t base)
{
    while (may_read_more(target)) {
        uint64_t start = bytes_unsigned(&list, ADDRESS_BYTES), end = bytes_unsigned(&list, ADDRESS_BYTES);
        if (list.failed || (start == 0 && end == 0))
            return;
        if (start == UINT64_MAX)
            base = end;
        else
            add(target, base + start, base + end);
    }
}

/* A split file has no relocations, so its lists give addresses only by their index. */
static void add_list(struct range_target target, struct bytes list, const struct split_tables *split)
{
    uint64_t base = split->base;
    for (bool dropped = false; may_read_more(target);) {
        uint64_t kind = bytes_unsigned(&list, 1), first = bytes_uleb(&list);
        if (kind == DW_RLE_base_addressx) {
            base = address_at(split, first);
            dropped = base == 0 || base >= UINT64_MAX - 1;
            continue;
        }
        uint64_t second = bytes_uleb(&list);
        if (list.failed || kind == DW_RLE_end_of_list || kind > DW_RLE_offset_pair)
            return;
        if (kind == DW_RLE_startx_endx)
            add(target, address_at(split, first), address_at(split, second));
        else if (kind == DW_RLE_startx_length)
            add(target, address_at(split, first), address_at(split, first) + second);
        else if (!dropped)
            add(target, base + first, base + second);
    }
}

static struct bytes find_list(const struct dwarf_file *dwarf_file, const struct split_tables *split,
                              const Dwarf_Attribute *attribute)
{
    struct bytes value = encoded_value(dwarf_file, attribute), section = split->lists;
    if (attribute->form != DW_FORM_rnglistx)
        return bytes_from(section, bytes_unsigned(&value, split->offset_size));
    size_t offset_size;
    /* After a version, two sizes and a count come the offsets of the lists. */
    struct bytes offsets = bytes_from(take_dwarf_table(&section, &offset_size), 2 + 1 + 1 + 4);
    return bytes_from(offsets, bytes_number_at(offsets, bytes_uleb(&value) * offset_size, offset_size));
}

static void add_split(struct range_target target, Dwarf_Die *die, const struct split_tables *split)
{
    Dwarf_Attribute list, low, high;
    uint64_t start, end, size;
    if (dwarf_hasattr(die, DW_AT_ranges) && dwarf_attr(die, DW_AT_ranges, &list)) {
        if (split->version >= 5)
            add_list(target, find_list(target.dwarf_file, split, &list), split);
        else
            add_pairs(target, find_list(target.dwarf_file, split, &list), split->base);
    } else if (dwarf_hasattr(die, DW_AT_high_pc) && dwarf_attr(die, DW_AT_high_pc, &high) &&
               dwarf_attr(die, DW_AT_low_pc, &low) && read_address(target.dwarf_file, split, &low, &start)) {
        if (read_address(target.dwarf_file, split, &high, &end))
            add(target, start, end);
        else if (dwarf_formudata(&high, &size) == 0)
            add(target, start, start + size);
    }
}

bool add_code_ranges(struct ranges *ranges, struct dwarf_file *dwarf_file, Dwarf_Die *die,
                     const struct split_tables *split, uint32_t value)
{
    size_t before = ranges->count;
    if (split)
        add_split((struct range_target){ranges, value, dwarf_file}, die, split);
    else
        add_ordinary((struct range_target){ranges, value, dwarf_file}, die);
    return ranges->count > before;
}
