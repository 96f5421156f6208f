/* Unwind tables are untrusted, and libunwind trusts what it is given. */
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "unwind/rule_cache.h"

#include <dwarf.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <cmocka.h>

enum { STACK_ADDRESS = 0x7000, STACK_WORDS = 64, FUNCTION_START = 0x1000, FP_WORD = 20 };

#define INSTRUCTIONS(...)                                                                           \
    {                                                                                               \
        .at = (const unsigned char[]){__VA_ARGS__}, .size = sizeof((unsigned char[]){__VA_ARGS__}), \
        .failed = false                                                                             \
    }

/* Each word of the stack holds its own number above FUNCTION_START, so a return address tells where it was
 * found. None is 0, at which libunwind 1.8 ends the stack. */
static enum step_outcome step_once(struct cursor *cursor, const struct compiled_rule *rule,
                                   struct cursor_step *step)
{
    uint64_t words[STACK_WORDS];
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = FUNCTION_START + i;
    struct snapshot snapshot = {
        .registers = {.pc = FUNCTION_START,
                      .sp = STACK_ADDRESS,
                      .known = (UINT64_C(1) << REGISTER_COUNT) - 1},
        .copies = &(struct memory_copy){STACK_ADDRESS, sizeof words, (unsigned char *)words},
        .copy_count = 1};
    snapshot.registers.by_dwarf_number[RETURN_ADDRESS_COLUMN] = FUNCTION_START + STACK_WORDS;
    snapshot.registers.by_dwarf_number[REGISTER_FP] = STACK_ADDRESS + FP_WORD * WORD_BYTES;
    assert_true(cursor_begin(cursor, NULL, &snapshot, WALK_SNAPSHOT));
    return cursor_step(cursor, rule, step);
}

static enum cfi_outcome translate(struct cfi_program *program, struct bytes instructions,
                                  uint64_t into_function)
{
    const uint64_t range[] = {FUNCTION_START, into_function + 1};
    SCOPED(free_memory) unsigned char *body = allocate(sizeof range + instructions.size, 1);
    memcpy(mempcpy(body, range, sizeof range), instructions.at, instructions.size);
    /* Version 1, no augmentation, alignment factors of 1 and -8. */
    struct fde fde = {.cie_header = INSTRUCTIONS(1, 0, 1, 0x78, RETURN_ADDRESS_COLUMN),
                      .initial_instructions = INSTRUCTIONS(DW_CFA_def_cfa, REGISTER_SP, WORD_BYTES,
                                                           DW_CFA_offset | RETURN_ADDRESS_COLUMN, 1),
                      .body = {.at = body, .size = sizeof range + instructions.size}};
    return cfi_program_from_fde(program, &fde, FUNCTION_START + into_function, &(struct cfi_summary){0});
}

