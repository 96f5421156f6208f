#include "unwind/generated_rules.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/memory.h"
#include "unwind/code/epilogue.h"
#include "unwind/code/luajit_trace.h"
#include "unwind/code/prologue.h"
#include "unwind/code/stack_switch.h"

#include <stdlib.h>
#include <zlib.h>

/* Each check is a read of the process. The leaf's code is checked at every walk, and a change there has all
 * rules checked again. A caller's is trusted for as long as it has already lasted, and at least for this
 * long. */
#define LEAST_TRUST_NS (100 * NS_PER_MS)

enum {
    CHECKED_BYTES = 512,
    MAX_RULES = 1 << 16,
    CHUNK_BYTES = 4096, /* divides every page size */
    MAX_CHUNKS = 16,    /* that one analysis may read */
    FUNCTION_BYTES_BEFORE = 8192,
    FUNCTION_BYTES_AFTER = 2048,
    /* Instructions. This runs in the sampler, which no code may keep busy for long. */
    MOST_DECODED_PER_RULE = 1 << 20,
    MOST_DECODED_PER_WALK = 16 << 20,
};

struct checked_rule {
    struct generated_rule rule;
    uint32_t checksum;
    uint64_t made_ns, checked_ns;
};

struct code_chunk {
    uint64_t address;
    size_t size;
    unsigned char bytes[CHUNK_BYTES];
};

struct generated_rules {
    struct cursor *cursor;
    code_reader *read;
    const void *source;
    struct unwind_rule by_fp;
    struct intern_table positions;
    struct checked_rule *rules; /* by position */
    size_t rule_count;
    uint64_t doubted_ns, replaced_ns;
    struct code_chunk *chunks; /* of the analysis under way */
    size_t chunk_count;
};

static struct unwind_rule compile(struct cursor *cursor, struct rule_answer answer)
{
    answer.traits.frame_kind = FRAME_GENERATED;
    return rule_compile(cursor, &answer);
}

struct generated_rules *generated_rules_create(struct cursor *cursor, code_reader *read, const void *source)
{
    struct generated_rules *rules = NEW(struct generated_rules);
    *rules = (struct generated_rules){cursor, read, source,
                                      .by_fp = compile(cursor, rule_from_layout(FRAME_POINTER_LAYOUT))};
    return rules;
}

static void forget_rules(struct generated_rules *rules)
{
    intern_clear(&rules->positions);
    free(TAKE(rules->rules));
    rules->rule_count = 0;
}

void generated_rules_destroy(struct generated_rules *rules)
{
    if (!rules)
        return;
    forget_rules(rules);
    free(rules);
}

struct unwind_rule generated_rules_by_fp(const struct generated_rules *rules)
{
    return rules->by_fp;
}

void generated_rules_note_change(struct generated_rules *rules)
{
    rules->doubted_ns = monotonic_ns();
}

uint64_t generated_rules_replaced_ns(const struct generated_rules *rules)
{
    return rules->replaced_ns;
}

void generated_rules_doubt(struct generated_rules *rules)
{
    uint64_t now_ns = monotonic_ns();
    if (now_ns - rules->doubted_ns > LEAST_TRUST_NS)
        rules->doubted_ns = now_ns;
}

static const struct code_chunk *find_chunk(struct generated_rules *rules, uint64_t address)
{
    for (size_t i = 0; i < rules->chunk_count; i++)
        if (rules->chunks[i].address == address)
            return &rules->chunks[i];
    if (rules->chunk_count == MAX_CHUNKS)
        return NULL;
    struct code_chunk *chunk = APPEND(rules->chunks, rules->chunk_count);
    chunk->address = address;
    chunk->size = rules->read(rules->source, address, chunk->bytes, CHUNK_BYTES);
    return chunk;
}

/* An analysis comes back to the same code many times. */
static size_t read_chunks(const void *source, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        size_t into = (address + done) % CHUNK_BYTES;
        const struct code_chunk *chunk = find_chunk((struct generated_rules *)source, address + done - into);
        if (!chunk || chunk->size <= into)
            break;
        size_t count = MIN(size - done, chunk->size - into);
        memcpy((char *)buffer + done, chunk->bytes + into, count);
        done += count;
    }
    return done;
}

