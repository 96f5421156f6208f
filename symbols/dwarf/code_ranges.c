#include "symbols/dwarf/code_ranges.h"

#include <dwarf.h>

enum { ADDRESS_BYTES = 8, RANGES_ALWAYS_ALLOWED = 1 << 16 };

struct sink {
    struct ranges *ranges;
    uint32_t value;
    struct dwarf_view *view;
};

static void add(struct sink sink, uint64_t start, uint64_t end)
{
    if (start != 0)
        ranges_add(sink.ranges, start, end, sink.value);
}

/* Any number of entries can share one long list. A compiler's have far fewer ranges than they have bytes. */
static bool may_read_on(struct sink sink)
{
    const struct bytes *sections = sink.view->sections;
    size_t size = sections[DEBUG_INFO].size + sections[DEBUG_RANGES].size + sections[DEBUG_RNGLISTS].size;
    if (sink.view->ranges_read++ < RANGES_ALWAYS_ALLOWED + size)
        return true;
    dwarf_view_report(sink.view, "its entries have too many ranges");
    return false;
}

static void add_ordinary(struct sink sink, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    if (dwarf_hasattr(die, DW_AT_ranges)) {
        for (ptrdiff_t at = 0; may_read_on(sink) && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
            add(sink, start, end);
    } else if (dwarf_hasattr(die, DW_AT_high_pc) && dwarf_lowpc(die, &start) == 0 &&
               dwarf_highpc(die, &end) == 0) {
        add(sink, start, end);
    }
}

static uint64_t address_at(const struct split_tables *split, uint64_t index)
{
    return bytes_number_at(split->addresses, index * ADDRESS_BYTES, ADDRESS_BYTES);
}

static struct bytes encoded_value(const struct dwarf_view *view, const Dwarf_Attribute *attribute)
{
    return bytes_from(view->sections[DEBUG_INFO], attribute->valp - view->sections[DEBUG_INFO].at);
}

static bool read_address(const struct dwarf_view *view, const struct split_tables *split,
                         const Dwarf_Attribute *attribute, uint64_t *address)
{
    struct bytes value = encoded_value(view, attribute);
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
static void add_pairs(struct sink sink, struct bytes list, uint64_t base)
{
    while (may_read_on(sink)) {
        uint64_t start = bytes_unsigned(&list, ADDRESS_BYTES), end = bytes_unsigned(&list, ADDRESS_BYTES);
        if (list.failed || (start == 0 && end == 0))
            return;
        if (start == UINT64_MAX)
            base = end;
        else
            add(sink, base + start, base + end);
    }
}

/* A split file has no relocations, so its lists give addresses only by their index. */
static void add_list(struct sink sink, struct bytes list, const struct split_tables *split)
{
    uint64_t base = split->base;
    for (bool dropped = false; may_read_on(sink);) {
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
            add(sink, address_at(split, first), address_at(split, second));
        else if (kind == DW_RLE_startx_length)
            add(sink, address_at(split, first), address_at(split, first) + second);
        else if (!dropped)
            add(sink, base + first, base + second);
    }
}

static struct bytes find_list(const struct dwarf_view *view, const struct split_tables *split,
                              const Dwarf_Attribute *attribute)
{
    struct bytes value = encoded_value(view, attribute), section = split->lists;
    if (attribute->form != DW_FORM_rnglistx)
        return bytes_from(section, bytes_unsigned(&value, split->offset_size));
    size_t offset_size;
    /* After a version, two sizes and a count come the offsets of the lists. */
    struct bytes offsets = bytes_from(take_dwarf_table(&section, &offset_size), 2 + 1 + 1 + 4);
    return bytes_from(offsets, bytes_number_at(offsets, bytes_uleb(&value) * offset_size, offset_size));
}

static void add_split(struct sink sink, Dwarf_Die *die, const struct split_tables *split)
{
    Dwarf_Attribute list, low, high;
    uint64_t start, end, size;
    if (dwarf_hasattr(die, DW_AT_ranges) && dwarf_attr(die, DW_AT_ranges, &list)) {
        if (split->version >= 5)
            add_list(sink, find_list(sink.view, split, &list), split);
        else
            add_pairs(sink, find_list(sink.view, split, &list), split->base);
    } else if (dwarf_hasattr(die, DW_AT_high_pc) && dwarf_attr(die, DW_AT_high_pc, &high) &&
               dwarf_attr(die, DW_AT_low_pc, &low) && read_address(sink.view, split, &low, &start)) {
        if (read_address(sink.view, split, &high, &end))
            add(sink, start, end);
        else if (dwarf_formudata(&high, &size) == 0)
            add(sink, start, start + size);
    }
}

bool add_code_ranges(struct ranges *ranges, struct dwarf_view *view, Dwarf_Die *die,
                     const struct split_tables *split, uint32_t value)
{
    size_t before = ranges->count;
    if (split)
        add_split((struct sink){ranges, value, view}, die, split);
    else
        add_ordinary((struct sink){ranges, value, view}, die);
    return ranges->count > before;
}
