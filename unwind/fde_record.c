#include "unwind/fde_record.h"

#include "base/memory.h"

#include <dwarf.h>
#include <stdlib.h>

enum { USUAL_RECORD_BYTES = 256, MAX_RECORD_BYTES = 4 << 20 };
/* A CIE may be decoded again for each FDE. Compilers write some 30 bytes. */
enum { MAX_CIE_BYTES = 1024 };

struct record {
    struct bytes body; /* what follows the id */
    uint64_t body_offset, next_offset, cie_offset;
    bool is_cie;
};

static uint64_t read_encoded_value(struct bytes *bytes, uint8_t format)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    if (format == DW_EH_PE_uleb128)
        return bytes_uleb(bytes);
    if (format == DW_EH_PE_sleb128)
        return (uint64_t)bytes_sleb(bytes);
    size_t size = sizes[format & 7];
    bytes->failed |= size == 0;
    return format & DW_EH_PE_signed ? (uint64_t)bytes_signed(bytes, size) : bytes_unsigned(bytes, size);
}

uint64_t encoded_pointer_read(struct bytes *bytes, uint8_t encoding, uint64_t address)
{
    uint8_t base = encoding & 0xf0;
    bytes->failed |= base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel;
    return read_encoded_value(bytes, encoding & 0x0f) + (base == DW_EH_PE_pcrel ? address : 0);
}

/* At least `size` bytes from `offset` on, if there are that many. */
static struct bytes fetch(const struct frame_section *section, uint64_t offset, size_t size,
                          unsigned char **buffer)
{
    struct bytes rest = section->contents;
    if (rest.size) {
        bytes_take(&rest, offset);
        return rest;
    }
    *buffer = reallocate(*buffer, size, 1);
    size = elf_file_read(section->file, section->address + offset, *buffer, size);
    return (struct bytes){.at = *buffer, .size = size};
}

static bool read_record(const struct frame_section *section, uint64_t offset, size_t limit,
                        unsigned char **buffer, struct record *record)
{
    struct bytes bytes = fetch(section, offset, USUAL_RECORD_BYTES, buffer);
    uint64_t length = bytes_unsigned(&bytes, 4);
    bool wide = length == UINT32_MAX;
    if (wide)
        length = bytes_unsigned(&bytes, 8);
    if (length == 0 || length > limit)
        return false;
    uint64_t id_offset = offset + (wide ? 12 : 4);
    if (length > bytes.size)
        bytes = fetch(section, id_offset, length, buffer);

    size_t id_size = wide ? 8 : 4;
    record->body = bytes_take(&bytes, length);
    uint64_t id = bytes_unsigned(&record->body, id_size);
    record->body_offset = id_offset + id_size;
    record->next_offset = id_offset + length;
    record->is_cie = section->is_debug_frame ? sign_extend(id, 8 * id_size) == -1 : id == 0;
    record->cie_offset = section->is_debug_frame ? id : id_offset - id;
    return !record->body.failed;
}

static bool read_augmentation(struct frame_section *section, const char *letters, struct bytes *body)
{
    section->pointer_encoding = DW_EH_PE_absptr;
    section->has_augmentation = *letters == 'z';
    if (!section->has_augmentation) {
        section->common.signal_frame = *letters == 'S';
        return *letters == '\0' || strcmp(letters, "S") == 0;
    }
    struct bytes data = bytes_take(body, bytes_uleb(body));
    while (*++letters) {
        if (*letters == 'R')
            section->pointer_encoding = (uint8_t)bytes_unsigned(&data, 1);
        else if (*letters == 'L')
            bytes_take(&data, 1);
        else if (*letters == 'P')
            read_encoded_value(&data, bytes_unsigned(&data, 1) & 0x0f);
        else if (*letters == 'S')
            section->common.signal_frame = true;
        else
            return false;
    }
    return !data.failed;
}

static bool read_cie(struct frame_section *section, uint64_t offset)
{
    struct record cie;
    if (!read_record(section, offset, MAX_CIE_BYTES, &section->cie_buffer, &cie) || !cie.is_cie)
        return false;
    uint64_t version = bytes_unsigned(&cie.body, 1);
    const char *augmentation = bytes_text(&cie.body);
    if (version >= 4)
        bytes_take(&cie.body, 2); /* the sizes of an address and a segment selector */
    section->common = (struct fde){.code_alignment = bytes_uleb(&cie.body)};
    section->common.data_alignment = bytes_sleb(&cie.body);
    section->common.return_column = version == 1 ? bytes_unsigned(&cie.body, 1) : bytes_uleb(&cie.body);
    bool understood = read_augmentation(section, augmentation, &cie.body);
    section->common.initial_instructions = cie.body;
    return understood && !cie.body.failed;
}

bool fde_record_read(struct frame_section *section, uint64_t offset, struct fde *fde, uint64_t *next)
{
    struct record record;
    bool whole = read_record(section, offset, MAX_RECORD_BYTES, &section->fde_buffer, &record);
    *next = whole ? record.next_offset : 0;
    if (!whole || record.is_cie)
        return false;
    if (!section->has_cie || section->cie_offset != record.cie_offset)
        section->has_cie = read_cie(section, section->cie_offset = record.cie_offset);
    if (!section->has_cie)
        return false;

    struct bytes *body = &record.body;
    *fde = section->common;
    fde->start = encoded_pointer_read(body, section->pointer_encoding, section->address + record.body_offset);
    fde->end = fde->start + read_encoded_value(body, section->pointer_encoding & 0x0f);
    if (section->has_augmentation)
        bytes_take(body, bytes_uleb(body));
    fde->instructions = *body;
    return !body->failed;
}

void frame_section_clear(struct frame_section *section)
{
    free(section->fde_buffer);
    free(section->cie_buffer);
    *section = (struct frame_section){0};
}
