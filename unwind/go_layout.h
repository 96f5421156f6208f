/* What unwinding and naming both need to know of Go's function table. */
#pragma once

#include "elf/elf_file.h"

/* A version's number, padding, and the sizes of the shortest instruction and of a pointer. */
#define GO_MAGIC_1_18 UINT64_C(0x08010000fffffff0)
#define GO_MAGIC_1_20 UINT64_C(0x08010000fffffff1)

/* The runtime's pcHeader. */
struct go_header {
    uint64_t magic, function_count, file_count, text_address;
    uint64_t names, units, files, pc_tables, functions; /* from the header's own address */
};

enum { GO_MODULE_WORDS = 64 };

struct go_location {
    uint64_t address;        /* of the header */
    struct go_header header; /* with `text_address`, which files since Go 1.26 leave out */
    /* The start of the runtime's moduledata, or zeros. Its fields move between versions that have the same
     * magic, so each is found by what it holds. */
    uint64_t module[GO_MODULE_WORDS];
};

/* `file` must be mapped. False for a file without a table that can be used. */
bool go_locate(const struct elf_file *file, struct go_location *location);

/* Reads a table of values by instruction. -1 if there is no value. */
int32_t go_value_at(struct bytes pairs, uint64_t into_function);
