#include "unwind/rule_reader.h"

#include "base/memory.h"
#include "unwind/code/epilogue.h"
#include "unwind/code/prologue.h"
#include "unwind/code/stack_switch.h"

#include <stdlib.h>

enum { MAX_ENTRY_CODE_BYTES = 128, MAX_SEARCHED_CODE_BYTES = 1 << 20 };

struct rule_reader {
    struct elf_file *file;
    struct fde_index *fdes;
    struct rule_source *source; /* or NULL */
};

static const struct rule_answer root = {.traits.kind = RULE_ROOT}, no_rule = {.traits.kind = RULE_NONE},
                                no_call = {.traits.kind = RULE_NO_CALL};

struct rule_reader *rule_reader_create(struct elf_file *file, rule_source_opener *open_source)
{
    struct rule_reader *reader = NEW(struct rule_reader);
    bool is_mapped = elf_file_map(file);
    *reader = (struct rule_reader){file, fde_index_create(file),
                                   is_mapped && open_source ? open_source(file) : NULL};
    return reader;
}

void rule_reader_destroy(struct rule_reader *reader)
{
    if (!reader)
        return;
    fde_index_destroy(reader->fdes);
    if (reader->source)
        reader->source->destroy(reader->source);
    free(reader);
}

struct rule_answer rule_from_layout(struct frame_layout layout)
{
    struct rule_answer rule = {.traits = {RULE_STEP, .by_sp = layout.cfa.origin == FIRST_SP}};
    cfi_program_from_layout(&rule.program, layout);
    return rule;
}

static struct rule_answer through_signal(void)
{
    struct rule_answer rule = {
        .traits = {RULE_STEP, .uncalled = true, .interrupts = true, .other_stack = true}};
    cfi_program_for_signal_frame(&rule.program);
    return rule;
}

static struct rule_answer after_clone(void)
{
    struct rule_answer rule = rule_from_layout(frame_layout_at(REGISTER_SP, RETURN_ADDRESS_BYTES, 0));
    rule.traits.kind = RULE_CLONE_RETURN;
    return rule;
}

static struct rule_answer rule_from_code(struct code *code, struct code_range within,
                                         struct code_position position)
{
    struct frame_layout layout;
    return layout_from_code(code, within, position, &layout) ? rule_from_layout(layout) : no_rule;
}

/* Assembly that moves sp may not tell its table: inline assembly seldom does, and some files give a function
 * an entry with no rules at all. The way to a return shows the truth. */
static bool contradicts_table(const struct fde *fde, struct code *code, struct code_position position,
                              const struct cfi_summary *table, struct frame_layout *layout)
{
    struct code_range function = {fde->start, fde->end};
    bool claims_no_frame = table->sp_to_cfa == RETURN_ADDRESS_BYTES;
    bool found = (!position.is_return && layout_from_nearby_return(code, function, position.pc, layout)) ||
                 (claims_no_frame && layout_from_return(code, function, position, layout));
    if (!found || symbolic_equal(layout->cfa, symbolic_register(REGISTER_SP, table->sp_to_cfa)))
        return false;
    return claims_no_frame || symbolic_is_from(layout->cfa, FIRST_SP);
}

static bool releases_stack(const struct instruction *instruction)
{
    return (instruction->base == REGISTER_SP && instruction->base_change > 0) ||
           (instruction->effect == EFFECT_ASSIGN && instruction->reg == REGISTER_SP &&
            instruction->source == REGISTER_SP && instruction->amount > 0);
}

/* Up to version 14, LLVM describes a function on aarch64 only as it is at its calls: not within its prologue,
 * nor from the start of an epilogue on. Its first epilogue tells. */
static bool describes_epilogues(const struct fde *fde, struct code *code)
{
    for (uint64_t address = fde->start; address < MIN(fde->end, fde->start + MAX_SEARCHED_CODE_BYTES);) {
        struct instruction instruction = code_decode(code, address);
        address += instruction.size;
        if (!releases_stack(&instruction))
            continue;
        struct cfi_program program;
        struct cfi_summary before, after;
        cfi_program_from_fde(&program, fde, address - instruction.size, &before);
        cfi_program_from_fde(&program, fde, address, &after);
        return after.by_sp && (!before.by_sp || after.sp_to_cfa < before.sp_to_cfa);
    }
    return false;
}

/* A part that the compiler has split off begins with its function's frame in place. */
static bool begins_without_frame(const struct fde *fde)
{
    struct cfi_program program;
    struct cfi_summary first;
    cfi_program_from_fde(&program, fde, fde->start, &first);
    return first.by_sp && first.sp_to_cfa == 0 && first.returns_by_link;
}

/* For an interrupted function whose table may hold only at its calls. A wrong row would go unnoticed, since
 * the link register and fp both lead to true return addresses. */
static struct rule_answer check_against_code(const struct fde *fde, struct code *code, uint64_t pc,
                                             const struct cfi_summary *table, struct rule_answer from_table)
{
    struct code_range function = {fde->start, fde->end};
    struct frame_layout layout;
    struct stack_state state;
    bool reached = begins_without_frame(fde) &&
                   state_from_function_start(code, function, (struct code_position){.pc = pc}, &state);
    if (reached && is_from_other_memory(state.registers[REGISTER_SP]))
        return no_rule;
    /* It is left by sp where the table does so, since a blocked thread does not show fp. */
    if (reached && table->by_sp && fp_offset_in(&state, &(int64_t){0}))
        state.registers[REGISTER_FP] = (struct symbolic){0};
    if ((reached && layout_from_state(&state, &layout)) ||
        layout_from_nearby_return(code, function, pc, &layout))
        return rule_from_layout(layout);
    /* No path leads to a landing pad, which has the frame of a call. */
    return reached || has_just_restored_fp(code, pc) || table->returns_by_link ? no_rule : from_table;
}