/* Where its function may lie: as much before and after `pc` as can be read. */
static struct code_range range_around(struct generated_rules *rules, uint64_t pc)
{
    uint64_t start = pc - pc % CHUNK_BYTES;
    while (start > 0 && pc - start < FUNCTION_BYTES_BEFORE && read_chunks(rules, start - 1, &(char){0}, 1))
        start -= CHUNK_BYTES;
    return (struct code_range){start, pc + FUNCTION_BYTES_AFTER};
}

static bool is_standard(const struct frame_layout *layout)
{
    return symbolic_equal(layout->cfa, FRAME_POINTER_LAYOUT.cfa);
}

static int32_t return_slot(const struct frame_layout *layout)
{
    struct symbolic slot = symbolic_address(layout->registers[REGISTER_PC]);
    return symbolic_is_from(slot, FIRST_SP) && slot.offsets[0] >= 0 ? slot.offsets[0] : NO_RETURN_SLOT;
}

static bool has_frame_record(const struct frame_layout *layout)
{
    return symbolic_equal(symbolic_address(layout->registers[REGISTER_FP]),
                          symbolic_plus(layout->cfa, -FRAME_RECORD_BYTES));
}

static void set_rule(struct generated_rules *rules, const struct frame_layout *layout,
                     enum rule_condition condition, struct generated_rule *result)
{
    result->rule = compile(rules->cursor, rule_from_layout(*layout));
    result->return_slot = return_slot(layout);
    result->condition =
        condition == RULE_HOLDS || result->return_slot != NO_RETURN_SLOT ? condition : RULE_HOLDS_NEVER;
    if (is_standard(layout))
        result->fp = FP_TRUSTED;
}

/* For a position that gives no layout from a return, or one that cannot be used. */
static void analyse_without_return(struct generated_rules *rules, struct code *code,
                                   struct generated_query query, struct generated_rule *result)
{
    struct code_position position = query.position;
    struct code_range within = range_around(rules, position.pc);
    struct frame_layout layout;
    struct stack_state state;
    int64_t fp_offset;
    if (state_from_frame_prologue(code, within, position, &state)) {
        result->fp = FP_TRUSTED;
        if (HAS_LINK_REGISTER || !position.is_return || query.sp_may_be_low ||
            !fp_offset_in(&state, &fp_offset))
            return;
        layout = frame_layout_at(REGISTER_SP, fp_offset + FRAME_RECORD_BYTES, FRAME_RECORD_BYTES);
        set_rule(rules, &layout, RULE_HOLDS_IF_TAKEN_OVER, result);
        return;
    }
    if (layout_from_luajit_trace(code, within, position.pc, &layout)) {
        result->fp = FP_REFUSED;
        set_rule(rules, &layout, RULE_HOLDS_IF_RETURNS, result);
        return;
    }
    /* A stub without a frame may use its caller's fp, but it makes no calls. */
    if (!query.sp_may_be_low && !(result->fp == FP_TRUSTED && position.is_return) &&
        layout_without_return(code, within, position, &layout) && layout.registers[REGISTER_FP].origin)
        set_rule(rules, &layout, RULE_HOLDS_IF_RETURNS, result);
}

static const struct generated_rule no_rule = {
    .rule.traits = {.kind = RULE_NONE, .frame_kind = FRAME_GENERATED},
    .condition = RULE_HOLDS_NEVER,
    .return_slot = NO_RETURN_SLOT,
    .fp = FP_REFUSED};

