#include "unwind/site.h"

#include "base/memory.h"
#include "unwind/code/epilogue.h"
#include "unwind/code/prologue.h"
#include "unwind/go_frames.h"

#include <stdlib.h>

enum { FIRST_SLOT_BITS = 6, MAX_ENTRY_CODE_BYTES = 128, MAX_SWITCH_CODE_BYTES = 1024 };
enum { FP_OFFSET_NOT_SOUGHT = -1, FP_OFFSET_VARIES = -2 };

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
    struct fde_index *fdes;
    struct go_frames *go;
    struct stepper *stepper;
};

static const struct site root = {.kind = SITE_ROOT}, no_rule = {.kind = SITE_NO_RULE};

struct site_table *site_table_create(struct elf_file *file, struct stepper *stepper)
{
    struct site_table *table = NEW(struct site_table);
    *table = (struct site_table){.slots = allocate(1U << FIRST_SLOT_BITS, sizeof *table->slots),
                                 .slot_bits = FIRST_SLOT_BITS,
                                 .file = file,
                                 .fdes = fde_index_create(file),
                                 .go = go_frames_create(file),
                                 .stepper = stepper};
    return table;
}

void site_table_destroy(struct site_table *table)
{
    if (!table)
        return;
    fde_index_destroy(table->fdes);
    free(table->go);
    free(table->slots);
    free(table);
}

static struct site step_by_program(struct stepper *stepper, const struct cfi_program *program)
{
    const struct rule *rule = stepper_rule(stepper, program);
    return rule ? (struct site){.rule = rule, .kind = SITE_STEP} : no_rule;
}

static struct site step_by_layout(struct stepper *stepper, struct frame_layout layout)
{
    struct cfi_program program;
    cfi_program_from_layout(&program, layout);
    return step_by_program(stepper, &program);
}

static struct site through_signal(struct stepper *stepper)
{
    struct cfi_program program;
    cfi_program_for_signal_frame(&program);
    struct site site = step_by_program(stepper, &program);
    site.uncalled = site.interrupts = site.other_stack = true;
    return site;
}

static bool sp_replaced_before(struct code *code, uint64_t function_start, uint64_t pc)
{
    for (uint64_t address = function_start; address < MIN(pc, function_start + MAX_SWITCH_CODE_BYTES);) {
        struct instruction instruction = code_decode(code, address);
        if (instruction.effect == EFFECT_SP_UNKNOWN)
            return true;
        address += instruction.size;
    }
    return false;
}

static struct site across_go_stacks(struct stepper *stepper, const struct go_frame *frame,
                                    const struct surroundings *around, bool is_return)
{
    struct cfi_program program;
    struct bytes expression = arch_go_switch_expression(around);
    if (frame->size > 0)
        cfi_program_from_layout(&program, FRAME_POINTER_LAYOUT);
    else if (is_return && expression.size > 0)
        cfi_program_from_expression(&program, expression);
    else
        return no_rule;
    struct site site = step_by_program(stepper, &program);
    site.other_stack = true;
    return site;
}

static struct site site_in_go(struct site_table *table, struct code *code, struct code_position position,
                              const struct go_frame *frame, const struct surroundings *around)
{
    bool switches = frame->role == GO_SWITCHES_STACK || frame->role == GO_LEAVES_STACK;
    if (switches && sp_replaced_before(code, frame->function_start, position.pc))
        return frame->role == GO_LEAVES_STACK
                   ? root
                   : across_go_stacks(table->stepper, frame, around, position.is_return);
    /* A frame's top word is the caller's fp, from the instruction after the one that makes room. */
    struct instruction next = code_decode(code, position.pc);
    bool storing_fp = next.effect == EFFECT_STORE_FP && next.amount == frame->size - WORD_BYTES;
    struct site site = step_by_layout(
        table->stepper,
        (struct frame_layout){.base = REGISTER_SP,
                              .offset = frame->size + WORD_BYTES,
                              .fp_saved = frame->size > 0 && !storing_fp ? 2 * WORD_BYTES : 0});
    site.interrupts = frame->role == GO_INJECTED;
    return site;
}

static struct site site_from_fde(struct stepper *stepper, const struct fde *fde, uint64_t address)
{
    struct cfi_program program;
    enum cfi_outcome outcome = cfi_program_from_fde(&program, fde, address);
    struct site site = outcome == CFI_STEP   ? step_by_program(stepper, &program)
                       : outcome == CFI_ROOT ? root
                                             : no_rule;
    site.interrupts = site.other_stack = fde->signal_frame;
    return site;
}

/* The entry code of a program or of the dynamic linker runs straight on, and has nowhere to return to. */
static bool in_entry_code(const struct elf_file *file, struct code *code, struct code_position position)
{
    uint64_t entry = file->header.e_entry;
    if (position.pc - entry > MAX_ENTRY_CODE_BYTES)
        return false;
    struct surroundings around = code_surroundings(code, entry);
    for (uint64_t address = entry; address < position.pc;) {
        struct instruction instruction = code_decode(code, address);
        address += instruction.size;
        /* musl's calls the function that follows it. */
        bool next_function =
            instruction.effect == EFFECT_CALL && instruction.target - address < CALL_ALIGNMENT;
        if ((ends_flow(instruction.effect) || next_function) && address <= position.pc - position.is_return)
            return false;
    }
    return arch_starts_program(&around);
}

