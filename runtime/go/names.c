/* Functions, lines and inlined calls for Go's code, from its table. */
#include "base/memory.h"
#include "runtime/go/table.h"
#include "symbols/demangle.h"
#include "symbols/pointer_map.h"
#include "symbols/read_error.h"

#include <stdlib.h>

enum { MAX_INLINE_DEPTH = 256, FUNCTIONS_CHECKED = 32 };

/* Places in the two lists that follow a _func. */
enum { PC_TABLE_OF_INLINES = 2, DATA_OF_INLINES = 3 };

struct go_names {
    struct name_source source;
    struct go_table table;
    struct bytes function_data; /* has the lists of inlined calls */
    struct intern_table *texts;
    struct pointer_map known; /* of struct symbol_function, by name */
    struct error read_error;
};

static void add_place(struct go_names *names, struct place_list *places, const char *name,
                      struct bytes record, uint64_t into_function)
{
    const struct go_table *table = &names->table;
    int32_t file = go_value_at(table, go_u32(record, GO_FUNCTION_FILES), into_function);
    int32_t line = go_value_at(table, go_u32(record, GO_FUNCTION_LINES), into_function);
    uint64_t in_units = 4 * ((uint64_t)go_u32(record, GO_FUNCTION_UNIT) + (uint32_t)file);
    const char *path =
        file >= 0 && line >= 0 ? bytes_string_at(table->files, go_u32(table->units, in_units)) : NULL;
    path = path ? intern_text(names->texts, path) : NULL;

    bool added;
    struct symbol_function *known = pointer_map_get(&names->known, name, sizeof *known, &added);
    if (added)
        *known = function_from_go_name(names->texts, name);
    known->file = known->file ?: path;
    *APPEND(places->items, places->count) = (struct symbol_place){*known, path, path ? line : 0};
}

/* What was inlined in one function. */
struct go_inlines {
    uint32_t indexes; /* the table that gives each instruction's call; 0 where there are none */
    uint32_t calls;   /* where their list is in the function data */
};

struct go_inlined_call {
    const char *name; /* NULL where there is no such call */
    uint32_t site;    /* the offset of an instruction whose line is that of the call */
};

static struct go_inlines inlines_of(const struct go_table *table, struct bytes record)
{
    size_t size = table->layout->function_size;
    uint64_t pc_table_count = go_u32(record, GO_FUNCTION_PC_TABLE_COUNT);
    if (pc_table_count <= PC_TABLE_OF_INLINES ||
        bytes_number_at(record, size - GO_FUNCTION_DATA_COUNT_FROM_END, 1) <= DATA_OF_INLINES)
        return (struct go_inlines){0};
    return (struct go_inlines){go_u32(record, size + 4 * PC_TABLE_OF_INLINES),
                               go_u32(record, size + 4 * (pc_table_count + DATA_OF_INLINES))};
}

static struct go_inlined_call call_at(const struct go_names *names, struct go_inlines inlines, uint32_t index)
{
    const struct go_layout *layout = names->table.layout;
    struct bytes call =
        bytes_slice(names->function_data, inlines.calls + index * layout->call_size, layout->call_size);
    return (struct go_inlined_call){call.size > 0 ? go_name_at(&names->table, go_u32(call, layout->call_name))
                                                  : NULL,
                                    go_u32(call, layout->call_site)};
}

/* Returns the offset of an instruction whose line is that of the outermost call, or UINT64_MAX. */
static uint64_t add_inlined_calls(struct go_names *names, struct place_list *places, struct bytes record,
                                  uint64_t into_function)
{
    struct go_inlines inlines = inlines_of(&names->table, record);
    /* A caller comes before its callees in the list. That check ends the loops that the compiler's data has
     * at a few instructions. */
    for (int32_t callee = INT32_MAX, index;
         (index = go_value_at(&names->table, inlines.indexes, into_function)) >= 0; callee = index) {
        struct go_inlined_call call = call_at(names, inlines, index);
        if (index >= callee || !call.name || places->count == MAX_INLINE_DEPTH)
            return UINT64_MAX;
        add_place(names, places, call.name, record, into_function);
        into_function = call.site;
    }
    return into_function;
}

static bool look_up(struct name_source *source, uint64_t address, struct place_list *places)
{
    struct go_names *names = (struct go_names *)source;
    struct go_function function = go_function_at(&names->table, address);
    if (!function.name)
        return false;
    places->start = function.start;
    places->end = function.end;
    add_place(names, places, function.name, function.record,
              add_inlined_calls(names, places, function.record, address - function.start));
    return true;
}

static uint64_t function_address(struct name_source *source, const char *name)
{
    const struct go_table *table = &((struct go_names *)source)->table;
    for (uint64_t index = 0; index < table->function_count; index++) {
        struct go_function function = go_function_numbered(table, index);
        if (function.name && strcmp(function.name, name) == 0)
            return function.start;
    }
    return 0;
}

/* Whether the first inlined call of a function has a name, and is made by that function's own code. The
 * table's first name does not count, since zeros would give it. */
static bool first_call_fits(const struct go_names *names, struct go_function function)
{
    const struct go_table *table = &names->table;
    struct go_inlines inlines = inlines_of(table, function.record);
    struct go_inlined_call call = call_at(names, inlines, 0);
    return call.name && call.name != go_name_at(table, 0) && call.site < function.end - function.start &&
           go_value_at(table, inlines.indexes, call.site) < 0;
}

/* Finds moduledata.gofunc: it is the word at whose address the inlined calls of nearly all functions fit. */
static bool find_function_data(struct go_names *names, const struct elf_file *file)
{
    const struct go_table *table = &names->table;
    struct go_function checked[FUNCTIONS_CHECKED];
    size_t count = 0;
    for (uint64_t index = 0; index < table->function_count && count < FUNCTIONS_CHECKED; index++) {
        checked[count] = go_function_numbered(table, index);
        count += inlines_of(table, checked[count].record).indexes != 0;
    }
    for (size_t word = 0; word < GO_MODULE_WORDS; word++) {
        names->function_data = elf_file_bytes_at(file, table->module[word]);
        size_t fitting = 0;
        for (size_t i = 0; i < count; i++)
            fitting += first_call_fits(names, checked[i]);
        if (4 * fitting >= 3 * count)
            return true;
    }
    names->function_data = (struct bytes){0};
    return false;
}

static const char *advise(struct name_source *source)
{
    const char *read_error = ((struct go_names *)source)->read_error.message;
    return *read_error ? read_error : NULL;
}

static void destroy(struct name_source *source)
{
    pointer_map_clear(&((struct go_names *)source)->known, NULL);
    free(source);
}

struct name_source *go_open_names(const struct name_source_input *module)
{
    struct go_names names = {.source = {.lookup = look_up,
                                        .advice = advise,
                                        .destroy = destroy,
                                        .function_address = function_address},
                             .texts = module->texts};
    if (!module->image || !go_table_open(module->image, &names.table))
        return NULL;
    if (!find_function_data(&names, module->image))
        read_error_note(&names.read_error, "inlined calls", module->image->path,
                        "Go's table is damaged, or of an unknown version");
    return duplicate(&names, sizeof names);
}
