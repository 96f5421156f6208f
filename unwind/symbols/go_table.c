#include "unwind/symbols/go_table.h"

#include "base/memory.h"
#include "unwind/go_layout.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/memo.h"

#include <stdlib.h>

enum { WORD = 8, MAX_INLINE_DEPTH = 256 };

/* Offsets into the runtime's structures: moduledata and _func. */
enum {
    MODULE_TEXT = 22 * WORD,
    FUNCTION_NAME = 4,
    FUNCTION_FILES = 20,
    FUNCTION_LINES = 24,
    FUNCTION_PC_TABLE_COUNT = 28,
    FUNCTION_UNIT = 32,
};

/* Places in the two lists that follow a _func. */
enum { PC_TABLE_OF_INLINES = 2, DATA_OF_INLINES = 3 };

/* What differs between versions. */
struct layout {
    size_t module_function_data;
    size_t function_size;
    size_t call_size, call_name, call_site;
};

static const struct layout layout_1_18 = {38 * WORD, 40, 20, 12, 16}, layout_1_20 = {40 * WORD, 44, 16, 4, 8};

struct go_table {
    const struct layout *layout;
    struct bytes names, units, files, pc_tables, functions, function_data;
    uint64_t text, function_count;
    struct intern_table *texts;
    struct memo known; /* of struct symbol_function, by name */
};

static uint32_t u32_at(struct bytes bytes, uint64_t offset)
{
    return bytes_number_at(bytes, offset, 4);
}

static uint64_t word_at(struct bytes bytes, uint64_t offset)
{
    return bytes_number_at(bytes, offset, WORD);
}

static struct bytes search(struct bytes bytes, const void *wanted, size_t size)
{
    const unsigned char *found = bytes.size > 0 ? memmem(bytes.at, bytes.size, wanted, size) : NULL;
    return found ? bytes_from(bytes, found - bytes.at) : (struct bytes){0};
}

/* The runtime's moduledata begins with the addresses of the header and of the names. */
static struct bytes find_module(const struct elf_image *file, uint64_t header_address,
                                const struct go_header *header)
{
    const struct elf_section *data =
        elf_image_section(file, ".go.module") ?: elf_image_section(file, ".noptrdata");
    uint64_t beginning[] = {header_address, header_address + header->names};
    return data ? search(data->stored, beginning, sizeof beginning) : (struct bytes){0};
}

static bool read_header(struct go_table *table, const struct elf_image *file, uint64_t address,
                        struct bytes bytes)
{
    struct go_header header;
    memcpy(&header, bytes.at, sizeof header);
    if (!go_header_is_valid(&header, bytes.size))
        return false;
    table->layout = header.magic == GO_MAGIC_1_18 ? &layout_1_18 : &layout_1_20;
    table->function_count = header.function_count;
    table->names = bytes_from(bytes, header.names);
    table->units = bytes_from(bytes, header.units);
    table->files = bytes_from(bytes, header.files);
    table->pc_tables = bytes_from(bytes, header.pc_tables);
    table->functions = bytes_from(bytes, header.functions);
    struct bytes module = find_module(file, address, &header);
    table->text = word_at(module, MODULE_TEXT) ?: header.text_address;
    if (module.size > 0)
        table->function_data = elf_image_bytes_at(file, word_at(module, table->layout->module_function_data));
    return table->text != 0;
}

static bool has_section(void *file, const char *name)
{
    return elf_image_section(file, name);
}

static bool find_header(struct go_table *table, const struct elf_image *file)
{
    const char *name = go_section_name(has_section, (void *)file);
    const struct elf_section *section = name ? elf_image_section(file, name) : NULL;
    for (size_t at = 0; section && at + sizeof(struct go_header) <= section->stored.size; at += WORD)
        if (go_is_magic(word_at(section->stored, at)) &&
            read_header(table, file, section->header.sh_addr + at, bytes_from(section->stored, at)))
            return true;
    return false;
}