static struct code_range gap_around(struct site_table *table, uint64_t address)
{
    const Elf64_Phdr *segment = elf_file_segment_at(table->file, address);
    if (!segment)
        return (struct code_range){address, address};
    struct code_range gap = {segment->p_vaddr, segment->p_vaddr + segment->p_filesz};
    fde_index_gap(table->fdes, address, &gap.start, &gap.end);
    return gap;
}

static struct site site_from_code(struct site_table *table, struct code *code, struct code_position position)
{
    if (in_entry_code(table->file, code, position))
        return root;
    struct frame_layout layout;
    struct code_range gap = gap_around(table, position.pc - position.is_return);
    bool found = layout_from_code(code, gap, position, &layout);
    return found ? step_by_layout(table->stepper, layout) : no_rule;
}

static struct site site_from_tables(struct site_table *table, struct code *code,
                                    struct code_position position, const struct surroundings *around)
{
    uint64_t address = position.pc - position.is_return;
    bool called = !position.is_return || arch_follows_call(around);
    struct site no_call = {.kind = SITE_NO_CALL};
    struct go_frame frame;
    if (table->go && go_frames_find(table->go, address, &frame))
        return frame.role == GO_ROOT ? root
               : called              ? site_in_go(table, code, position, &frame, around)
                                     : no_call;
    struct fde fde;
    if (fde_index_find(table->fdes, address, &fde)) {
        /* Coroutine libraries plant the address of a root, and signal frames that of their own code. */
        struct site site = site_from_fde(table->stepper, &fde, address);
        return called || site.interrupts || site.kind == SITE_ROOT ? site : no_call;
    }
    return called ? site_from_code(table, code, position) : no_call;
}

static struct site work_out_site(struct site_table *table, struct code_position position)
{
    struct code code = {.read = code_read_file, .source = table->file};
    struct surroundings around = code_surroundings(&code, position.pc);
    switch (arch_landmark(&around, position.is_return)) {
    case LANDMARK_SIGNAL_RETURN:
        return through_signal(table->stepper);
    case LANDMARK_CONTEXT_END:
        return (struct site){.kind = SITE_ROOT, .uncalled = true};
    case LANDMARK_THREAD_START:
        return root;
    case LANDMARK_CLONE_RETURN:
        return (struct site){
            .kind = SITE_CLONE_RETURN,
            .rule = step_by_layout(table->stepper, (struct frame_layout){REGISTER_SP, WORD_BYTES, 0}).rule};
    default:
        return site_from_tables(table, &code, position, &around);
    }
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

__attribute__((noinline)) static struct slot *add_slot(struct site_table *table, uint64_t key,
                                                       struct code_position position)
{
    if (++table->used > ((size_t)3 << table->slot_bits) / 4)
        grow(table);
    struct slot *slot = slot_for(table, key);
    *slot =
        (struct slot){.key = key, .site = work_out_site(table, position), .fp_offset = FP_OFFSET_NOT_SOUGHT};
    return slot;
}

static inline struct slot *find_slot(struct site_table *table, struct code_position position)
{
    uint64_t key = position.pc << 2 | (position.is_return ? 3 : 1);
    struct slot *slot = slot_for(table, key);
    return slot->key ? slot : add_slot(table, key, position);
}

struct site site_table_find(struct site_table *table, struct code_position position)
{
    return find_slot(table, position)->site;
}

static int64_t work_out_fp_offset(struct site_table *table, struct code_position position)
{
    struct code code = {.read = code_read_file, .source = table->file};
    uint64_t address = position.pc - position.is_return;
    struct stack_state state;
    struct fde fde;
    bool reached =
        fde_index_find(table->fdes, address, &fde)
            ? state_from_function_start(&code, (struct code_range){fde.start, fde.end}, position, &state)
            : state_from_likely_start(&code, gap_around(table, address), position, &state);
    bool fixed = reached && state.sp.origin == FROM_FIRST_SP && state.fp.origin == FROM_FIRST_SP &&
                 state.fp.offset >= state.sp.offset;
    return fixed ? state.fp.offset - state.sp.offset : FP_OFFSET_VARIES;
}

bool site_table_fp_offset(struct site_table *table, struct code_position position, int64_t *offset)
{
    struct slot *slot = find_slot(table, position);
    if (slot->fp_offset == FP_OFFSET_NOT_SOUGHT)
        slot->fp_offset = work_out_fp_offset(table, position);
    *offset = slot->fp_offset;
    return slot->fp_offset >= 0;
}

struct site site_in_generated_code(struct code *code, struct code_position position, struct stepper *stepper)
{
    struct frame_layout layout;
    if (position.is_return || !layout_from_epilogue(code, position, SEARCH_NEARBY, &layout))
        layout = FRAME_POINTER_LAYOUT;
    return step_by_layout(stepper, layout);
}
