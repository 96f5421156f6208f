#include "unwind/rule_reader.h"

#include "base/memory.h"
#include "unwind/code/epilogue.h"
#include "unwind/code/prologue.h"
#include "unwind/go_frames.h"

#include <stdlib.h>

enum { MAX_ENTRY_CODE_BYTES = 128, MAX_SWITCH_CODE_BYTES = 1024 };

struct rule_reader {
    struct elf_file *file;
    struct fde_index *fdes;
    struct go_frames *go;
};

static const struct rule_answer root = {.kind = RULE_ROOT}, no_rule = {.kind = RULE_NONE};

struct rule_reader *rule_reader_create(struct elf_file *file)
{
    struct rule_reader *reader = NEW(struct rule_reader);
    elf_file_map(file);
    *reader = (struct rule_reader){file, fde_index_create(file), go_frames_create(file)};
    return reader;
}

void rule_reader_destroy(struct rule_reader *reader)
{
    if (!reader)
        return;
    fde_index_destroy(reader->fdes);
    free(reader->go);
    free(reader);
}

static struct rule_answer step_by_layout(struct frame_layout layout)
{
    struct rule_answer rule = {.kind = RULE_STEP};
    cfi_program_from_layout(&rule.program, layout);
    return rule;
}

static struct rule_answer through_signal(void)
{
    struct rule_answer rule = {.kind = RULE_STEP, .uncalled = true, .interrupts = true, .other_stack = true};
    cfi_program_for_signal_frame(&rule.program);
    return rule;
}

