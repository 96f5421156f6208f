#include "runtime/go/table.h"

#include "base/memory.h"
#include "elf/dynamic_symbols.h"

/* A version's number, padding, and the sizes of the shortest instruction and of a pointer. */
#define MAGIC(version) ((version) | (uint64_t)MIN_INSTRUCTION_BYTES << 48 | (uint64_t)WORD_BYTES << 56)
#define MAGIC_1_18 MAGIC(0xfffffff0)
#define MAGIC_1_20 MAGIC(0xfffffff1)

enum { MAX_HEADER_CANDIDATES = 8, MAX_RELOCATED_CANDIDATES = 8 };

/* The runtime's pcHeader. Since Go 1.26, files leave `text_address` out. */
struct go_header {
    uint64_t magic, function_count, file_count, text_address;
    uint64_t names, units, files, pc_tables, functions; /* from the header's own address */
};

/* `functions` begins with one of these for each function, sorted, and one more for the end of the last. */
struct go_function_entry {
    uint32_t start, record;
};

static uint64_t word_at(struct bytes bytes, uint64_t offset)
{
    return bytes_number_at(bytes, offset, WORD_BYTES);
}

/* A part of the file to search. */
struct area {
    struct bytes bytes;
    uint64_t address;
};

/* Area 0 is that section. A file without section headers has an area for each segment. May be empty. */
static struct area area_numbered(const struct elf_file *file, const struct elf_section *section, size_t index)
{
    const Elf64_Phdr *segment = &file->segments[index];
    if (file->section_count == 0 && segment->p_type == PT_LOAD)
        return (struct area){elf_file_bytes_at(file, segment->p_vaddr), segment->p_vaddr};
    return section && index == 0 ? (struct area){section->stored, section->header.sh_addr} : (struct area){0};
}

/* Only Go has these sections, and no linker can drop the one with moduledata, as it can .go.buildinfo. */
static const struct elf_section *module_section(const struct elf_file *file)
{
    return elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata");
}

/* The section in which the header lies at some word; NULL in a file that is not Go's. */
static const struct elf_section *header_section(const struct elf_file *file)
{
    const struct elf_section *own =
        elf_file_section(file, ".gopclntab") ?: elf_file_section(file, ".data.rel.ro.gopclntab");
    /* An external linker merges the table of a position-independent program into another section. */
    return own || !module_section(file) ? own : elf_file_section(file, ".data.rel.ro");
}

static bool read_header(struct bytes bytes, struct go_header *header)
{
    if (bytes.size < sizeof *header)
        return false;
    memcpy(header, bytes.at, sizeof *header);
    return header->names < header->functions && header->functions < bytes.size &&
           header->function_count > 0 &&
           header->function_count < (bytes.size - header->functions) / sizeof(struct go_function_entry);
}

/* moduledata begins with two known words: the addresses of the header and of the names. */
static bool find_module(const struct elf_file *file, const uint64_t first_words[2], uint64_t *module)
{
    const struct elf_section *section = module_section(file);
    for (size_t index = 0; index < file->header.e_phnum; index++) {
        struct bytes bytes = area_numbered(file, section, index).bytes;
        const unsigned char *found =
            bytes.size ? memmem(bytes.at, bytes.size, first_words, 2 * sizeof *first_words) : NULL;
        for (size_t i = 0; found && i < GO_MODULE_WORDS; i++)
            module[i] = word_at(bytes, found - bytes.at + i * WORD_BYTES);
        if (found)
            return true;
    }
    return false;
}

static bool take_relocation(struct bytes *relocations, Elf64_Rela *relocation)
{
    struct bytes next = bytes_take(relocations, sizeof *relocation);
    if (next.size)
        memcpy(relocation, next.at, next.size);
    return next.size > 0;
}

/* In a position-independent program, lld writes addresses only into the relocations. */
static void find_relocated_module(const struct elf_file *file, const uint64_t first_words[2],
                                  uint64_t *module)
{
    struct bytes all = dynamic_relocations(file), rest = all;
    Elf64_Rela first, field;
    for (int tried = 0; tried < MAX_RELOCATED_CANDIDATES && take_relocation(&rest, &first);) {
        if ((uint64_t)first.r_addend != first_words[0])
            continue;
        tried++;
        uint64_t words[GO_MODULE_WORDS] = {0};
        for (struct bytes fields = all; take_relocation(&fields, &field);)
            if (field.r_offset - first.r_offset < sizeof words && ELF64_R_SYM(field.r_info) == STN_UNDEF)
                words[(field.r_offset - first.r_offset) / WORD_BYTES] = field.r_addend;
        if (words[0] == first_words[0] && words[1] == first_words[1]) {
            memcpy(module, words, sizeof words);
            return;
        }
    }
}

