/* libdw's handle on just those sections that naming needs. Given a whole file, libdw would inflate every
 * section, slowly and to any size, and open the other files that it names without a check. So it is given an
 * ELF file that is put together in memory: new headers, the inflated sections, then a mapping of the real
 * file for the sections that are not compressed. */
#pragma once

#include "symbols/dwarf/section_memory.h"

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
    DEBUG_CU_INDEX, /* of a package; not for libdw */
    DEBUG_SECTION_COUNT
};

/* A zeroed view is closed. An open one must not move. */
struct dwarf_view {
    Dwarf *dwarf;
    struct bytes sections[DEBUG_SECTION_COUNT];
    char *path;
    struct error *problem;
    bool split;
    uint64_t ranges_read; /* see code_ranges.c */

    struct bytes memory;
    size_t free_headers; /* at the start of `memory`; each unit of a package takes one set */
    struct inflation pending_info;
    bool awaits_info;
    Elf *elf;
};

/* Fills `sections` from `file`, and leaves empty those that it cannot read. `split` picks those that end in
 * ".dwo". DEBUG_INFO may still be on its way afterwards, so that the caller can do something else meanwhile.
 * Once it has been awaited, `file` may be closed. `problem` must outlive the view. */
void dwarf_view_load(struct dwarf_view *view, const struct elf_file *file, bool split, struct error *problem);
void dwarf_view_await_info(struct dwarf_view *view);
/* Hands `sections` to libdw. False, and no `dwarf`, if it refuses them. */
bool dwarf_view_begin(struct dwarf_view *view);
/* The same for one unit's `sections`, which the caller has set to parts of the package's. */
bool dwarf_view_begin_in_package(struct dwarf_view *view, struct dwarf_view *package);
void dwarf_view_close(struct dwarf_view *view);

/* Notes that something in the view cannot be read. */
void dwarf_view_report(const struct dwarf_view *view, const char *cause);
/* The same for a file that the view refers to. */
void dwarf_view_report_missing(const struct dwarf_view *view, const char *path);

/* Splits the next table off a section. Its length tells whether the offsets in it have 4 bytes or 8. */
struct bytes take_dwarf_table(struct bytes *section, size_t *offset_size);
