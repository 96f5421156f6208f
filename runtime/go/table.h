/* The table of functions that Go's runtime keeps for its own tracebacks (pclntab), as of Go 1.18. Stripping
 * leaves it. */
#pragma once

#include "runtime/runtime.h"

enum { GO_MODULE_WORDS = 64 };

/* What differs between versions: the size of a _func, and the size and fields of an inlined call. */
struct go_layout {
    size_t function_size;
    size_t call_size, call_name, call_site;
};

struct go_table {
    const struct go_layout *layout;
    struct bytes names, units, files, pc_tables, functions;
    uint64_t text_address, function_count;
    /* The start of the runtime's moduledata, or zeros. Its fields move between versions that have the same
     * magic, so each is found by what it holds. */
    uint64_t module[GO_MODULE_WORDS];
};

/* Offsets into the runtime's _func. */
enum {
    GO_FUNCTION_START = 0,
    GO_FUNCTION_NAME = 4,
    GO_FUNCTION_FRAME_SIZES = 16,
    GO_FUNCTION_FILES = 20,
    GO_FUNCTION_LINES = 24,
    GO_FUNCTION_PC_TABLE_COUNT = 28,
    GO_FUNCTION_UNIT = 32,
    GO_FUNCTION_FLAGS_FROM_END = 3,
    GO_FUNCTION_DATA_COUNT_FROM_END = 1,
};

struct go_function {
    uint64_t start, end;
    struct bytes record; /* its _func, and all that follows; empty where that is damaged */
    const char *name;    /* or NULL */
};

/* False for a file without a table that can be used. The table borrows from `file`. */
bool go_table_open(const struct elf_file *file, struct go_table *table);
struct go_function go_function_numbered(const struct go_table *table, uint64_t index);
/* All zeros for an address outside Go's code. */
struct go_function go_function_at(const struct go_table *table, uint64_t address);
/* NULL unless a name begins at that offset. */
const char *go_name_at(const struct go_table *table, uint32_t offset);
/* What one of the tables of values by instruction holds for the code at that offset, or -1. */
int32_t go_value_at(const struct go_table *table, uint32_t pc_table, uint64_t into_function);

static inline uint32_t go_u32(struct bytes bytes, uint64_t offset)
{
    return bytes_number_at(bytes, offset, sizeof(uint32_t));
}

/* The table's two users, in rules.c and names.c. */
struct rule_source *go_open_rules(const struct elf_file *file);
struct name_source *go_open_names(const struct name_source_input *module);