static struct go_function_entry entry_numbered(const struct go_table *table, uint64_t index)
{
    struct bytes entry = bytes_from(table->functions, index * sizeof(struct go_function_entry));
    return (struct go_function_entry){go_u32(entry, 0), go_u32(entry, sizeof(uint32_t))};
}

/* The address that the functions' offsets count from, or 0. It is not that of .text where C code comes first.
 * moduledata has the bounds of the functions in two neighbouring words, minpc and maxpc. */
static uint64_t text_address_in_module(const struct elf_file *file, const struct go_table *table)
{
    uint32_t first = entry_numbered(table, 0).start, end = entry_numbered(table, table->function_count).start;
    for (const uint64_t *word = table->module; word + 1 < table->module + GO_MODULE_WORDS; word++) {
        const Elf64_Phdr *segment =
            word[1] - word[0] == end - first ? elf_file_segment_at(file, *word) : NULL;
        if (segment && segment->p_flags & PF_X)
            return *word - first;
    }
    return 0;
}

static bool open_at(const struct elf_file *file, uint64_t address, const struct go_header *header,
                    struct go_table *table)
{
    static const struct go_layout layout_1_18 = {40, 20, 12, 16}, layout_1_20 = {44, 16, 4, 8};
    struct bytes bytes = elf_file_bytes_at(file, address);
    *table = (struct go_table){
        .layout = header->magic == MAGIC_1_18 ? &layout_1_18 : &layout_1_20,
        .names = bytes_from(bytes, header->names),
        .units = bytes_from(bytes, header->units),
        .files = bytes_from(bytes, header->files),
        .pc_tables = bytes_from(bytes, header->pc_tables),
        .functions = bytes_from(bytes, header->functions),
        .function_count = header->function_count,
    };
    const uint64_t first_words[] = {address, address + header->names};
    if (!find_module(file, first_words, table->module))
        find_relocated_module(file, first_words, table->module);
    table->text_address = text_address_in_module(file, table);
    /* Outside its section, a table that no moduledata refers to may be that of an embedded program. */
    if (!table->text_address && file->section_count > 0)
        table->text_address = header->text_address;
    return table->text_address != 0;
}

bool go_table_open(const struct elf_file *file, struct go_table *table)
{
    const struct elf_section *section = header_section(file);
    struct go_header header;
    for (size_t index = 0, tried = 0; index < file->header.e_phnum; index++) {
        struct area area = area_numbered(file, section, index);
        for (size_t at = -area.address % WORD_BYTES; at < area.bytes.size && tried < MAX_HEADER_CANDIDATES;
             at += WORD_BYTES) {
            uint64_t word = word_at(area.bytes, at), address = area.address + at;
            if ((word != MAGIC_1_18 && word != MAGIC_1_20) ||
                !read_header(elf_file_bytes_at(file, address), &header))
                continue;
            if (open_at(file, address, &header, table))
                return true;
            tried++;
        }
    }
    return false;
}

struct go_function go_function_numbered(const struct go_table *table, uint64_t index)
{
    struct go_function_entry entry = entry_numbered(table, index);
    struct go_function function = {.start = table->text_address + entry.start,
                                   .end = table->text_address + entry_numbered(table, index + 1).start};
    struct bytes record = bytes_from(table->functions, entry.record);
    if (record.size > 0 && go_u32(record, GO_FUNCTION_START) == entry.start) {
        function.record = record;
        function.name = go_name_at(table, go_u32(record, GO_FUNCTION_NAME));
    }
    return function;
}

struct go_function go_function_at(const struct go_table *table, uint64_t address)
{
    uint64_t count = table->function_count, offset = address - table->text_address;
    if (offset < entry_numbered(table, 0).start || offset >= entry_numbered(table, count).start)
        return (struct go_function){0};
    return go_function_numbered(table,
                                COUNT_LEADING(i, count - 1, entry_numbered(table, i + 1).start <= offset));
}

const char *go_name_at(const struct go_table *table, uint32_t offset)
{
    const char *name = bytes_string_at(table->names, offset);
    return name && *name && (offset == 0 || name[-1] == '\0') ? name : NULL;
}

/* Such a table is pairs of varints: a zigzag change of the value, and for how much code it then holds. */
int32_t go_value_at(const struct go_table *table, uint32_t pc_table, uint64_t into_function)
{
    struct bytes pairs = pc_table ? bytes_from(table->pc_tables, pc_table) : (struct bytes){0};
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; pairs.size > 0;) {
        uint32_t change = bytes_uleb(&pairs), length = bytes_uleb(&pairs);
        if (change == 0 && (end > 0 || length == 0))
            break;
        value += change >> 1 ^ -(change & 1);
        if ((end += (uint64_t)length * MIN_INSTRUCTION_BYTES) > into_function)
            return (int32_t)value;
    }
    return -1;
}
