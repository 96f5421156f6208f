#include "unwind/site.h"

#include "base/memory.h"
#include "unwind/code/epilogue.h"

#include <stdlib.h>

enum { FIRST_SLOT_BITS = 6, FP_OFFSET_NOT_SOUGHT = FP_OFFSET_VARIES - 1 };

struct slot {
    uint64_t key; /* 0 while free */
    struct site site;
    int64_t fp_offset;
};

/* The walk's hottest lookup, so the slots are open-addressed and hold their sites. */
struct site_table {
    struct slot *slots;
    unsigned slot_bits;
    size_t used;
    struct elf_file *file;
    struct stepper *stepper;
    struct site_service *service;
    uint32_t module;
    struct site_reader *reader; /* where there is no service; made at the first need */
};

struct site_table *site_table_create(struct elf_file *file, struct stepper *stepper)
{
    struct site_table *table = NEW(struct site_table);
    *table = (struct site_table){.slots = allocate(1U << FIRST_SLOT_BITS, sizeof *table->slots),
                                 .slot_bits = FIRST_SLOT_BITS,
                                 .file = file,
                                 .stepper = stepper};
    return table;
}

void site_table_use_service(struct site_table *table, struct site_service *service, uint32_t module)
{
    table->service = service;
    table->module = module;
}

void site_table_destroy(struct site_table *table)
{
    if (!table)
        return;
    if (table->service)
        table->service->forget(table->service, table->file->fd);
    site_reader_destroy(table->reader);
    free(table->slots);
    free(table);
}

static bool ask(struct site_table *table, struct site_query query, struct site_answer *answer)
{
    if (table->service)
        return table->service->ask(table->service, table->module, table->file->fd, query, answer);
    if (!table->reader)
        table->reader = site_reader_create(table->file);
    *answer = site_reader_answer(table->reader, query);
    return true;
}

static struct site compile(struct stepper *stepper, const struct site_answer *answer)
{
    const struct rule *rule = site_answer_steps(answer) ? stepper_rule(stepper, &answer->program) : NULL;
    return (struct site){.rule = rule,
                         .kind = answer->kind == SITE_STEP && !rule ? SITE_NO_RULE : answer->kind,
                         .uncalled = answer->uncalled,
                         .interrupts = answer->interrupts,
                         .other_stack = answer->other_stack};
}

static inline struct slot *slot_for(const struct site_table *table, uint64_t key)
{
    size_t mask = ((size_t)1 << table->slot_bits) - 1;
    size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->slot_bits);
    while (table->slots[at].key && table->slots[at].key != key)
        at = (at + 1) & mask;
    return &table->slots[at];
}

static void grow(struct site_table *table)
{
    struct slot *old = table->slots;
    size_t old_count = (size_t)1 << table->slot_bits++;
    table->slots = allocate(2 * old_count, sizeof *table->slots);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].key)
            *slot_for(table, old[i].key) = old[i];
    free(old);
}

/* NULL where there is no answer. That is not remembered, since one may come later. */
__attribute__((noinline)) static struct slot *add_slot(struct site_table *table, uint64_t key,
                                                       struct code_position position)
{
    struct site_answer answer;
    if (!ask(table, (struct site_query){.position = position}, &answer))
        return NULL;
    if (++table->used > ((size_t)3 << table->slot_bits) / 4)
        grow(table);
    struct slot *slot = slot_for(table, key);
    *slot = (struct slot){
        .key = key, .site = compile(table->stepper, &answer), .fp_offset = FP_OFFSET_NOT_SOUGHT};
    return slot;
}

static inline uint64_t key_of(struct code_position position)
{
    return position.pc << 2 | (position.is_return ? 3 : 1);
}

bool site_table_has(const struct site_table *table, struct code_position position)
{
    return slot_for(table, key_of(position))->key != 0;
}

static inline struct slot *find_slot(struct site_table *table, struct code_position position)
{
    uint64_t key = key_of(position);
    struct slot *slot = slot_for(table, key);
    return slot->key ? slot : add_slot(table, key, position);
}

struct site site_table_find(struct site_table *table, struct code_position position)
{
    const struct slot *slot = find_slot(table, position);
    return slot ? slot->site : (struct site){.kind = SITE_NO_RULE};
}

bool site_table_fp_offset(struct site_table *table, struct code_position position, int64_t *offset)
{
    struct slot *slot = find_slot(table, position);
    struct site_answer answer;
    if (!slot)
        return false;
    if (slot->fp_offset == FP_OFFSET_NOT_SOUGHT &&
        ask(table, (struct site_query){position, .for_fp_offset = true}, &answer))
        slot->fp_offset = answer.fp_offset;
    *offset = slot->fp_offset;
    return slot->fp_offset >= 0;
}

struct site site_in_generated_code(struct code *code, struct code_position position, struct stepper *stepper)
{
    struct frame_layout layout;
    if (position.is_return || !layout_from_epilogue(code, position, SEARCH_NEARBY, &layout))
        layout = FRAME_POINTER_LAYOUT;
    struct site_answer answer = {.kind = SITE_STEP};
    cfi_program_from_layout(&answer.program, layout);
    return compile(stepper, &answer);
}
