/* The unwind rules of one module, by position. Each is read from the file and compiled once. */
#pragma once

#include "unwind/libunwind_cursor.h"
#include "unwind/rule_reader.h"

/* How to get from a frame to its caller. */
struct unwind_rule {
    const struct compiled_rule *compiled; /* NULL unless it is a step */
    struct rule_traits traits;
};

struct unwind_rule rule_compile(struct cursor *cursor, const struct rule_answer *answer);

/* Positions are in the file's own addresses. `service` reads the file, and knows it as `module`. Without
 * one, the file is read in this process, and no runtime is asked. */
struct rule_cache *rule_cache_create(struct elf_file *file, struct cursor *cursor,
                                     struct rule_service *service, uint32_t module);
void rule_cache_destroy(struct rule_cache *cache);
struct unwind_rule rule_cache_find(struct rule_cache *cache, struct code_position position);
/* Whether rule_cache_find() would answer without reading the file. */
bool rule_cache_has(const struct rule_cache *cache, struct code_position position);
/* fp - sp at that position, if the function's code fixes it. */
bool rule_cache_fp_offset(struct rule_cache *cache, struct code_position position, int64_t *offset);
