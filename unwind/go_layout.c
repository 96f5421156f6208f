#include "unwind/go_layout.h"

#include "base/memory.h"
#include "elf/compression.h"

enum { WORD = 8, FUNCTION_ENTRY_BYTES = 8, MAX_RELOCATED_CANDIDATES = 8 };

/* The section in which the table begins at some word; NULL if it is no Go program. */
static const struct elf_section *table_section(const struct elf_file *file)
{
    const struct elf_section *own =
        elf_file_section(file, ".gopclntab") ?: elf_file_section(file, ".data.rel.ro.gopclntab");
    /* An external linker merges the table of a position-independent program into another section. */
    return own || !elf_file_section(file, ".go.buildinfo") ? own : elf_file_section(file, ".data.rel.ro");
}

typedef bool word_test(const struct elf_file *file, uint64_t address, uint64_t word,
                       struct go_location *location);

static bool find_word(const struct elf_file *file, const struct elf_section *section, word_test *test,
                      struct go_location *location)
{
    if (!section)
        return false;
    uint64_t words[1024];
    size_t got = 1;
    for (uint64_t at = 0; got > 0 && at < section->stored.size; at += sizeof words) {
        got = elf_file_read(file, section->header.sh_addr + at, words, sizeof words) / WORD;
        for (size_t i = 0; i < got; i++)
            if (test(file, section->header.sh_addr + at + i * WORD, words[i], location))
                return true;
    }
    return false;
}

static bool is_header(const struct elf_file *file, uint64_t address, uint64_t word,
                      struct go_location *location)
{
    struct go_header *header = &location->header;
    if ((word != GO_MAGIC_1_18 && word != GO_MAGIC_1_20) ||
        elf_file_read(file, address, header, sizeof *header) != sizeof *header)
        return false;
    location->address = address;
    return header->names < header->functions && header->functions < file->size &&
           header->function_count > 0 &&
           header->function_count < (file->size - header->functions) / FUNCTION_ENTRY_BYTES;
}

/* moduledata begins with the addresses of the header and of the names. */
static bool keep_if_module(const uint64_t words[GO_MODULE_WORDS], struct go_location *location)
{
    if (words[0] != location->address || words[1] != location->address + location->header.names)
        return false;
    memcpy(location->module, words, sizeof location->module);
    return true;
}

static bool is_module(const struct elf_file *file, uint64_t address, uint64_t word,
                      struct go_location *location)
{
    if (word != location->address)
        return false;
    uint64_t words[GO_MODULE_WORDS] = {0};
    elf_file_read(file, address, words, sizeof words);
    return keep_if_module(words, location);
}

static bool take_relocation(struct bytes *relocations, Elf64_Rela *relocation)
{
    struct bytes next = bytes_take(relocations, sizeof *relocation);
    if (next.size)
        memcpy(relocation, next.at, next.size);
    return next.size > 0;
}

/* In a position-independent program, lld writes addresses only into the relocations. */
static void find_relocated_module(const struct elf_file *file, struct go_location *location)
{
    const struct bytes all = section_contents(file, elf_file_section(file, ".rela.dyn"));
    struct bytes rest = all;
    Elf64_Rela first, field;
    for (int tried = 0; tried < MAX_RELOCATED_CANDIDATES && take_relocation(&rest, &first);) {
        if ((uint64_t)first.r_addend != location->address)
            continue;
        tried++;
        uint64_t words[GO_MODULE_WORDS] = {0};
        for (struct bytes fields = all; take_relocation(&fields, &field);)
            if (field.r_offset - first.r_offset < sizeof words && ELF64_R_SYM(field.r_info) == STN_UNDEF)
                words[(field.r_offset - first.r_offset) / WORD] = field.r_addend;
        if (keep_if_module(words, location))
            return;
    }
}

static uint32_t function_offset(const struct elf_file *file, const struct go_location *location,
                                uint64_t index)
{
    uint32_t offset = 0;
    elf_file_read(file, location->address + location->header.functions + index * FUNCTION_ENTRY_BYTES,
                  &offset, sizeof offset);
    return offset;
}

/* The address that the functions' offsets count from, or 0. It is not that of .text where C code comes first.
 * The runtime itself checks that minpc and maxpc, two neighbours in moduledata, bound the functions. */
static uint64_t text_address_in_module(const struct elf_file *file, const struct go_location *location)
{
    uint32_t first = function_offset(file, location, 0);
    uint32_t end = function_offset(file, location, location->header.function_count);
    for (const uint64_t *word = location->module; word + 1 < location->module + GO_MODULE_WORDS; word++) {
        const Elf64_Phdr *segment =
            word[1] - word[0] == end - first ? elf_file_segment_at(file, *word) : NULL;
        if (segment && segment->p_flags & PF_X)
            return *word - first;
    }
    return 0;
}

bool go_locate(const struct elf_file *file, struct go_location *location)
{
    *location = (struct go_location){0};
    if (!find_word(file, table_section(file), is_header, location))
        return false;
    if (!find_word(file, elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata"),
                   is_module, location))
        find_relocated_module(file, location);
    location->header.text_address = text_address_in_module(file, location) ?: location->header.text_address;
    return location->header.text_address != 0;
}

/* Pairs of varints: a zigzag change of the value, and for how many bytes of code it then holds. */
int32_t go_value_at(struct bytes pairs, uint64_t into_function)
{
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; pairs.size > 0;) {
        uint32_t change = bytes_uleb(&pairs), length = bytes_uleb(&pairs);
        if (change == 0 && (end > 0 || length == 0))
            break;
        value += change >> 1 ^ -(change & 1);
        if ((end += length) > into_function)
            return (int32_t)value;
    }
    return -1;
}