/* The table of glibc's resolver for lazy binding leaves out what the PLT has pushed for it, and so finds the
 * link register outside the frame. It says so from the second instruction on. */
static bool omits_part_of_frame(const struct fde *fde)
{
    struct cfi_program program;
    struct cfi_summary second;
    cfi_program_from_fde(&program, fde, fde->start + MIN_INSTRUCTION_BYTES, &second);
    return second.by_sp && second.saves_link_above_cfa;
}

static struct rule_answer rule_from_fde(const struct fde *fde, struct code *code,
                                        struct code_position position)
{
    struct rule_answer rule = {.traits = {.interrupts = fde->signal_frame, .other_stack = fde->signal_frame}};
    struct cfi_summary table;
    enum cfi_outcome outcome =
        cfi_program_from_fde(&rule.program, fde, position.pc - position.is_return, &table);
    struct frame_layout layout;
    if (HAS_LINK_REGISTER && !fde->signal_frame && omits_part_of_frame(fde))
        return layout_from_epilogue(code, position, SEARCH_TAIL_CALLS, &layout) ? rule_from_layout(layout)
                                                                                : no_rule;
    /* Assembly, as in libgcrypt, sets the CFA's register after an expression. DWARF and libdw forbid that. */
    if (outcome == CFI_NO_CFA)
        return rule_from_code(code, (struct code_range){fde->start, fde->end}, position);
    rule.traits.kind = outcome == CFI_UNUSABLE ? RULE_NONE : outcome == CFI_ROOT ? RULE_ROOT : RULE_STEP;
    rule.traits.interrupts |= outcome == CFI_JUMP;
    rule.traits.by_sp = table.by_sp;
    if (outcome != CFI_STEP || fde->signal_frame)
        return rule;
    /* libgcc lands an exception by writing the handler's registers and pc over those that this frame has
     * saved. */
    if ((table.saved & EXCEPTION_REGISTERS) == EXCEPTION_REGISTERS &&
        is_about_to_replace_sp(code, position.pc)) {
        rule.traits.lands = true;
        return position.is_return && !HAS_LINK_REGISTER ? rule : no_rule;
    }
    /* At the end of a realigned function, gcc's table still finds the saved registers by fp. gcc 10's also
     * does so one instruction too soon. */
    if (table.finds_fp_by_fp && !position.is_return &&
        (has_just_restored_fp(code, position.pc) || copies_sp_to_fp(code, position.pc)))
        return cfi_program_keep_registers(&rule.program) ? rule : no_rule;
    if (HAS_LINK_REGISTER && !position.is_return && !describes_epilogues(fde, code))
        return check_against_code(fde, code, position.pc, &table, rule);
    if (table.by_sp && contradicts_table(fde, code, position, &table, &layout))
        return rule_from_layout(layout);
    /* The call has overwritten the link register. */
    return position.is_return && table.returns_by_link ? no_rule : rule;
}

/* The entry code of a program or of the dynamic linker runs straight on, and has nowhere to return to. */
static bool in_entry_code(const struct elf_file *file, struct code *code, struct code_position position)
{
    uint64_t entry = file->header.e_entry;
    if (position.pc - position.is_return - entry > MAX_ENTRY_CODE_BYTES)
        return false;
    struct nearby_code around = code_read_nearby(code, entry);
    for (uint64_t address = entry; address < position.pc;) {
        struct instruction instruction = code_decode(code, address);
        address += instruction.size;
        /* musl's entry code ends with a call to the function that follows it. */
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
                                           struct code_position position, const struct nearby_code *around)
{
    uint64_t address = position.pc - position.is_return;
    bool called = !position.is_return || arch_follows_call(around);
    struct fde fde;
    if (fde_index_find(reader->fdes, address, &fde)) {
        /* No call comes before a signal trampoline, or before the root that a coroutine library plants. */
        struct rule_answer rule = rule_from_fde(&fde, code, position);
        return called || fde.signal_frame || rule.traits.kind == RULE_ROOT ? rule : no_call;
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
    struct nearby_code around = code_read_nearby(&code, position.pc);
    switch (arch_code_pattern(&around, position.is_return)) {
    case PATTERN_SIGNAL_RETURN:
        return through_signal();
    case PATTERN_CONTEXT_END:
        return (struct rule_answer){.traits = {RULE_ROOT, .uncalled = true}};
    case PATTERN_THREAD_START:
        return root;
    case PATTERN_CLONE_RETURN:
        return after_clone();
    default:
        break;
    }
    struct rule_answer rule;
    if (reader->source && reader->source->find(reader->source, &code, position, &rule)) {
        rule.traits.frame_kind = reader->source->frame_kind;
        return rule;
    }
    rule = rule_from_tables(reader, &code, position, &around);
    return rule.traits.kind == RULE_STEP && !position.is_return && is_in_stack_switch(&code, position.pc)
               ? no_rule
               : rule;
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
    int64_t offset;
    return reached && fp_offset_in(&state, &offset) ? offset : FP_OFFSET_VARIES;
}

struct rule_answer rule_reader_answer(struct rule_reader *reader, struct rule_query query)
{
    if (!reader->file->contents.at)
        return (struct rule_answer){.traits.kind = RULE_NONE, .fp_offset = FP_OFFSET_VARIES};
    return query.for_fp_offset ? (struct rule_answer){.fp_offset = work_out_fp_offset(reader, query.position)}
                               : work_out_rule(reader, query.position);
}
