/* libdw takes only an ELF file, so it is given one that holds a copy of the FDE and its CIE. Given the real
 * file, it would read and keep every FDE up to the one sought unless .eh_frame_hdr comes before .eh_frame,
 * take an FDE of dropped code for live code, and inflate all debug sections to reach .debug_frame. */
#include "unwind/cfi_row.h"

#include "arch/registers.h"
#include "base/memory.h"

#include <dwarf.h>
#include <stdlib.h>

enum { NAMES_SECTION = 1, RECORDS_SECTION, SECTION_COUNT, MAX_FDE_BYTES = 4 << 20 };
#define SECTION_NAMES "\0.eh_frame"

struct one_fde_file {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[sizeof SECTION_NAMES];
    unsigned char records[];
};

/* With this header, a record from .debug_frame becomes one of .eh_frame. */
struct record_header {
    uint32_t length, distance_to_cie;
};

static unsigned char *put_record_header(unsigned char *at, size_t body_size, size_t distance_to_cie)
{
    struct record_header header = {sizeof header.distance_to_cie + body_size, distance_to_cie};
    return mempcpy(at, &header, sizeof header);
}

/* Returns where the FDE's body is to follow. */
static unsigned char *put_cie(unsigned char *records, const struct fde *fde)
{
    unsigned char *body = records + sizeof(struct record_header);
    unsigned char *at = mempcpy(body, fde->cie_header.at, fde->cie_header.size);
    /* libdw's own defaults vary with its version, and some call a preserved register undefined. */
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        at = mempcpy(at, (unsigned char[]){DW_CFA_same_value, number}, 2);
    at = mempcpy(at, fde->initial_instructions.at, fde->initial_instructions.size);
    put_record_header(records, at - body, 0);
    return put_record_header(at, fde->body.size, at - records + sizeof(uint32_t));
}

struct cfi_row cfi_row_read(const struct fde *fde, uint64_t address)
{
    if (fde->body.size > MAX_FDE_BYTES)
        return (struct cfi_row){0};
    size_t size = 2 * sizeof(struct record_header) + fde->cie_header.size + 2 * REGISTER_COUNT +
                  fde->initial_instructions.size + fde->body.size;
    struct one_fde_file *file = allocate(1, sizeof *file + size + 1);
    /* Up to 0.188, libdw takes a missing last operand from the byte after the record. With this byte, that
     * operand is invalid. */
    file->records[size] = 0xff;
    unsigned char *body = put_cie(file->records, fde);
    memcpy(body, fde->body.at, fde->body.size);
    memcpy(file->names, SECTION_NAMES, sizeof file->names);
    file->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_machine = ELF_MACHINE,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct one_fde_file, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = NAMES_SECTION,
    };
    file->sections[NAMES_SECTION] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                 .sh_offset = offsetof(struct one_fde_file, names),
                                                 .sh_size = sizeof file->names};
    file->sections[RECORDS_SECTION] = (Elf64_Shdr){.sh_name = 1,
                                                   .sh_type = SHT_PROGBITS,
                                                   .sh_addr = fde->body_address - (body - file->records),
                                                   .sh_offset = offsetof(struct one_fde_file, records),
                                                   .sh_size = size};
    elf_version(EV_CURRENT);
    struct cfi_row row = {.memory = file, .elf = elf_memory((char *)file, sizeof *file + size)};
    row.table = dwarf_getcfi_elf(row.elf);
    if (dwarf_cfi_addrframe(row.table, address, &row.frame) != 0)
        row.frame = NULL;
    return row;
}

void cfi_row_clear(struct cfi_row *row)
{
    free(row->frame);
    dwarf_cfi_end(row->table);
    elf_end(row->elf);
    free(row->memory);
}
