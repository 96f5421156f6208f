/* What is read from aarch64's machine code. The assembler gives the encodings. */
#include "arch/plt.h"
#include "arch/spin_loop.h"
#include "base/memory.h"
#include "unwind/code/epilogue.h"
#include "unwind/code/prologue.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { START = 0x10000 };

#define ASSEMBLE(text)                                                                                  \
    ({                                                                                                  \
        const unsigned char *start, *end;                                                               \
        __asm__(".pushsection .rodata; .arch armv8.5-a+sve; .p2align 2; 98: " text "; 99: .popsection;" \
                "adrp %0, 98b; add %0, %0, :lo12:98b; adrp %1, 99b; add %1, %1, :lo12:99b"              \
                : "=&r"(start), "=&r"(end));                                                            \
        (struct bytes){.at = start, .size = (size_t)(end - start)};                                     \
    })

static size_t read_bytes(const void *source, uint64_t address, void *buffer, size_t size)
{
    struct bytes rest = bytes_from(*(const struct bytes *)source, address - START);
    size = MIN(size, rest.size);
    if (size)
        memcpy(buffer, rest.at, size);
    return size;
}

static struct stack_state state_after(struct bytes bytes)
{
    struct code code = {.read = read_bytes, .source = &bytes};
    struct stack_state state = stack_state_first();
    for (uint64_t address = START; address < START + bytes.size;)
        address += code_step(&code, address, &state).size;
    return state;
}

