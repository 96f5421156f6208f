#include "symbols/dwarf/unit_index.h"

#include "base/memory.h"
#include "symbols/dwarf/code_ranges.h"

#include <dwarf.h>
#include <stdlib.h>

enum { ADDRESS_BYTES = 8, PAIR_BYTES = 2 * ADDRESS_BYTES };

void unit_index_read_aranges(struct unit_index *index, struct bytes aranges)
{
    while (aranges.size > 0) {
        size_t offset_size;
        struct bytes set = take_dwarf_table(&aranges, &offset_size);
        bytes_take(&set, 2); /* the version */
        *APPEND(index->offsets, index->offset_count) = bytes_unsigned(&set, offset_size);
        uint64_t address_size = bytes_unsigned(&set, 1), segment_size = bytes_unsigned(&set, 1);
        if (address_size != ADDRESS_BYTES || segment_size != 0)
            break;
        for (bytes_take(&set, set.size % PAIR_BYTES); set.size > 0;) {
            uint64_t start = bytes_unsigned(&set, ADDRESS_BYTES), size = bytes_unsigned(&set, ADDRESS_BYTES);
            if (start != 0)
                ranges_add(&index->ranges, start, start + size, index->offset_count - 1);
        }
    }
    ranges_sort(&index->ranges);
}

void unit_index_clear(struct unit_index *index)
{
    ranges_clear(&index->ranges);
    free(index->offsets);
}

static bool is_readable(Dwarf_Die *root)
{
    return root->addr && dwarf_tag(root) != DW_TAG_invalid;
}

static void report_unit(const struct dwarf_file *dwarf_file)
{
    dwarf_file_report(dwarf_file, "a compilation unit is damaged, or of an unknown version");
}

bool unit_index_scan(struct unit_index *index, struct dwarf_file *dwarf_file)
{
    index->scanned_units = true;
    Dwarf_Die root;
    int status;
    bool has_damaged_unit = false;
    for (Dwarf_CU *cu = NULL;
         (status = dwarf_get_units(dwarf_file->dwarf, cu, &cu, NULL, NULL, &root, NULL)) == 0;) {
        if (!is_readable(&root)) {
            has_damaged_unit = true;
            continue;
        }
        if (add_code_ranges(&index->ranges, dwarf_file, &root, NULL, index->offset_count))
            *APPEND(index->offsets, index->offset_count) = dwarf_dieoffset(&root) - dwarf_cuoffset(&root);
        if (dwarf_file->paged[DEBUG_INFO])
            paged_section_drop_before(dwarf_file->paged[DEBUG_INFO], dwarf_dieoffset(&root));
    }
    ranges_sort(&index->ranges);
    bool is_sound = dwarf_file_verify_info(dwarf_file);
    if (is_sound && (has_damaged_unit || status < 0))
        report_unit(dwarf_file);
    return is_sound;
}

bool unit_index_find(struct unit_index *index, struct dwarf_file *dwarf_file, uint64_t address,
                     Dwarf_Die *root)
{
    /* clang writes no .debug_aranges, so a binary can have them for some units only. */
    if (!index->scanned_units && !ranges_find(&index->ranges, address))
        unit_index_scan(index, dwarf_file);
    /* Every unit that had a copy of an inline function can claim it. The linker kept the first one's. */
    Dwarf_Off first = UINT64_MAX, next;
    for (const struct range *at = ranges_find(&index->ranges, address); at;
         at = ranges_find_next(at, address))
        first = MIN(first, index->offsets[at->value]);
    if (first == UINT64_MAX)
        return false;
    size_t header_size;
    bool found = dwarf_nextcu(dwarf_file->dwarf, first, &next, &header_size, NULL, NULL, NULL) == 0 &&
                 dwarf_offdie(dwarf_file->dwarf, first + header_size, root) && is_readable(root);
    if (!found)
        report_unit(dwarf_file);
    return found;
}
