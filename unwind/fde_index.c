#include "unwind/fde_index.h"

#include "base/memory.h"
#include "elf/compression.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

enum { EH_FRAME, DEBUG_FRAME, TABLE_COUNT };
/* A CIE may be decoded again for each FDE, so a long one would take quadratic time. Most have 30 bytes. */
enum { MAX_CIE_BYTES = 1024 };

/* As in .eh_frame_hdr, so that the linker's table is searched where it lies. */
struct __attribute__((packed)) search_entry {
    int32_t start, record;
};

struct frame_table {
    const struct elf_file *file;
    bool is_loaded, is_debug_frame;
    struct bytes records;
    uint64_t records_address;

    const struct search_entry *entries; /* sorted */
    size_t count;
    struct search_entry *scanned; /* `entries`, unless they are the linker's */
    uint64_t base;                /* of their `start`; in the linker's, of `record` too */

    /* What the CIE that was decoded last gives its FDEs. */
    Dwarf_Off cie_offset;
    struct fde common;
    uint8_t pointer_encoding;
};

struct fde_index {
    struct frame_table tables[TABLE_COUNT];
};

struct fde_index *fde_index_create(const struct elf_file *file)
{
    struct fde_index *index = NEW(struct fde_index);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        index->tables[i] = (struct frame_table){.file = file, .is_debug_frame = i == DEBUG_FRAME};
    return index;
}

void fde_index_destroy(struct fde_index *index)
{
    for (size_t i = 0; index && i < TABLE_COUNT; i++)
        free(index->tables[i].scanned);
    free(index);
}

/* A number in a DW_EH_PE_ encoding, without the base that the encoding's upper half names. */
static uint64_t read_encoded(struct bytes *bytes, uint8_t encoding)
{
    static const uint8_t sizes[8] = {[DW_EH_PE_absptr] = sizeof(Elf64_Addr),
                                     [DW_EH_PE_udata2] = 2,
                                     [DW_EH_PE_udata4] = 4,
                                     [DW_EH_PE_udata8] = 8};
    bool is_signed = encoding & DW_EH_PE_signed;
    if ((encoding & 7) == DW_EH_PE_uleb128)
        return is_signed ? (uint64_t)bytes_sleb(bytes) : bytes_uleb(bytes);
    size_t size = sizes[encoding & 7];
    bytes->failed |= size == 0;
    return is_signed ? (uint64_t)bytes_signed(bytes, size) : bytes_unsigned(bytes, size);
}

static struct bytes bytes_between(const void *start, const void *end)
{
    return (struct bytes){.at = start, .size = end > start ? (const char *)end - (const char *)start : 0};
}

/* Reads no further than `limit`. Where no record can follow, `next` is 0 or beyond the table. */
static bool read_record(const struct frame_table *table, Dwarf_Off offset, size_t limit, Dwarf_Off *next,
                        Dwarf_CFI_Entry *record)
{
    Elf_Data data = {.d_buf = (void *)table->records.at, .d_size = MIN(table->records.size, limit)};
    *next = 0;
    return offset < data.d_size &&
           dwarf_next_cfi(table->file->contents.at, &data, !table->is_debug_frame, offset, next, record) == 0;
}

static bool read_cie(struct frame_table *table, Dwarf_Off offset)
{
    if (table->common.cie_header.size > 0 && table->cie_offset == offset)
        return true;
    Dwarf_CFI_Entry record;
    if (!read_record(table, offset, offset + MAX_CIE_BYTES, &(Dwarf_Off){0}, &record) ||
        !dwarf_cfi_cie_p(&record))
        return false;
    const Dwarf_CIE *cie = &record.cie;
    struct bytes data = bytes_between(cie->augmentation_data, cie->initial_instructions);
    table->common.cie_header.size = 0;
    table->pointer_encoding = DW_EH_PE_absptr;
    for (const char *letter = cie->augmentation; *letter; letter++) {
        uint8_t encoding = strchr("LPR", *letter) ? bytes_unsigned(&data, 1) : 0;
        if (!strchr("zLPRS", *letter))
            return false;
        if (*letter == 'P')
            read_encoded(&data, encoding);
        else if (*letter == 'R')
            table->pointer_encoding = encoding;
    }
    table->cie_offset = offset;
    table->common = (struct fde){
        .signal_frame = strchr(cie->augmentation, 'S'),
        .cie_header = bytes_between(cie->augmentation - 1, cie->initial_instructions),
        .initial_instructions = bytes_between(cie->initial_instructions, cie->initial_instructions_end)};
    return true;
}