static void every_way_to_move_sp_is_followed(void **state)
{
    (void)state;
    const struct {
        struct bytes code;
        int64_t rise;
    } cases[] = {
        {ASSEMBLE("stp x29, x30, [sp, -48]!"), -48},
        {ASSEMBLE("ldp d8, d9, [sp], 32"), 32},
        {ASSEMBLE("stp q0, q1, [sp, -64]!"), -64},
        {ASSEMBLE("str w0, [sp, -16]!; ldr q0, [sp], 48"), 32},
        {ASSEMBLE("sub sp, sp, 5, lsl 12; sub sp, sp, 16"), -20496},
        {ASSEMBLE("mov x12, 20016; nop; sub sp, sp, x12"), -20016},
        {ASSEMBLE("ld1 {v0.2d-v3.2d}, [sp], 64"), 64},
        {ASSEMBLE("sub x12, sp, 64, lsl 12; 1: sub sp, sp, 16, lsl 12; cmp sp, x12; b.ne 1b"), -262144},
        /* Register 31 is zero in these. */
        {ASSEMBLE("cmp x0, 1; tst x0, 1; ldr xzr, [x0]; mov xzr, x1; ldadd x0, xzr, [x1]"), 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_true(symbolic_equal(state_after(cases[i].code).registers[REGISTER_SP],
                                   symbolic_register(REGISTER_SP, cases[i].rise)));
    const struct bytes unknown[] = {ASSEMBLE("and sp, x0, -64"), ASSEMBLE("sub sp, sp, x0"),
                                    ASSEMBLE("addvl sp, sp, -2")};
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        assert_int_equal(state_after(unknown[i]).registers[REGISTER_SP].origin, MOVED_SP);
}

static void every_write_of_the_link_register_is_seen(void **state)
{
    (void)state;
    const struct bytes lost[] = {
        ASSEMBLE("blr x0"),
        ASSEMBLE("blraa x0, x1"),
        ASSEMBLE("adr x30, ."),
        ASSEMBLE("ldp w0, w30, [sp]"),
        ASSEMBLE("ldr x30, [x0, x1]"),
        ASSEMBLE("ldr x30, ."),
        ASSEMBLE("fmov x30, d0"),
        ASSEMBLE("umov w30, v0.b[1]"),
        ASSEMBLE("mrs x30, tpidr_el0"),
        ASSEMBLE("stxr w30, x0, [x1]"),
        ASSEMBLE("cas x30, x0, [x1]"),
        ASSEMBLE("mul x30, x0, x1"),
    };
    for (size_t i = 0; i < COUNT_OF(lost); i++)
        assert_int_equal(state_after(lost[i]).registers[REGISTER_LR].origin, UNKNOWN_VALUE);
    struct bytes kept = ASSEMBLE("paciasp; pacia x30, sp; fmov d30, x0; ldr q30, [sp]; ccmp x0, 0, 14, eq;"
                                 "stp x29, x30, [sp, -16]!; bl .; ldp x29, x30, [sp], 16; autiasp");
    assert_true(symbolic_equal(state_after(kept).registers[REGISTER_LR], symbolic_register(REGISTER_LR, 0)));
}

static void the_function_after_a_call_that_never_returns_gives_no_layout(void **state)
{
    (void)state;
    const struct bytes cases[] = {
        ASSEMBLE("bl .; mov x0, 1; ret"),
        ASSEMBLE("bl .; stp x29, x30, [sp, -32]!; mov x29, sp; bl .; ldp x29, x30, [sp], 32; ret"),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (uint64_t into = 0; into <= DIRECT_CALL_BYTES; into += DIRECT_CALL_BYTES)
            assert_false(layout_from_epilogue(&(struct code){.read = read_bytes, .source = &cases[i]},
                                              (struct code_position){START + into, into > 0},
                                              SEARCH_TAIL_CALLS, &(struct frame_layout){0}));
}

static void a_frame_record_may_be_at_the_bottom_of_its_frame(void **state)
{
    (void)state;
    struct bytes bytes = ASSEMBLE("bl .; mov sp, x29; ldp x29, x30, [sp], 64; retaa");
    struct frame_layout layout;
    assert_true(layout_from_epilogue(&(struct code){.read = read_bytes, .source = &bytes},
                                     (struct code_position){START + DIRECT_CALL_BYTES, true}, SEARCH_RETURNS,
                                     &layout));
    assert_true(symbolic_equal(layout.cfa, symbolic_register(REGISTER_FP, 64)));
    assert_true(
        symbolic_equal(layout.registers[REGISTER_PC], symbolic_load(symbolic_register(REGISTER_FP, 8))));
}

static void a_tail_call_leads_to_the_same_caller(void **state)
{
    (void)state;
    const struct bytes cases[] = {
        ASSEMBLE("ldp x29, x30, [sp], 32; b 1f; 1: stp x29, x30, [sp, -16]!; mov x29, sp; ldp x29, x30, "
                 "[sp], 16; ret"),
        ASSEMBLE("ldp x29, x30, [sp], 32; b 1f; 1: mov x16, x2; br x16"),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct frame_layout layout;
        assert_true(layout_from_epilogue(&(struct code){.read = read_bytes, .source = &cases[i]},
                                         (struct code_position){.pc = START}, SEARCH_TAIL_CALLS, &layout));
        assert_true(symbolic_equal(layout.cfa, symbolic_register(REGISTER_SP, 32)));
        assert_true(
            symbolic_equal(layout.registers[REGISTER_FP], symbolic_load(symbolic_register(REGISTER_SP, 0))));
    }
}

static void a_stub_gives_its_slot(void **state)
{
    (void)state;
    /* adrp x16, two pages on */
    struct bytes stub = ASSEMBLE("bti c; .inst 0xd0000010; ldr x17, [x16, 24]; add x16, x16, 24; br x17");
    assert_int_equal(arch_stub_slot(stub, START + 8), START + 0x2018);
    assert_int_equal(arch_stub_slot(bytes_from(stub, 4), START), START + 0x2018);
    assert_int_equal(arch_stub_slot(bytes_from(stub, 8), START), 0);
}

static uint64_t slot_called_by(struct bytes code)
{
    unsigned char padded[LONGEST_LINKED_CALL_BYTES] = {0};
    memcpy(padded + sizeof padded - code.size, code.at, code.size);
    struct call_destination call = arch_call_destination(padded, START + code.size);
    return call.is_slot ? call.address : 0;
}

static void a_call_gives_its_slot_only_if_nothing_else_can_be_in_the_register(void **state)
{
    (void)state;
    /* adrp x16, two pages on */
#define PAGE ".inst 0xd0000010;"
    assert_int_equal(slot_called_by(ASSEMBLE(PAGE "mov x0, 1; ldr x2, [x16, 24]; blr x2")), START + 0x2018);
    assert_int_equal(slot_called_by(ASSEMBLE(PAGE "ldr x19, [x16, 24]; blr x3; blr x19")), START + 0x2018);
    assert_int_equal(slot_called_by(ASSEMBLE(PAGE "ldr x2, [x16, 24]; blr x3; blr x2")), 0);
    assert_int_equal(slot_called_by(ASSEMBLE(PAGE "ldr x2, [x16, 24]; ldr x2, [x2]; blr x2")), 0);
    assert_int_equal(slot_called_by(ASSEMBLE(PAGE "ldr x2, [x16, 24]; ret; blr x2")), 0);
    assert_int_equal(slot_called_by(ASSEMBLE("cbz x0, 1f;" PAGE "ldr x2, [x16, 24]; 1: blr x2")), 0);
}

/* A bit for each instruction. */
static unsigned spinning_instructions(struct bytes code)
{
    size_t count;
    struct spin_range *ranges = arch_find_spin_code(code, START, &count);
    unsigned found = 0;
    for (size_t i = 0; i < count; i++)
        for (uint64_t address = ranges[i].start; address < ranges[i].end; address += MIN_INSTRUCTION_BYTES)
            found |= 1U << (address - START) / MIN_INSTRUCTION_BYTES;
    free(ranges);
    return found;
}

static void a_loop_around_a_hint_spins_but_for_its_atomic_instructions(void **state)
{
    (void)state;
    assert_int_equal(spinning_instructions(ASSEMBLE("nop; 1: yield; ldar w1, [x0]; cbnz w1, 1b; ret")), 0xe);
    assert_int_equal(spinning_instructions(ASSEMBLE("1: isb; nop; swpa w2, w1, [x0]; nop; cbnz w1, 1b; ret")),
                     0x13);
    assert_int_equal(spinning_instructions(ASSEMBLE("1: ldar w1, [x0]; cbnz w1, 1b; ret")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_move_sp_is_followed),
        cmocka_unit_test(every_write_of_the_link_register_is_seen),
        cmocka_unit_test(the_function_after_a_call_that_never_returns_gives_no_layout),
        cmocka_unit_test(a_frame_record_may_be_at_the_bottom_of_its_frame),
        cmocka_unit_test(a_tail_call_leads_to_the_same_caller),
        cmocka_unit_test(a_stub_gives_its_slot),
        cmocka_unit_test(a_call_gives_its_slot_only_if_nothing_else_can_be_in_the_register),
        cmocka_unit_test(a_loop_around_a_hint_spins_but_for_its_atomic_instructions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