static struct rule_answer after_clone(void)
{
    struct rule_answer rule = step_by_layout((struct frame_layout){REGISTER_SP, RETURN_ADDRESS_BYTES, 0});
    rule.kind = RULE_CLONE_RETURN;
    return rule;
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

static struct rule_answer across_go_stacks(const struct go_frame *frame, const struct surroundings *around,
                                           bool is_return)
{
    struct rule_answer rule = {.kind = RULE_STEP, .other_stack = true};
    struct bytes expression = arch_go_switch_expression(around);
    if (frame->size > 0)
        cfi_program_from_layout(&rule.program, FRAME_POINTER_LAYOUT);
    else if (is_return && expression.size > 0)
        cfi_program_from_expression(&rule.program, expression);
    else
        return no_rule;
    return rule;
}

static struct rule_answer rule_in_go(struct code *code, struct code_position position,
                                     const struct go_frame *frame, const struct surroundings *around)
{
    bool switches = frame->role == GO_SWITCHES_STACK || frame->role == GO_LEAVES_STACK;
    if (switches && sp_replaced_before(code, frame->function_start, position.pc))
        return frame->role == GO_LEAVES_STACK ? root : across_go_stacks(frame, around, position.is_return);
    /* A frame's top word is the caller's fp, from the instruction after the one that makes room. */
    struct instruction next = code_decode(code, position.pc);
    bool storing_fp = next.effect == EFFECT_STORE_FP && next.amount == frame->size - WORD_BYTES;
    struct rule_answer rule = step_by_layout(
        (struct frame_layout){.base = REGISTER_SP,
                              .offset = frame->size + WORD_BYTES,
                              .fp_saved = frame->size > 0 && !storing_fp ? 2 * WORD_BYTES : 0});
    rule.interrupts = frame->role == GO_INJECTED;
    return rule;
}

static struct rule_answer rule_from_code(struct code *code, struct code_range within,
                                         struct code_position position)
{
    struct frame_layout layout;
    return layout_from_code(code, within, position, &layout) ? step_by_layout(layout) : no_rule;
}

static struct rule_answer rule_from_fde(const struct fde *fde, struct code *code,
                                        struct code_position position)
{
    struct rule_answer rule = {.interrupts = fde->signal_frame, .other_stack = fde->signal_frame};
    enum cfi_outcome outcome = cfi_program_from_fde(&rule.program, fde, position.pc - position.is_return);
    /* Assembly, as in libgcrypt, sets the CFA's register after an expression. DWARF and libdw forbid that. */
    if (outcome == CFI_NO_CFA)
        return rule_from_code(code, (struct code_range){fde->start, fde->end}, position);
    rule.kind = outcome == CFI_UNUSABLE ? RULE_NONE : outcome == CFI_ROOT ? RULE_ROOT : RULE_STEP;
    rule.interrupts |= outcome == CFI_JUMP;
    return rule;
}

/* The entry code of a program or of the dynamic linker runs straight on, and has nowhere to return to. */
static bool in_entry_code(const struct elf_file *file, struct code *code, struct code_position position)
{
    uint64_t entry = file->header.e_entry;
    if (position.pc - position.is_return - entry > MAX_ENTRY_CODE_BYTES)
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

static struct code_range gap_around(struct rule_reader *reader, uint64_t address)
{
    const Elf64_Phdr *segment = elf_file_segment_at(reader->file, address);
    if (!segment)
        return (struct code_range){address, address};
    struct code_range gap = {segment->p_vaddr, segment->p_vaddr + segment->p_filesz};
    fde_index_gap(reader->fdes, address, &gap.start, &gap.end);
    return gap;
}

static struct rule_answer rule_from_tables(struct rule_reader *reader, struct code *code,
                                           struct code_position position, const struct surroundings *around)
{
    uint64_t address = position.pc - position.is_return;
    bool called = !position.is_return || arch_follows_call(around);
    struct rule_answer no_call = {.kind = RULE_NO_CALL};
    struct go_frame frame;
    if (reader->go && go_frames_find(reader->go, address, &frame))
        return frame.role == GO_ROOT ? root : called ? rule_in_go(code, position, &frame, around) : no_call;
    struct fde fde;
    if (fde_index_find(reader->fdes, address, &fde)) {
        /* Coroutine libraries plant the address of a root, and signal frames that of their own code. */
        struct rule_answer rule = rule_from_fde(&fde, code, position);
        return called || fde.signal_frame || rule.kind == RULE_ROOT ? rule : no_call;
    }
    if (!called)
        return no_call;
    return in_entry_code(reader->file, code, position)
               ? root
               : rule_from_code(code, gap_around(reader, address), position);
}

static struct rule_answer work_out_rule(struct rule_reader *reader, struct code_position position)
{
    struct code code = {.read = code_read_file, .source = reader->file};
    struct surroundings around = code_surroundings(&code, position.pc);
    switch (arch_landmark(&around, position.is_return)) {
    case LANDMARK_SIGNAL_RETURN:
        return through_signal();
    case LANDMARK_CONTEXT_END:
        return (struct rule_answer){.kind = RULE_ROOT, .uncalled = true};
    case LANDMARK_THREAD_START:
        return root;
    case LANDMARK_CLONE_RETURN:
        return after_clone();
    default:
        return rule_from_tables(reader, &code, position, &around);
    }
}

static int64_t work_out_fp_offset(struct rule_reader *reader, struct code_position position)
{
    struct code code = {.read = code_read_file, .source = reader->file};
    uint64_t address = position.pc - position.is_return;
    struct stack_state state;
    struct fde fde;
    bool reached =
        fde_index_find(reader->fdes, address, &fde)
            ? state_from_function_start(&code, (struct code_range){fde.start, fde.end}, position, &state)
            : state_from_likely_start(&code, gap_around(reader, address), position, &state);
    bool fixed = reached && state.sp.origin == FROM_FIRST_SP && state.fp.origin == FROM_FIRST_SP &&
                 state.fp.offset >= state.sp.offset;
    return fixed ? state.fp.offset - state.sp.offset : FP_OFFSET_VARIES;
}

struct rule_answer rule_reader_answer(struct rule_reader *reader, struct rule_query query)
{
    if (!reader->file->contents.at)
        return (struct rule_answer){.kind = RULE_NONE, .fp_offset = FP_OFFSET_VARIES};
    return query.for_fp_offset ? (struct rule_answer){.fp_offset = work_out_fp_offset(reader, query.position)}
                               : work_out_rule(reader, query.position);
}
