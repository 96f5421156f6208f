/* Remembers how to leave the frame that stands at each position. */
#pragma once

#include "unwind/site_reader.h"
#include "unwind/stepper.h"

struct site {
    const struct rule *rule;
    uint8_t kind;
    bool uncalled;    /* it is returned to without having made a call */
    bool interrupts;  /* the next frame stands at an instruction, not after a call */
    bool other_stack; /* the next frame may be anywhere */
};

/* The sites of one ELF file, in its own addresses, each worked out once. */
struct site_table *site_table_create(struct elf_file *file, struct stepper *stepper);
/* Has `service` read the file, unless it is NULL. Otherwise that is done in this process. */
void site_table_use_service(struct site_table *table, struct site_service *service, uint32_t module);
void site_table_destroy(struct site_table *table);
struct site site_table_find(struct site_table *table, struct code_position position);
/* Whether site_table_find() would answer without reading the file. */
bool site_table_has(const struct site_table *table, struct code_position position);
/* fp - sp at that position, if the function's code fixes it. */
bool site_table_fp_offset(struct site_table *table, struct code_position position, int64_t *offset);

/* For code that has no file and may change: frame pointers are all there is. */
struct site site_in_generated_code(struct code *code, struct code_position position, struct stepper *stepper);
