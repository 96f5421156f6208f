#include "elf/dynamic_symbols.h"

#include "base/memory.h"

static uint64_t dynamic_value(const struct elf_file *file, uint64_t wanted_tag)
{
    const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
    struct bytes entries =
        segment ? bytes_slice(file->contents, segment->p_offset, segment->p_filesz) : (struct bytes){0};
    for (uint64_t tag; (tag = bytes_unsigned(&entries, sizeof tag)) != DT_NULL;) {
        uint64_t value = bytes_unsigned(&entries, sizeof value);
        if (tag == wanted_tag)
            return value;
    }
    return 0;
}

static struct bytes dynamic_table(const struct elf_file *file, uint64_t tag)
{
    uint64_t address = dynamic_value(file, tag);
    return address ? elf_file_bytes_at(file, address) : (struct bytes){0};
}

/* The hashed symbols come last, in chains whose final word is odd. */
static uint64_t count_from_gnu_hash(struct bytes hash)
{
    uint64_t bucket_count = bytes_unsigned(&hash, 4), first_hashed = bytes_unsigned(&hash, 4);
    uint64_t filter_words = bytes_unsigned(&hash, 4), last = 0;
    bytes_take(&hash, 4 + 8 * filter_words);
    for (struct bytes buckets = bytes_take(&hash, 4 * bucket_count); buckets.size > 0;) {
        uint64_t first_in_chain = bytes_unsigned(&buckets, 4);
        last = MAX(last, first_in_chain);
    }
    if (last < first_hashed)
        return first_hashed;
    hash = bytes_from(hash, 4 * (last - first_hashed));
    while (hash.size > 0 && bytes_unsigned(&hash, 4) % 2 == 0)
        last++;
    return last + 1;
}

struct symbol_arrays dynamic_symbols(const struct elf_file *file)
{
    const struct elf_section *section = elf_file_section_of_type(file, SHT_DYNSYM);
    struct bytes versions = dynamic_table(file, DT_VERSYM);
    if (section)
        return (struct symbol_arrays){section->stored, elf_file_linked_bytes(file, section), versions};
    uint64_t count = bytes_number_at(dynamic_table(file, DT_HASH), 4, 4)
                         ?: count_from_gnu_hash(dynamic_table(file, DT_GNU_HASH));
    return (struct symbol_arrays){
        .symbols = bytes_slice(dynamic_table(file, DT_SYMTAB), 0, count * sizeof(Elf64_Sym)),
        .names = bytes_slice(dynamic_table(file, DT_STRTAB), 0, dynamic_value(file, DT_STRSZ)),
        .versions = versions,
    };
}

struct bytes dynamic_relocations(const struct elf_file *file)
{
    return bytes_slice(dynamic_table(file, DT_RELA), 0, dynamic_value(file, DT_RELASZ));
}
