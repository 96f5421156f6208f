/* .eh_frame and .debug_frame, the analysis of machine code, and libunwind's steps with the rules they give.
 */
#include "tests/fuzz/fuzzer.h"
#include "unwind/code/epilogue.h"
#include "unwind/code/luajit_trace.h"
#include "unwind/code/prologue.h"
#include "unwind/code/stack_switch.h"
#include "unwind/libunwind_cursor.h"

enum { STACK_ADDRESS = 0x7000, STACK_WORDS = 64 };

/* libdw allocates as much as an FDE asks for. The worker limits that with RLIMIT_DATA, which ASan would not
 * survive for long. */
const char *__asan_default_options(void); /* NOLINT(bugprone-reserved-identifier) */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=100";
}

static void step_with(struct cursor *cursor, const struct cfi_program *program)
{
    uint64_t words[STACK_WORDS];
    struct snapshot snapshot = {
        .registers = {.sp = STACK_ADDRESS, .known = (1U << REGISTER_COUNT) - 1},
        .copies = &(struct memory_copy){STACK_ADDRESS, sizeof words, (unsigned char *)words},
        .copy_count = 1};
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = snapshot.registers.by_dwarf_number[i % REGISTER_COUNT] = STACK_ADDRESS + WORD_BYTES * i;
    const struct compiled_rule *rule = cursor_compile(cursor, program);
    if (rule && cursor_begin(cursor, NULL, &snapshot, WALK_SNAPSHOT))
        cursor_step(cursor, rule, &(struct cursor_step){0});
}

static void read_tables(struct cursor *cursor, struct fde_index *index, uint64_t address)
{
    struct cfi_program program;
    struct fde fde;
    if (fde_index_find(index, address, &fde) &&
        cfi_program_from_fde(&program, &fde, address, &(struct cfi_summary){0}) == CFI_STEP)
        step_with(cursor, &program);
}

static void read_code(struct cursor *cursor, struct elf_file *file, struct fde_index *index,
                      struct code_position position)
{
    const Elf64_Phdr *segment = elf_file_segment_at(file, position.pc);
    if (!segment)
        return;
    struct code code = {.read = code_read_file, .source = file};
    struct nearby_code around = code_read_nearby(&code, position.pc);
    arch_code_pattern(&around, position.is_return);
    arch_follows_call(&around);
    arch_starts_program(&around);
    arch_go_switch_expression(&around);
    is_in_stack_switch(&code, position.pc);
    is_about_to_replace_sp(&code, position.pc);

    struct code_range range = {segment->p_vaddr, segment->p_vaddr + segment->p_filesz};
    struct frame_layout layout;
    struct fde fde;
    if (fde_index_find(index, position.pc, &fde)) {
        state_from_function_start(&code, (struct code_range){fde.start, fde.end}, position,
                                  &(struct stack_state){0});
        return;
    }
    fde_index_gap(index, position.pc, &range.start, &range.end);
    state_from_likely_start(&code, range, position, &(struct stack_state){0});
    layout_from_nearby_return(&code, range, position.pc, &layout);
    layout_from_luajit_trace(&code, range, position.pc, &layout);
    state_from_frame_prologue(&code, range, position, &(struct stack_state){0});
    if (layout_from_code(&code, range, position, &layout)) {
        struct cfi_program program;
        cfi_program_from_layout(&program, layout);
        step_with(cursor, &program);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(close_fd) int fd = write_input(ROOT "/app", data, size);
    SCOPED(close_elf_file) struct elf_file *file = elf_file_load(dup(fd), "");
    if (!file)
        return 0;
    uint64_t addresses[ADDRESS_COUNT];
    pick_addresses(fd, PF_X, addresses);
    struct cursor *cursor = cursor_create();
    struct fde_index *index = fde_index_create(file);
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        read_tables(cursor, index, addresses[i]);
    /* Analysing code takes far longer than reading the tables, so a spare byte of the header picks one place.
     */
    unsigned choice = data[EI_PAD];
    read_code(cursor, file, index,
              (struct code_position){addresses[choice / 2 % ADDRESS_COUNT], .is_return = choice % 2});
    fde_index_destroy(index);
    cursor_destroy(cursor);
    return 0;
}
