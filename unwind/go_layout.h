/* What unwinding and naming both need to know of Go's function table. */
#pragma once

#include "unwind/bytes.h"

/* A version's number, padding, and the sizes of the shortest instruction and of a pointer. */
#define GO_MAGIC_1_18 UINT64_C(0x08010000fffffff0)
#define GO_MAGIC_1_20 UINT64_C(0x08010000fffffff1)

/* The runtime's pcHeader. */
struct go_header {
    uint64_t magic, function_count, file_count, text_address;
    uint64_t names, units, files, pc_tables, functions; /* from the header's own address */
};

static inline bool go_is_magic(uint64_t word)
{
    return word == GO_MAGIC_1_18 || word == GO_MAGIC_1_20;
}

/* Whether these can be the first words of a table of at most `size` bytes. */
bool go_header_is_valid(const struct go_header *header, uint64_t size);

/* The name of the section of `file` in which the table begins at some word; NULL if it is no Go program. */
const char *go_section_name(bool (*has_section)(void *file, const char *name), void *file);

/* Reads a table of values by instruction. -1 if there is no value. */
int32_t go_value_at(struct bytes pairs, uint64_t into_function);
