/* .eh_frame and .debug_frame, the analysis of machine code, and libunwind's steps with the rules they give.
 */
#include "tests/fuzz/fuzzer.h"
#include "unwind/generated_rules.h"

enum { STACK_ADDRESS = 0x7000, STACK_WORDS = 64 };

/* libdw allocates as much as an FDE asks for. The worker limits that with RLIMIT_DATA, which ASan would not
 * survive for long. */
const char *__asan_default_options(void); /* NOLINT(bugprone-reserved-identifier) */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=100";
}

static void step_with(struct cursor *cursor, const struct compiled_rule *rule)
{
    uint64_t words[STACK_WORDS];
    struct snapshot snapshot = {
        .registers = {.sp = STACK_ADDRESS, .known = (1ULL << REGISTER_COUNT) - 1},
        .copies = &(struct memory_copy){STACK_ADDRESS, sizeof words, (unsigned char *)words},
        .copy_count = 1};
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = snapshot.registers.by_dwarf_number[i % REGISTER_COUNT] = STACK_ADDRESS + WORD_BYTES * i;
    if (rule && cursor_begin(cursor, NULL, &snapshot, WALK_SNAPSHOT))
        cursor_step(cursor, rule, &(struct cursor_step){0});
}

static void read_tables(struct cursor *cursor, struct fde_index *index, uint64_t address)
{
    struct cfi_program program;
    struct fde fde;
    if (fde_index_find(index, address, &fde) &&
        cfi_program_from_fde(&program, &fde, address, &(struct cfi_summary){0}) == CFI_STEP)
        step_with(cursor, cursor_compile(cursor, &program));
}

/* As the worker does. */
static void read_as_file(struct cursor *cursor, struct elf_file *file, struct code_position position)
{
    struct rule_reader *reader = rule_reader_create(file, NULL);
    struct rule_answer answer = rule_reader_answer(reader, (struct rule_query){.position = position});
    step_with(cursor, rule_compile(cursor, &answer).compiled);
    rule_reader_answer(reader, (struct rule_query){position, .for_fp_offset = true});
    rule_reader_destroy(reader);
    struct nearby_code around =
        code_read_nearby(&(struct code){.read = code_read_file, .source = file}, position.pc);
    arch_go_switch_expression(&around);
}

/* As the sampler does. */
static void read_as_generated(struct cursor *cursor, struct elf_file *file, struct code_position position)
{
    struct generated_rules *rules = generated_rules_create(cursor, code_read_file, file);
    for (int sp_may_be_low = 0; sp_may_be_low <= position.is_return; sp_may_be_low++) {
        struct generated_query query = {position, sp_may_be_low, .decoded = &(uint64_t){0}};
        struct generated_rule generated;
        require(generated_rules_find(rules, query, &generated));
        step_with(cursor, generated.rule.compiled);
    }
    generated_rules_destroy(rules);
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
    struct code_position position = {addresses[choice / 2 % ADDRESS_COUNT], .is_return = choice % 2};
    read_as_file(cursor, file, position);
    read_as_generated(cursor, file, position);
    fde_index_destroy(index);
    cursor_destroy(cursor);
    return 0;
}