/* False for a CIE and for a damaged record. */
static bool read_fde(struct frame_table *table, Dwarf_Off offset, Dwarf_Off *next, struct fde *fde)
{
    Dwarf_CFI_Entry record;
    if (!read_record(table, offset, SIZE_MAX, next, &record) || dwarf_cfi_cie_p(&record) ||
        !read_cie(table, record.fde.CIE_pointer))
        return false;
    struct bytes fields = bytes_between(record.fde.start, record.fde.end);
    uint8_t encoding = table->pointer_encoding, base = encoding & 0xf0;
    *fde = table->common;
    fde->body = fields;
    fde->body_address = table->records_address + (fields.at - table->records.at);
    fde->start = read_encoded(&fields, encoding) + (base == DW_EH_PE_pcrel ? fde->body_address : 0);
    fde->end = fde->start + read_encoded(&fields, encoding);
    return !fields.failed && (base == DW_EH_PE_pcrel || base == DW_EH_PE_absptr);
}

static void set_records(struct frame_table *table, struct bytes records, uint64_t address)
{
    if (records.at != table->records.at)
        table->common = (struct fde){0};
    table->records = records;
    table->records_address = address;
}

static uint64_t entry_start(const struct frame_table *table, size_t position)
{
    return table->base + (uint64_t)table->entries[position].start;
}

static bool read_entry(struct frame_table *table, size_t position, struct fde *fde)
{
    uint64_t record = (uint64_t)table->entries[position].record;
    if (!table->scanned) {
        /* The file may have no section headers, so the record's segment stands in for .eh_frame. */
        const Elf64_Phdr *segment = elf_file_segment_at(table->file, table->base + record);
        if (!segment)
            return false;
        set_records(table, elf_file_bytes_at(table->file, segment->p_vaddr), segment->p_vaddr);
        record += table->base - segment->p_vaddr;
    }
    return read_fde(table, record, &(Dwarf_Off){0}, fde) && fde->start == entry_start(table, position);
}

static bool load_linker_table(struct frame_table *table)
{
    const Elf64_Phdr *segment = elf_file_segment(table->file, PT_GNU_EH_FRAME);
    if (!segment)
        return false;
    table->base = segment->p_vaddr;
    struct bytes rest = elf_file_bytes_at(table->file, table->base);
    struct bytes header = bytes_take(&rest, 4); /* the version, and the encodings of what follows */
    if (header.failed || header.at[0] != 1 || header.at[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    read_encoded(&rest, header.at[1]);
    table->count = read_encoded(&rest, header.at[2]);
    table->entries = (const struct search_entry *)rest.at;
    return !rest.failed && table->count > 0 && table->count <= rest.size / sizeof *table->entries &&
           read_entry(table, 0, &(struct fde){0});
}

static void load_section(struct frame_table *table)
{
    const struct elf_file *file = table->file;
    const struct elf_section *section = table->is_debug_frame ? elf_file_section(file, ".debug_frame")
                                                                    ?: elf_file_section(file, ".zdebug_frame")
                                                              : elf_file_section(file, ".eh_frame");
    set_records(table, section_contents(file, section), section ? section->header.sh_addr : 0);
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE(((const struct search_entry *)a)->start, ((const struct search_entry *)b)->start);
}

static void scan_section(struct frame_table *table)
{
    load_section(table);
    table->count = 0;
    Dwarf_Off offset = 0, next;
    do {
        struct fde fde;
        /* Entries for code that the linker dropped remain, at address 0. */
        if (read_fde(table, offset, &next, &fde) && fde.start && fde.start < fde.end &&
            elf_file_segment_at(table->file, fde.start)) {
            if (table->count == 0)
                table->base = fde.start;
            int64_t start = (int64_t)(fde.start - table->base);
            if (start == (int32_t)start)
                *APPEND(table->scanned, table->count) =
                    (struct search_entry){(int32_t)start, (int32_t)offset};
        }
    } while ((offset = next) && offset <= INT32_MAX);
    sort(table->scanned, table->count, sizeof *table->scanned, compare_entries);
    table->entries = table->scanned;
}

/* How many entries start at or before `address`. */
static size_t count_up_to(const struct frame_table *table, uint64_t address)
{
    return COUNT_LEADING(i, table->count, entry_start(table, i) <= address);
}

/* The last FDE that begins at or before the address. */
static bool find_before(struct frame_table *table, uint64_t address, struct fde *fde)
{
    if (!table->is_loaded && (table->is_debug_frame || !load_linker_table(table)))
        scan_section(table);
    table->is_loaded = true;
    size_t count = count_up_to(table, address);
    if (count == 0 || read_entry(table, count - 1, fde))
        return count > 0;
    if (table->scanned)
        return false;
    /* The linker's table is damaged, but the records may be sound. */
    scan_section(table);
    return find_before(table, address, fde);
}

bool fde_index_find(struct fde_index *index, uint64_t address, struct fde *fde)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        if (find_before(&index->tables[i], address, fde) && address < fde->end)
            return true;
    return false;
}

void fde_index_gap(struct fde_index *index, uint64_t address, uint64_t *start, uint64_t *end)
{
    for (struct frame_table *table = index->tables; table < index->tables + TABLE_COUNT; table++) {
        struct fde before;
        if (find_before(table, address, &before) && before.end <= address)
            *start = MAX(*start, before.end);
        size_t after = count_up_to(table, address);
        if (after < table->count)
            *end = MIN(*end, entry_start(table, after));
    }
}
