/* Remembers how to leave the frame that stands at each position. */
#pragma once

#include "unwind/libunwind_cursor.h"
#include "unwind/rule_reader.h"

struct unwind_rule {
    const struct compiled_rule *compiled;
    uint8_t kind;
    bool uncalled;    /* it is returned to without having made a call */
    bool interrupts;  /* the next frame stands at an instruction, not after a call */
    bool other_stack; /* the next frame may be anywhere */
};

/* The rules of one ELF file, in its own addresses, each worked out once. */
struct rule_cache *rule_cache_create(struct elf_file *file, struct cursor *cursor);
/* Has `service` read the file, unless it is NULL. Otherwise that is done in this process. */
void rule_cache_use_service(struct rule_cache *table, struct rule_service *service, uint32_t module);
void rule_cache_destroy(struct rule_cache *table);
struct unwind_rule rule_cache_find(struct rule_cache *table, struct code_position position);
/* Whether rule_cache_find() would answer without reading the file. */
bool rule_cache_has(const struct rule_cache *table, struct code_position position);
/* fp - sp at that position, if the function's code fixes it. */
bool rule_cache_fp_offset(struct rule_cache *table, struct code_position position, int64_t *offset);

/* For code that has no file and may change: frame pointers are all there is. */
struct unwind_rule rule_in_generated_code(struct code *code, struct code_position position,
                                          struct cursor *cursor);
