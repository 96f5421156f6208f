#include "unwind/fde_index.h"

#include "base/memory.h"
#include "unwind/fde_record.h"

#include <dwarf.h>
#include <stdlib.h>

enum { EH_FRAME, DEBUG_FRAME, TABLE_COUNT, MAX_ENTRIES = 1 << 25 };

/* As in .eh_frame_hdr, so that the linker's table is used as it is. */
struct entry {
    int32_t start, record;
};

struct table {
    struct frame_section section;
    struct entry *entries; /* sorted */
    size_t count;
    uint64_t start_base, record_base; /* added to an entry's fields, they give an address and an offset */
    bool loaded, from_linker;
};

struct fde_index {
    struct elf_file *file;
    struct table tables[TABLE_COUNT];
};

struct fde_index *fde_index_create(struct elf_file *file)
{
    struct fde_index *index = NEW(struct fde_index);
    index->file = file;
    return index;
}

void fde_index_destroy(struct fde_index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        frame_section_clear(&index->tables[i].section);
        free(index->tables[i].entries);
    }
    free(index);
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->start, ((const struct entry *)b)->start);
}

static uint64_t entry_start(const struct table *table, size_t position)
{
    return table->start_base + (uint64_t)table->entries[position].start;
}

static bool read_entry(struct table *table, size_t position, struct fde *fde)
{
    uint64_t next, offset = table->record_base + (uint64_t)table->entries[position].record;
    return fde_record_read(&table->section, offset, fde, &next) && fde->start == entry_start(table, position);
}

static void scan_records(struct table *table)
{
    free(table->entries);
    *table = (struct table){.section = table->section, .loaded = true};
    uint64_t offset = 0, next;
    do {
        struct fde fde;
        /* Entries for code that the linker dropped remain, at address 0. */
        if (fde_record_read(&table->section, offset, &fde, &next) && fde.start && fde.start < fde.end &&
            elf_file_segment_at(table->section.file, fde.start)) {
            if (table->count == 0)
                table->start_base = fde.start;
            int64_t start = (int64_t)(fde.start - table->start_base);
            if (start == (int32_t)start)
                *APPEND(table->entries, table->count) = (struct entry){(int32_t)start, (int32_t)offset};
        }
    } while ((offset = next) && offset <= INT32_MAX);
    sort(table->entries, table->count, sizeof *table->entries, compare_entries);
}

static void scan_eh_frame(struct elf_file *file, struct table *table)
{
    table->section.contents = elf_file_section_bytes(file, ".eh_frame", &table->section.address);
    table->section.has_cie = false;
    if (table->section.address)
        scan_records(table);
}

/* Even where it has no table, .eh_frame_hdr tells where .eh_frame is. */
static bool load_linker_table(const struct elf_file *file, struct table *table)
{
    const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
    unsigned char buffer[24];
    size_t size = segment ? elf_file_read(file, segment->p_vaddr, buffer, sizeof buffer) : 0;
    struct bytes header = {.at = buffer, .size = size};
    if (size < 4 || (bytes_unsigned(&header, 4) & 0xff) != 1)
        return false;
    table->section.address = encoded_pointer_read(&header, buffer[1], segment->p_vaddr + 4);
    uint64_t count = encoded_pointer_read(&header, buffer[2], 0);
    if (header.failed || buffer[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || count == 0 ||
        count > MIN(file->size / sizeof(struct entry), MAX_ENTRIES))
        return false;

    size_t table_size = count * sizeof(struct entry);
    table->entries = reallocate(NULL, table_size, 1);
    if (elf_file_read(file, segment->p_vaddr + size - header.size, table->entries, table_size) != table_size)
        return false;
    table->count = count;
    table->start_base = segment->p_vaddr;
    table->record_base = segment->p_vaddr - table->section.address;
    struct fde first;
    return read_entry(table, 0, &first);
}

static void scan_debug_frame(struct elf_file *file, struct table *table)
{
    struct frame_section *section = &table->section;
    section->is_debug_frame = true;
    section->contents = elf_file_section_bytes(file, ".debug_frame", &section->address);
    if (!section->contents.size)
        section->contents = elf_file_section_bytes(file, ".zdebug_frame", &section->address);
    if (section->contents.size)
        scan_records(table);
}

static struct table *loaded_table(struct fde_index *index, size_t which)
{
    struct table *table = &index->tables[which];
    if (table->loaded)
        return table;
    table->loaded = true;
    table->section.file = index->file;
    if (which == DEBUG_FRAME)
        scan_debug_frame(index->file, table);
    else if (load_linker_table(index->file, table))
        table->from_linker = true;
    else
        scan_eh_frame(index->file, table);
    return table;
}

static size_t count_up_to(const struct table *table, uint64_t address)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (entry_start(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The last entry that starts at or before `address`. */
static bool find_before(struct fde_index *index, size_t which, uint64_t address, struct fde *fde)
{
    struct table *table = loaded_table(index, which);
    size_t count = count_up_to(table, address);
    if (count && table->from_linker && !read_entry(table, count - 1, fde)) {
        table->from_linker = false;
        scan_eh_frame(index->file, table);
        count = count_up_to(table, address);
    } else if (table->from_linker) {
        return count > 0;
    }
    return count && read_entry(table, count - 1, fde);
}

bool fde_index_find(struct fde_index *index, uint64_t address, struct fde *fde)
{
    for (size_t which = 0; which < TABLE_COUNT; which++)
        if (find_before(index, which, address, fde) && address < fde->end)
            return true;
    return false;
}

void fde_index_gap(struct fde_index *index, uint64_t address, uint64_t *start, uint64_t *end)
{
    for (size_t which = 0; which < TABLE_COUNT; which++) {
        struct fde before;
        if (find_before(index, which, address, &before) && before.end <= address)
            *start = MAX(*start, before.end);
        const struct table *table = &index->tables[which];
        size_t after = count_up_to(table, address);
        if (after < table->count)
            *end = MIN(*end, entry_start(table, after));
    }
}