static struct generated_rule analyse(struct generated_rules *rules, struct code *code,
                                     struct generated_query query)
{
    struct code_position position = query.position;
    struct generated_rule result = no_rule;
    if (!position.is_return && is_in_stack_switch(code, position.pc))
        return result;
    struct frame_layout layout;
    struct frame_signs signs;
    bool returns = layout_and_signs(code, position, &layout, &signs);
    /* The caller that fp would skip may be in the link register, where no check of the stack finds it. */
    if (!signs.has_callers_fp && (position.is_return || !HAS_LINK_REGISTER))
        result.fp = signs.addresses_by_fp && !returns ? FP_TRUSTED : FP_IF_NO_CALLER_BETWEEN;
    result.may_lower_sp = signs.has_computed_jump;
    /* The callers of such an interpreter all save fp first, whether they then set it or not. */
    if (returns && !(query.sp_may_be_low && return_slot(&layout) != NO_RETURN_SLOT &&
                     (HAS_LINK_REGISTER || has_frame_record(&layout))))
        set_rule(rules, &layout, RULE_HOLDS, &result);
    else
        analyse_without_return(rules, code, query, &result);
    /* An interpreter pushes a return address of its choice, and jumps. */
    struct nearby_code around = code_read_nearby(code, position.pc);
    if (position.is_return && result.fp != FP_TRUSTED && !arch_follows_call(&around))
        result.rule = (struct unwind_rule){.traits.kind = RULE_NO_CALL};
    return result;
}

static struct generated_rule make_rule(struct generated_rules *rules, struct generated_query query)
{
    struct code code = {.read = read_chunks, .source = rules, .most_decoded = MOST_DECODED_PER_RULE};
    struct generated_rule rule = analyse(rules, &code, query);
    *query.decoded += code.decoded;
    free(TAKE(rules->chunks));
    rules->chunk_count = 0;
    return code_is_over_limit(&code) ? no_rule : rule;
}

static bool is_trusted(const struct generated_rules *rules, const struct checked_rule *known, uint64_t now_ns)
{
    return known->checked_ns >= rules->doubted_ns &&
           now_ns - known->checked_ns < MAX(known->checked_ns - known->made_ns, LEAST_TRUST_NS);
}

static struct checked_rule *add_rule(struct generated_rules *rules, uint64_t key)
{
    if (rules->rule_count == MAX_RULES)
        forget_rules(rules);
    intern(&rules->positions, &key, sizeof key, NULL);
    return APPEND(rules->rules, rules->rule_count);
}

/* Keeps the rule that is known while its code is the same, or can no longer be read. */
static bool check_rule(struct generated_rules *rules, struct generated_query query, uint64_t key,
                       struct checked_rule **known)
{
    unsigned char bytes[CHECKED_BYTES];
    uint64_t now_ns = monotonic_ns();
    if (*known && query.position.is_return && is_trusted(rules, *known, now_ns))
        return true;
    if (query.cached_only && (!*known || query.position.is_return))
        return false;
    size_t size = rules->read(rules->source, query.position.pc, bytes, sizeof bytes);
    uint32_t checksum = (uint32_t)crc32(0, bytes, (unsigned)size);
    if (*known && (size == 0 || checksum == (*known)->checksum)) {
        (*known)->checked_ns = now_ns;
        return true;
    }
    if (query.cached_only || *query.decoded > MOST_DECODED_PER_WALK)
        return false;
    struct generated_rule rule = make_rule(rules, query);
    if (!*known) {
        *known = add_rule(rules, key);
    } else if (rule.rule.compiled != (*known)->rule.rule.compiled) {
        rules->doubted_ns = now_ns;
        /* A runtime with standard frames has one rule for nearly all its code, old or new. */
        if (rule.fp != FP_TRUSTED && (*known)->rule.fp != FP_TRUSTED)
            rules->replaced_ns = now_ns;
    }
    **known = (struct checked_rule){rule, checksum, now_ns, now_ns};
    return true;
}

bool generated_rules_find(struct generated_rules *rules, struct generated_query query,
                          struct generated_rule *rule)
{
    uint64_t key = query.position.pc << 2 | (unsigned)query.position.is_return << 1 | query.sp_may_be_low;
    uint32_t id = intern_find(&rules->positions, &key, sizeof key);
    struct checked_rule *known = id == NO_ID ? NULL : &rules->rules[id];
    if (!check_rule(rules, query, key, &known))
        return false;
    *rule = known->rule;
    return true;
}