static void rows_give_the_return_address(void **state)
{
    const struct bytes two_exits = INSTRUCTIONS(
        DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 32, DW_CFA_advance_loc1, 9, DW_CFA_remember_state,
        DW_CFA_def_cfa_offset, 8, DW_CFA_advance_loc | 1, DW_CFA_restore_state);
    const struct {
        struct bytes instructions;
        uint64_t into_function, word;
    } cases[] = {
        {two_exits, 0, 0},
        {two_exits, 9, 3},
        {two_exits, 10, 0},
        {two_exits, 11, 3},
        {INSTRUCTIONS(DW_CFA_def_cfa, REGISTER_FP, 16), 0, FP_WORD + 1},
        {INSTRUCTIONS(DW_CFA_def_cfa_expression, 2, DW_OP_breg0 + REGISTER_SP, 40), 0, 4},
        /* Valid, and refused by libunwind itself: a saved vector register, and Go's rule for sp. */
        {INSTRUCTIONS(DW_CFA_offset_extended, REGISTER_COUNT + 6, 4, DW_CFA_def_cfa_offset, 48), 0, 5},
        {INSTRUCTIONS(DW_CFA_val_offset, REGISTER_SP, 0, DW_CFA_def_cfa_offset, 16), 0, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cfi_program program;
        struct cursor_step step;
        assert_int_equal(translate(&program, cases[i].instructions, cases[i].into_function), CFI_STEP);
        assert_int_equal(step_once(*state, cursor_compile(*state, &program), &step), STEP_DONE);
        assert_int_equal(step.pc, FUNCTION_START + cases[i].word);
    }
}

/* libdw's default calls some preserved registers undefined, and a caller's CFA may rest on any of them. */
static void a_register_is_lost_only_where_the_table_says_so(void **state)
{
    struct cfi_program program;
    assert_int_equal(translate(&program, (struct bytes)INSTRUCTIONS(DW_CFA_undefined, REGISTER_FP), 0),
                     CFI_STEP);
    assert_int_equal(step_once(*state, cursor_compile(*state, &program), &(struct cursor_step){0}),
                     STEP_DONE);
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        assert_int_equal(cursor_register(*state, number, &(uint64_t){0}), number != REGISTER_FP);
}

/* As in a function that passes arguments on the stack thousands of times. */
static void a_long_entry_gives_a_short_program(void **state)
{
    unsigned char instructions[3 * 5000];
    for (size_t i = 0; i < sizeof instructions; i += 3)
        memcpy(instructions + i,
               (unsigned char[]){DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, i % 2 ? 16 : 24}, 3);
    struct cfi_program program;
    struct cursor_step step;
    assert_int_equal(
        translate(&program, (struct bytes){.at = instructions, .size = sizeof instructions}, 4999), CFI_STEP);
    assert_int_equal(step_once(*state, cursor_compile(*state, &program), &step), STEP_DONE);
    assert_int_equal(step.pc, FUNCTION_START + 2);
}

static void harmful_rows_are_unusable(void **state)
{
    (void)state;
    const struct bytes cases[] = {
        INSTRUCTIONS(DW_CFA_def_cfa_expression, 3, DW_OP_skip, 0xfd, 0xff),
        INSTRUCTIONS(DW_CFA_def_cfa_expression, 8, DW_OP_lit1, DW_OP_const1u, 63, DW_OP_shl, DW_OP_const1s,
                     0xff, DW_OP_div, DW_OP_deref),
        INSTRUCTIONS(DW_CFA_def_cfa_expression, 9, DW_OP_lit0),
        INSTRUCTIONS(DW_CFA_register, REGISTER_FP, 0xff, 0x7f),
        INSTRUCTIONS(DW_CFA_def_cfa, 99, 8),
        /* As in setcontext: the caller's sp is not the CFA. */
        INSTRUCTIONS(DW_CFA_offset_extended_sf, REGISTER_SP, 4),
        INSTRUCTIONS(DW_CFA_restore_state),
        INSTRUCTIONS(DW_CFA_def_cfa_offset),
        INSTRUCTIONS(DW_CFA_high_user),
    };
    struct cfi_program program;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(translate(&program, cases[i], 0), CFI_UNUSABLE);
}

static unsigned draw(unsigned *seed, uint64_t bound)
{
    return (unsigned)rand_r(seed) % bound;
}

/* Tries to unwind from some places in the code, and returns how often that worked. */
static unsigned step_through_file(struct cursor *cursor, int fd, const Elf64_Shdr *text, unsigned *seed)
{
    struct elf_file *file = elf_file_open(dup(fd));
    struct rule_cache *rules = file ? rule_cache_create(file, cursor, NULL, 0) : NULL;
    unsigned stepped = 0;
    for (int i = 0; rules && i < 12; i++) {
        struct code_position position = {
            .pc = text->sh_addr + draw(seed, text->sh_size / MIN_INSTRUCTION_BYTES) * MIN_INSTRUCTION_BYTES};
        struct unwind_rule rule = rule_cache_find(rules, position);
        stepped += rule.compiled && step_once(cursor, rule.compiled, &(struct cursor_step){0}) == STEP_DONE;
        rule_cache_fp_offset(rules, position, &(int64_t){0});
    }
    rule_cache_destroy(rules);
    elf_file_close(file);
    return stepped;
}

static void damaged_files_do_no_harm(void **state)
{
    enum { ROUNDS = 300 };
    size_t size;
    SCOPED(close_fd)
    int original = open("/proc/self/exe", O_RDONLY | O_CLOEXEC), copy = memfd_create("copy", 0);
    SCOPED(free_memory) char *bytes = file_read_all(original, SIZE_MAX, &size);
    struct elf_file *file = elf_file_load(dup(original), "");
    const Elf64_Shdr text = elf_file_section(file, ".text")->header;
    const Elf64_Shdr parts[] = {elf_file_section(file, ".eh_frame")->header,
                                elf_file_section(file, ".eh_frame_hdr")->header,
                                {.sh_size = 1024},
                                {.sh_offset = file->header.e_shoff, .sh_size = 2048},
                                text};
    elf_file_close(file);

    unsigned seed = 1, stepped = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        const Elf64_Shdr *part = &parts[round % COUNT_OF(parts)];
        assert_int_equal(pwrite(copy, bytes, size, 0), size);
        for (unsigned left = 1 + draw(&seed, MIN(part->sh_size / 16, 300)); left > 0; left--) {
            off_t offset = (off_t)(part->sh_offset + draw(&seed, part->sh_size));
            assert_int_equal(pwrite(copy, &(unsigned char){draw(&seed, 256)}, 1, offset), 1);
        }
        if (round % 7 == 0)
            assert_int_equal(ftruncate(copy, (off_t)(part->sh_offset + draw(&seed, part->sh_size))), 0);
        stepped += step_through_file(*state, copy, &text, &seed);
    }
    assert_true(stepped > ROUNDS);
}

