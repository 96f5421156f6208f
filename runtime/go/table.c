#include "runtime/go/table.h"

#include "base/memory.h"

/* A version's number, padding, and the sizes of the shortest instruction and of a pointer. */
#define MAGIC(version) ((version) | (uint64_t)MIN_INSTRUCTION_BYTES << 48 | (uint64_t)WORD_BYTES << 56)
#define MAGIC_1_18 MAGIC(0xfffffff0)
#define MAGIC_1_20 MAGIC(0xfffffff1)

enum { MAX_RELOCATED_CANDIDATES = 8 };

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

/* The section in which the header lies at some word; NULL in a file that is not Go's. */
static const struct elf_section *header_section(const struct elf_file *file)
{
    const struct elf_section *own =
        elf_file_section(file, ".gopclntab") ?: elf_file_section(file, ".data.rel.ro.gopclntab");
    /* An external linker merges the table of a position-independent program into another section. */
    return own || !elf_file_section(file, ".go.buildinfo") ? own : elf_file_section(file, ".data.rel.ro");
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

/* Its address, or 0. */
static uint64_t find_header(const struct elf_file *file, struct go_header *header)
{
    const struct elf_section *section = header_section(file);
    for (size_t at = 0; section && at < section->stored.size; at += WORD_BYTES) {
        uint64_t word = word_at(section->stored, at), address = section->header.sh_addr + at;
        if ((word == MAGIC_1_18 || word == MAGIC_1_20) &&
            read_header(elf_file_bytes_at(file, address), header))
            return address;
    }
    return 0;
}

/* moduledata begins with two known words: the addresses of the header and of the names. */
static bool find_module(const struct elf_file *file, const uint64_t first_words[2], uint64_t *module)
{
    const struct elf_section *section =
        elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata");
    const unsigned char *found =
        section ? memmem(section->stored.at, section->stored.size, first_words, 2 * sizeof *first_words)
                : NULL;
    for (size_t i = 0; found && i < GO_MODULE_WORDS; i++)
        module[i] = word_at(section->stored, found - section->stored.at + i * WORD_BYTES);
    return found;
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
    const struct elf_section *section = elf_file_section(file, ".rela.dyn");
    struct bytes rest = section ? section->stored : (struct bytes){0};
    Elf64_Rela first, field;
    for (int tried = 0; tried < MAX_RELOCATED_CANDIDATES && take_relocation(&rest, &first);) {
        if ((uint64_t)first.r_addend != first_words[0])
            continue;
        tried++;
        uint64_t words[GO_MODULE_WORDS] = {0};
        for (struct bytes fields = section->stored; take_relocation(&fields, &field);)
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

bool go_table_open(const struct elf_file *file, struct go_table *table)
{
    static const struct go_layout layout_1_18 = {40, 20, 12, 16}, layout_1_20 = {44, 16, 4, 8};
    struct go_header header;
    uint64_t address = find_header(file, &header);
    if (!address)
        return false;
    struct bytes bytes = elf_file_bytes_at(file, address);
    *table = (struct go_table){
        .layout = header.magic == MAGIC_1_18 ? &layout_1_18 : &layout_1_20,
        .names = bytes_from(bytes, header.names),
        .units = bytes_from(bytes, header.units),
        .files = bytes_from(bytes, header.files),
        .pc_tables = bytes_from(bytes, header.pc_tables),
        .functions = bytes_from(bytes, header.functions),
        .function_count = header.function_count,
    };
    const uint64_t first_words[] = {address, address + header.names};
    if (!find_module(file, first_words, table->module))
        find_relocated_module(file, first_words, table->module);
    table->text_address = text_address_in_module(file, table) ?: header.text_address;
    return table->text_address != 0;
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
    uint64_t low = 0, high = table->function_count, offset = address - table->text_address;
    if (offset < entry_numbered(table, low).start || offset >= entry_numbered(table, high).start)
        return (struct go_function){0};
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(entry_numbered(table, middle).start <= offset ? &low : &high) = middle;
    }
    return go_function_numbered(table, low);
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
