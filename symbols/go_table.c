#include "symbols/go_table.h"

#include "base/memory.h"
#include "symbols/demangle.h"
#include "symbols/memo.h"
#include "symbols/problem.h"
#include "unwind/go_layout.h"

#include <stdlib.h>

enum { WORD = 8, MAX_INLINE_DEPTH = 256, FUNCTIONS_CHECKED = 32 };

/* Offsets into the runtime's _func. */
enum {
    FUNCTION_START = 0,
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
    size_t function_size;
    size_t call_size, call_name, call_site;
};

static const struct layout layout_1_18 = {40, 20, 12, 16}, layout_1_20 = {44, 16, 4, 8};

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

/* `functions` begins with a sorted pair for each, its start and where its _func is, and one for the end. */
static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    return table->text + u32_at(table->functions, WORD * index);
}

/* Its _func; empty unless that agrees on where it starts. */
static struct bytes function_at(const struct go_table *table, uint64_t index)
{
    struct bytes function = bytes_from(table->functions, u32_at(table->functions, WORD * index + 4));
    return table->text + u32_at(function, FUNCTION_START) == start_of(table, index) ? function
                                                                                    : (struct bytes){0};
}

/* What was inlined in one function. */
struct inlines {
    uint32_t indexes; /* the table that gives each instruction's call; 0 where there are none */
    uint32_t calls;   /* where their list is in the function data */
};

struct inlined_call {
    const char *name; /* NULL where there is no such call */
    uint32_t site;    /* the offset of an instruction whose line is that of the call */
};

static struct inlines inlines_of(const struct go_table *table, struct bytes function)
{
    size_t size = table->layout->function_size;
    uint64_t pc_table_count = u32_at(function, FUNCTION_PC_TABLE_COUNT);
    if (pc_table_count <= PC_TABLE_OF_INLINES || bytes_number_at(function, size - 1, 1) <= DATA_OF_INLINES)
        return (struct inlines){0};
    return (struct inlines){u32_at(function, size + 4 * PC_TABLE_OF_INLINES),
                            u32_at(function, size + 4 * (pc_table_count + DATA_OF_INLINES))};
}

static struct inlined_call call_at(const struct go_table *table, struct inlines inlines, uint32_t index)
{
    const struct layout *layout = table->layout;
    struct bytes call =
        bytes_slice(table->function_data, inlines.calls + index * layout->call_size, layout->call_size);
    return (struct inlined_call){call.size > 0 ? name_at(table, u32_at(call, layout->call_name)) : NULL,
                                 u32_at(call, layout->call_site)};
}

/* Returns the offset of an instruction whose line is that of the outermost call, or UINT64_MAX. */
static uint64_t add_inlined_calls(struct go_table *table, struct places *places, struct bytes function,
                                  uint64_t into_function)
{
    struct inlines inlines = inlines_of(table, function);
    /* Callers come first in the list. At a few instructions the compiler's data goes round in a circle. */
    for (int32_t callee = INT32_MAX, index; (index = value_at(table, inlines.indexes, into_function)) >= 0;
         callee = index) {
        struct inlined_call call = call_at(table, inlines, index);
        if (index >= callee || !call.name || places->count == MAX_INLINE_DEPTH)
            return UINT64_MAX;
        add_place(table, places, call.name, function, into_function);
        into_function = call.site;
    }
    return into_function;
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
    struct bytes function = function_at(table, low);
    const char *name = function.size > 0 ? name_at(table, u32_at(function, FUNCTION_NAME)) : NULL;
    if (!name)
        return false;
    places->start = start_of(table, low);
    places->end = start_of(table, high);
    add_place(table, places, name, function,
              add_inlined_calls(table, places, function, address - places->start));
    return true;
}

/* Whether the first inlined call of a function has a name, and is made by that function's own code. Zeros
 * would pass for the first name. */
static bool first_call_fits(const struct go_table *table, uint64_t index)
{
    struct inlines inlines = inlines_of(table, function_at(table, index));
    struct inlined_call call = call_at(table, inlines, 0);
    return call.name && call.name != name_at(table, 0) &&
           call.site < start_of(table, index + 1) - start_of(table, index) &&
           value_at(table, inlines.indexes, call.site) < 0;
}

/* moduledata.gofunc is the address at which the inlined calls of nearly all functions make sense. */
static bool find_function_data(struct go_table *table, const struct elf_file *file,
                               const uint64_t module[GO_MODULE_WORDS])
{
    uint64_t checked[FUNCTIONS_CHECKED];
    size_t count = 0;
    for (uint64_t index = 0; index < table->function_count && count < FUNCTIONS_CHECKED; index++)
        if (inlines_of(table, function_at(table, index)).indexes)
            checked[count++] = index;
    for (size_t word = 0; word < GO_MODULE_WORDS; word++) {
        table->function_data = elf_file_bytes_at(file, module[word]);
        size_t fitting = 0;
        for (size_t i = 0; i < count; i++)
            fitting += first_call_fits(table, checked[i]);
        if (4 * fitting >= 3 * count)
            return true;
    }
    table->function_data = (struct bytes){0};
    return false;
}

struct go_table *go_table_create(const struct elf_file *file, struct intern_table *texts,
                                 struct error *problem)
{
    struct go_location location;
    if (!go_locate(file, &location))
        return NULL;
    const struct go_header *header = &location.header;
    struct bytes bytes = elf_file_bytes_at(file, location.address);
    struct go_table table = {
        .layout = header->magic == GO_MAGIC_1_18 ? &layout_1_18 : &layout_1_20,
        .names = bytes_from(bytes, header->names),
        .units = bytes_from(bytes, header->units),
        .files = bytes_from(bytes, header->files),
        .pc_tables = bytes_from(bytes, header->pc_tables),
        .functions = bytes_from(bytes, header->functions),
        .text = header->text_address,
        .function_count = header->function_count,
        .texts = texts,
    };
    if (!find_function_data(&table, file, location.module))
        note_unreadable(problem, "inlined calls", file->path,
                        "Go's table is damaged, or of an unknown version");
    return duplicate(&table, sizeof table);
}

void go_table_destroy(struct go_table *table)
{
    if (table)
        memo_clear(&table->known, NULL);
    free(table);
}
