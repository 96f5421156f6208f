#include "unwind/rule_cache.h"

#include "base/memory.h"

#include <stdlib.h>

enum { FIRST_SLOT_BITS = 6, FP_OFFSET_NOT_SOUGHT = FP_OFFSET_VARIES - 1 };

struct rule_slot {
    uint64_t key; /* 0 while free */
    struct unwind_rule rule;
    int64_t fp_offset;
};

/* The walk's hottest lookup, so the slots are open-addressed and hold their rules. */
struct rule_cache {
    struct rule_slot *slots;
    unsigned slot_bits;
    size_t used;
    struct elf_file *file;
    struct cursor *cursor;
    struct rule_service *service;
    uint32_t module;
    struct rule_reader *reader; /* where there is no service; made at the first need */
};

struct rule_cache *rule_cache_create(struct elf_file *file, struct cursor *cursor,
                                     struct rule_service *service, uint32_t module)
{
    struct rule_cache *cache = NEW(struct rule_cache);
    *cache = (struct rule_cache){.slots = allocate(1U << FIRST_SLOT_BITS, sizeof *cache->slots),
                                 .slot_bits = FIRST_SLOT_BITS,
                                 .file = file,
                                 .cursor = cursor,
                                 .service = service,
                                 .module = module};
    return cache;
}

void rule_cache_destroy(struct rule_cache *cache)
{
    if (!cache)
        return;
    if (cache->service)
        cache->service->forget(cache->service, cache->file->fd);
    rule_reader_destroy(cache->reader);
    free(cache->slots);
    free(cache);
}

static bool ask(struct rule_cache *cache, struct rule_query query, struct rule_answer *answer)
{
    if (cache->service)
        return cache->service->ask(cache->service, cache->module, cache->file->fd, query, answer);
    if (!cache->reader)
        cache->reader = rule_reader_create(cache->file, NULL);
    *answer = rule_reader_answer(cache->reader, query);
    return true;
}

struct unwind_rule rule_compile(struct cursor *cursor, const struct rule_answer *answer)
{
    struct unwind_rule rule = {rule_answer_steps(answer) ? cursor_compile(cursor, &answer->program) : NULL,
                               answer->traits};
    if (rule.traits.kind == RULE_STEP && !rule.compiled)
        rule.traits.kind = RULE_NONE;
    return rule;
}

static inline struct rule_slot *slot_for(const struct rule_cache *cache, uint64_t key)
{
    size_t mask = ((size_t)1 << cache->slot_bits) - 1;
    size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - cache->slot_bits);
    while (cache->slots[at].key && cache->slots[at].key != key)
        at = (at + 1) & mask;
    return &cache->slots[at];
}

static void grow(struct rule_cache *cache)
{
    struct rule_slot *old = cache->slots;
    size_t old_count = (size_t)1 << cache->slot_bits++;
    cache->slots = allocate(2 * old_count, sizeof *cache->slots);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].key)
            *slot_for(cache, old[i].key) = old[i];
    free(old);
}

/* NULL where there is no answer. That is not remembered, since one may come later. */
static struct rule_slot *add_slot(struct rule_cache *cache, uint64_t key, struct code_position position)
{
    struct rule_answer answer;
    if (!ask(cache, (struct rule_query){.position = position}, &answer))
        return NULL;
    if (++cache->used > ((size_t)3 << cache->slot_bits) / 4)
        grow(cache);
    struct rule_slot *slot = slot_for(cache, key);
    *slot = (struct rule_slot){
        .key = key, .rule = rule_compile(cache->cursor, &answer), .fp_offset = FP_OFFSET_NOT_SOUGHT};
    return slot;
}

static inline uint64_t key_of(struct code_position position)
{
    return position.pc << 2 | (position.is_return ? 3 : 1);
}

bool rule_cache_has(const struct rule_cache *cache, struct code_position position)
{
    return slot_for(cache, key_of(position))->key != 0;
}

static inline struct rule_slot *find_slot(struct rule_cache *cache, struct code_position position)
{
    uint64_t key = key_of(position);
    struct rule_slot *slot = slot_for(cache, key);
    return slot->key ? slot : add_slot(cache, key, position);
}

__attribute__((noinline)) static struct unwind_rule read_rule(struct rule_cache *cache,
                                                              struct code_position position)
{
    const struct rule_slot *slot = find_slot(cache, position);
    return slot ? slot->rule : (struct unwind_rule){.traits.kind = RULE_NONE};
}

struct unwind_rule rule_cache_find(struct rule_cache *cache, struct code_position position)
{
    const struct rule_slot *slot = slot_for(cache, key_of(position));
    return slot->key ? slot->rule : read_rule(cache, position);
}

bool rule_cache_fp_offset(struct rule_cache *cache, struct code_position position, int64_t *offset)
{
    struct rule_slot *slot = find_slot(cache, position);
    struct rule_answer answer;
    if (!slot)
        return false;
    if (slot->fp_offset == FP_OFFSET_NOT_SOUGHT &&
        ask(cache, (struct rule_query){position, .for_fp_offset = true}, &answer))
        slot->fp_offset = answer.fp_offset;
    *offset = slot->fp_offset;
    return slot->fp_offset >= 0;
}