struct go_table *go_table_create(const struct elf_image *file, struct intern_table *texts)
{
    struct go_table table = {.texts = texts};
    return find_header(&table, file) ? duplicate(&table, sizeof table) : NULL;
}

void go_table_destroy(struct go_table *table)
{
    if (table)
        memo_clear(&table->known, NULL);
    free(table);
}

static int32_t value_at(const struct go_table *table, uint32_t table_offset, uint64_t into_function)
{
    return table_offset ? go_value_at(bytes_from(table->pc_tables, table_offset), into_function) : -1;
}

/* NULL unless a name begins there. */
static const char *name_at(const struct go_table *table, uint32_t offset)
{
    const char *name = bytes_string_at(table->names, offset);
    return name && *name && (offset == 0 || name[-1] == '\0') ? name : NULL;
}

static void add_place(struct go_table *table, struct places *places, const char *name, struct bytes function,
                      uint64_t into_function)
{
    int32_t file = value_at(table, u32_at(function, FUNCTION_FILES), into_function);
    int32_t line = value_at(table, u32_at(function, FUNCTION_LINES), into_function);
    uint64_t in_units = 4 * ((uint64_t)u32_at(function, FUNCTION_UNIT) + (uint32_t)file);
    const char *path =
        file >= 0 && line >= 0 ? bytes_string_at(table->files, u32_at(table->units, in_units)) : NULL;
    path = path ? intern_text(table->texts, path) : NULL;

    bool added;
    struct symbol_function *known = memo_record(&table->known, name, sizeof *known, &added);
    if (added)
        *known = function_from_go_name(table->texts, name);
    known->file = known->file ?: path;
    *APPEND(places->items, places->count) = (struct symbol_place){*known, path, path ? line : 0};
}

/* Returns the offset of an instruction whose line is that of the outermost call, or UINT64_MAX. */
static uint64_t add_inlined_calls(struct go_table *table, struct places *places, struct bytes function,
                                  uint64_t into_function)
{
    const struct layout *layout = table->layout;
    uint64_t pc_table_count = u32_at(function, FUNCTION_PC_TABLE_COUNT);
    if (pc_table_count <= PC_TABLE_OF_INLINES ||
        bytes_number_at(function, layout->function_size - 1, 1) <= DATA_OF_INLINES)
        return into_function;
    struct bytes lists = bytes_from(function, layout->function_size);
    struct bytes calls =
        bytes_from(table->function_data, u32_at(lists, 4 * (pc_table_count + DATA_OF_INLINES)));
    /* Callers come first in the list. At a few instructions the compiler's data goes round in a circle. */
    for (int32_t callee = INT32_MAX; places->count < MAX_INLINE_DEPTH;) {
        int32_t index = value_at(table, u32_at(lists, 4 * PC_TABLE_OF_INLINES), into_function);
        if (index >= callee)
            return UINT64_MAX;
        callee = index;
        struct bytes call = bytes_slice(calls, (uint32_t)index * layout->call_size, layout->call_size);
        const char *name =
            index >= 0 && call.size > 0 ? name_at(table, u32_at(call, layout->call_name)) : NULL;
        if (!name)
            break;
        add_place(table, places, name, function, into_function);
        into_function = u32_at(call, layout->call_site);
    }
    return into_function;
}

/* `functions` begins with a sorted pair for each, its start and where its _func is, and one for the end. */
static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    return table->text + u32_at(table->functions, WORD * index);
}

bool go_table_lookup(struct go_table *table, uint64_t address, struct places *places)
{
    uint64_t low = 0, high = table->function_count;
    if (address < start_of(table, low) || address >= start_of(table, high))
        return false;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(start_of(table, middle) <= address ? &low : &high) = middle;
    }
    struct bytes function = bytes_from(table->functions, u32_at(table->functions, WORD * low + 4));
    const char *name = function.size > 0 ? name_at(table, u32_at(function, FUNCTION_NAME)) : NULL;
    if (!name)
        return false;
    places->start = start_of(table, low);
    places->end = start_of(table, high);
    add_place(table, places, name, function,
              add_inlined_calls(table, places, function, address - places->start));
    return true;
}
