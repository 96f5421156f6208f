/* libdw's handle on just those sections that naming needs. Given a whole file, libdw would inflate every
 * section, slowly, and open the other files that it names without a check. */
#pragma once

#include "unwind/symbols/inflate.h"

#include <elfutils/libdw.h>

enum debug_section {
    DEBUG_INFO, /* by far the largest */
    DEBUG_ABBREV,
    DEBUG_ARANGES,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_SECTION_COUNT
};

/* libdw takes only an ELF file, so one is made up, with empty sections that are then given their contents. */
struct elf_outline {
    Elf64_Ehdr header;
    Elf64_Shdr sections[DEBUG_SECTION_COUNT + 2];
    char names[256];
};

/* A zeroed view is closed. An open one must not move. */
struct dwarf_view {
    Dwarf *dwarf;
    struct bytes sections[DEBUG_SECTION_COUNT];
    struct bytes inflated[DEBUG_SECTION_COUNT];
    struct inflation pending_info;
    struct elf_outline outline;
    Elf *elf;
};

/* Fills `sections` from `file`, which must outlive the view. `split` picks those that end in ".dwo".
 * DEBUG_INFO may still be on its way afterwards, so that the caller can do something else meanwhile. */
void dwarf_view_load(struct dwarf_view *view, const struct elf_image *file, bool split);
void dwarf_view_await_info(struct dwarf_view *view);
/* Hands all `sections` to libdw. False, and no `dwarf`, if it refuses them.
 */
bool dwarf_view_begin(struct dwarf_view *view, bool split);
void dwarf_view_close(struct dwarf_view *view);

/* Splits the next table off a section. Its length tells whether the offsets in it have 4 bytes or 8. */
struct bytes take_dwarf_table(struct bytes *section, size_t *offset_size);
