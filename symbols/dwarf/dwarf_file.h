/* libdw's handle on just those sections that naming needs. Given a whole file, libdw would inflate every
 * section, slowly and to any size, and open the other files that it names without a check. So it is given an
 * ELF file that is put together in memory: new headers, the inflated sections, then a mapping of the real
 * file for the sections that are not compressed. */
#pragma once

#include "symbols/dwarf/paged_section.h"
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

enum dwarf_loading {
    LOAD_WHOLE,
    LOAD_PAGED, /* large sections of units and lines are inflated only where they are read */
    LOAD_SPLIT, /* the sections that end in ".dwo" */
};

/* A zeroed one is closed. An open one must not move. */
struct dwarf_file {
    Dwarf *dwarf;
    struct bytes sections[DEBUG_SECTION_COUNT];
    char *path;
    struct error *read_error;
    bool split;
    uint64_t ranges_read; /* so far; code_ranges.c limits them */

    struct bytes memory;
    size_t free_headers; /* unused sets of ELF headers at the start of `memory`; a unit of a .dwp takes one */
    struct inflation pending_info;
    bool awaits_info;
    struct paged_section *paged[DEBUG_SECTION_COUNT]; /* or NULL */
    Elf *elf;
};

/* Fills `sections` from `file`, and leaves empty those that it cannot read. Another thread may go on
 * inflating DEBUG_INFO, so that the caller can do something else meanwhile. `file` may then be closed. Keeps
 * `read_error`. */
void dwarf_file_load(struct dwarf_file *dwarf_file, const struct elf_file *file, enum dwarf_loading loading,
                     struct error *read_error);
void dwarf_file_await_info(struct dwarf_file *dwarf_file);
/* A paged DEBUG_INFO is checked only by this, so that the caller's first pass over it costs no second one. */
bool dwarf_file_verify_info(const struct dwarf_file *dwarf_file);
/* Hands `sections` to libdw. False, and no `dwarf`, if it refuses them. */
bool dwarf_file_begin(struct dwarf_file *dwarf_file);
/* The same for one unit's `sections`, which the caller has set to parts of the package's. */
bool dwarf_file_begin_in_package(struct dwarf_file *dwarf_file, struct dwarf_file *package);
void dwarf_file_close(struct dwarf_file *dwarf_file);

/* Notes that something in the file cannot be read. */
void dwarf_file_report(const struct dwarf_file *dwarf_file, const char *cause);
/* The same for another file that it refers to. */
void dwarf_file_report_missing(const struct dwarf_file *dwarf_file, const char *path);

/* Splits the next table off a section. Its length tells whether the offsets in it have 4 bytes or 8. */
struct bytes take_dwarf_table(struct bytes *section, size_t *offset_size);
