/* frames_without_tables FILE STRIDE
 *
 * Works out frames from FILE's machine code alone, at every STRIDE-th instruction and call, and checks them
 * against its unwind tables as libdw reads them. Counts also where the code is taken to overrule
 * those tables. Prints each disagreement, and the counts. */
#include "base/memory.h"
#include "elf/elf_file.h"
#include "unwind/code/prologue.h"
#include "unwind/fde_index.h"
#include "unwind/rule_reader.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { CFA_RULE_BYTES = 3 }; /* the operation, the register, and the offset's low bits */

struct outcome_counts {
    unsigned seen, right, wrong, unknown;
};

struct check {
    struct code code;
    struct code_range text;
    Dwarf_CFI *tables;
    struct rule_reader *reader;
    struct fde fde;
    unsigned stride, functions, out_of_step, overruled;
    struct code_range function;
    struct outcome_counts leaves, calls, sizes;
};

static bool true_layout(Dwarf_CFI *tables, uint64_t address, struct frame_layout *layout)
{
    Dwarf_Frame *frame;
    Dwarf_Op *rule;
    size_t length;
    if (dwarf_cfi_addrframe(tables, address, &frame) != 0)
        return false;
    bool simple = dwarf_frame_cfa(frame, &rule, &length) == 0 && length == 1 && rule->atom == DW_OP_bregx;
    if (simple)
        *layout = frame_layout_at((unsigned)rule->number, (int64_t)rule->number2, 0);
    free(frame);
    return simple;
}

/* Whether `value` is read from a slot of the frame in which the table does not have that column. */
static bool has_other_slot(Dwarf_CFI *tables, uint64_t address, int column, struct symbolic cfa,
                           struct symbolic value)
{
    Dwarf_Frame *frame;
    Dwarf_Op room[3], *rule;
    size_t length;
    int64_t offset;
    if (!symbolic_distance(symbolic_address(value), cfa, &offset) ||
        dwarf_cfi_addrframe(tables, address, &frame) != 0)
        return false;
    bool is_saved = dwarf_frame_register(frame, column, room, &rule, &length) == 0 && length > 0;
    bool is_same = is_saved && (length == 1 ? 0 : (int64_t)rule[1].number) == offset;
    free(frame);
    return !is_same;
}

/* With a link register, the frame's size does not tell where the return address and fp are. */
static bool has_other_slots(Dwarf_CFI *tables, uint64_t address, const struct frame_layout *ours)
{
    return HAS_LINK_REGISTER &&
           (has_other_slot(tables, address, RETURN_ADDRESS_COLUMN, ours->cfa, ours->registers[REGISTER_PC]) ||
            has_other_slot(tables, address, REGISTER_FP, ours->cfa, ours->registers[REGISTER_FP]));
}

/* No table has the size of a frame that keeps a frame pointer, but a call finds the stack aligned. */
static void check_size(struct check *check, struct code_position position)
{
    struct stack_state state;
    int64_t size;
    if (!state_from_function_start(&check->code, check->function, position, &state) ||
        !fp_offset_in(&state, &size)) {
        check->sizes.unknown++;
        printf("no size at %" PRIx64 " in %" PRIx64 "\n", position.pc, check->function.start);
    } else if (size % CALL_ALIGNMENT == 0) {
        check->sizes.right++;
    } else {
        check->sizes.wrong++;
        printf("odd size at %" PRIx64 " in %" PRIx64 "\n", position.pc, check->function.start);
    }
}

static void check_rule(struct check *check, struct code_position position)
{
    struct cfi_program table;
    if (cfi_program_from_fde(&table, &check->fde, position.pc - position.is_return,
                             &(struct cfi_summary){0}) != CFI_STEP)
        return;
    struct rule_answer rule = rule_reader_answer(check->reader, (struct rule_query){.position = position});
    /* With a link register, a rule from the code may spell the same frame in another way. */
    size_t compared = HAS_LINK_REGISTER ? CFA_RULE_BYTES : MAX(table.size, rule.program.size);
    if (rule.program.size < compared || table.size < compared ||
        memcmp(rule.program.instructions, table.instructions, compared) != 0) {
        check->overruled++;
        printf("overruled %" PRIx64 "%s\n", position.pc, rule.traits.kind == RULE_NONE ? " as a switch" : "");
    }
}