static bool find_root_at_odd_pc(struct rule_source *source, struct code *code, struct code_position position,
                                struct rule_answer *answer)
{
    (void)source, (void)code;
    *answer = (struct rule_answer){.traits.kind = RULE_ROOT};
    return position.pc % 2;
}

static void keep_source(struct rule_source *source)
{
    (void)source;
}

static struct rule_source *open_odd_source(const struct elf_file *file)
{
    (void)file;
    static struct rule_source source = {find_root_at_odd_pc, keep_source, .frame_kind = 7};
    return &source;
}

static void a_runtime_comes_before_the_tables_and_gives_the_kind(void **state)
{
    (void)state;
    SCOPED(close_elf_file)
    struct elf_file *file = elf_file_open(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
    struct rule_reader *reader = rule_reader_create(file, open_odd_source);
    uint64_t in_this_file = (uintptr_t)step_once - getauxval(AT_ENTRY) + file->header.e_entry;
    for (uint64_t pc = in_this_file; pc < in_this_file + 2; pc++) {
        struct rule_traits traits = rule_reader_answer(reader, (struct rule_query){.position.pc = pc}).traits;
        assert_int_equal(traits.kind, pc % 2 ? RULE_ROOT : RULE_STEP);
        assert_int_equal(traits.frame_kind, pc % 2 ? 7 : FRAME_NATIVE);
    }
    rule_reader_destroy(reader);
}

static int create_cursor(void **state)
{
    *state = cursor_create();
    return 0;
}

static int destroy_cursor(void **state)
{
    cursor_destroy(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_give_the_return_address),
        cmocka_unit_test(a_register_is_lost_only_where_the_table_says_so),
        cmocka_unit_test(a_long_entry_gives_a_short_program),
        cmocka_unit_test(harmful_rows_are_unusable),
        cmocka_unit_test(damaged_files_do_no_harm),
        cmocka_unit_test(a_runtime_comes_before_the_tables_and_gives_the_kind),
    };
    return cmocka_run_group_tests(tests, create_cursor, destroy_cursor);
}
