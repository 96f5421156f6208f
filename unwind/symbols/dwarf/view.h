/* libdw's handle on just those sections that naming needs. Given a whole file, libdw would inflate every
 * section, slowly, and open the other files that it names without a check. */
#pragma once

#include "unwind/symbols/elf_image.h"

#include <elfutils/libdw.h>

enum debug_section {
    DEBUG_INFO, /* the largest */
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

/* A zeroed view is closed. */
struct dwarf_view {
    Dwarf *dwarf;
    struct bytes sections[DEBUG_SECTION_COUNT];
    struct bytes inflated[DEBUG_SECTION_COUNT];
    struct elf_outline outline;
    Elf *elf;
};

/* Fills `sections` from `file`, which must outlive the view. `split` picks those that end in ".dwo". */
void dwarf_view_load(struct dwarf_view *view, const struct elf_image *file, bool split);
/* Hands `sections` to libdw, after which the view must not move. False, and no `dwarf`, if it refuses them.
 */
bool dwarf_view_begin(struct dwarf_view *view, bool split);
void dwarf_view_close(struct dwarf_view *view);