/* Layouts from different registers cannot be compared. */
static void check_position(struct check *check, struct code_position position, struct outcome_counts *tally)
{
    struct frame_layout truth, ours;
    if (tally->seen++ % check->stride ||
        !true_layout(check->tables, position.pc - position.is_return, &truth))
        return;
    check_rule(check, position);
    if (position.is_return && truth.cfa.origin == FIRST_FP)
        check_size(check, position);
    if (!layout_from_code(&check->code, check->text, position, &ours)) {
        tally->unknown++;
    } else if (has_other_slots(check->tables, position.pc - position.is_return, &ours)) {
        tally->wrong++;
        printf("slots %" PRIx64 "\n", position.pc);
    } else if (symbolic_equal(ours.cfa, truth.cfa)) {
        tally->right++;
    } else if (symbolic_is_from(ours.cfa, truth.cfa.origin)) {
        tally->wrong++;
        printf("%s %" PRIx64 ": %" PRId32 " for %" PRId32 "\n", position.is_return ? "call" : "leaf",
               position.pc, ours.cfa.offsets[0], truth.cfa.offsets[0]);
    }
}

static void check_function(struct check *check, uint64_t address, uint64_t end)
{
    check->function = (struct code_range){address, end};
    struct instruction instruction = {.effect = EFFECT_NONE};
    while (address < end && instruction.effect != EFFECT_INVALID) {
        instruction = code_decode(&check->code, address);
        if (instruction.effect != EFFECT_PADDING)
            check_position(check, (struct code_position){.pc = address}, &check->leaves);
        address += instruction.size;
        if (instruction.effect == EFFECT_CALL)
            check_position(check, (struct code_position){.pc = address, .is_return = true}, &check->calls);
    }
    check->functions++;
    check->out_of_step += address != end;
}

static void print_tally(const char *name, const struct outcome_counts *tally)
{
    printf("%s_right=%u %s_wrong=%u %s_unknown=%u ", name, tally->right, name, tally->wrong, name,
           tally->unknown);
}

int main(int argc, char **argv)
{
    struct elf_file *file = argc == 3 ? elf_file_load(open(argv[1], O_RDONLY | O_CLOEXEC), argv[1]) : NULL;
    const struct elf_section *text = file ? elf_file_section(file, ".text") : NULL;
    if (!text)
        errx(2, "usage: frames_without_tables FILE STRIDE");
    struct check check = {.code = {.read = code_read_file, .source = file},
                          .text = {text->header.sh_addr, text->header.sh_addr + text->header.sh_size},
                          .tables = dwarf_getcfi_elf(file->elf),
                          .reader = rule_reader_create(file, NULL),
                          .stride = (unsigned)strtoul(argv[2], NULL, 10)};
    struct fde_index *index = fde_index_create(file);
    for (uint64_t address = check.text.start; address < check.text.end; address += MIN_INSTRUCTION_BYTES) {
        /* A signal trampoline's entry begins a byte before its code. */
        if (fde_index_find(index, address, &check.fde) && !check.fde.signal_frame) {
            check_function(&check, address, check.fde.end);
            address = check.fde.end - MIN_INSTRUCTION_BYTES;
        }
    }
    print_tally("leaves", &check.leaves);
    print_tally("calls", &check.calls);
    print_tally("sizes", &check.sizes);
    printf("functions=%u out_of_step=%u overruled=%u\n", check.functions, check.out_of_step, check.overruled);
    rule_reader_destroy(check.reader);
    fde_index_destroy(index);
    dwarf_cfi_end(check.tables);
    elf_file_close(file);
    return 0;
}
