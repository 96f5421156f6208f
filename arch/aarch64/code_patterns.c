#include "arch/code_patterns.h"

#include "arch/aarch64/encoding.h"
#include "base/memory.h"

#include <dwarf.h>

enum { LONGEST_SEQUENCE = 5, NEVER = -1 };

/* It ends at the first instruction that is all zeros. */
typedef struct encoding sequence[LONGEST_SEQUENCE];

/* clang-format off */
#define IS(bits)        {bits, 0}
#define SET_X8(number)  IS(0xd2800008 | (number) << 5)
#define SVC             IS(0xd4000001)
#define RET             IS(0xd65f03c0)
#define HINT            {0xd503201f, 0x7f << 5} /* nop or bti, with which glibc begins its assembly */
#define B               {0x14000000, ANY_IMM26}
#define B_EQ            {0x54000000, ANY_IMM19}
#define B_LT            {0x5400000b, ANY_IMM19}
#define CBNZ_X0         {0xb5000000, ANY_IMM19}
#define CLEAR_FP_AND_LR IS(0xd280001d), IS(0xd280001e)
#define ADRP_X16        {0x90000010, ANY_PAGE}
#define LDR_X17         {0xf9400211, ANY_IMM12}
#define ADD_X16         {0x91000210, ANY_IMM12}
#define BR_X16          IS(0xd61f0200)
#define BR_X17          IS(0xd61f0220)
/* clang-format on */

/* Whether `code` begins `from` to `to` instructions before the pc. */
static bool begins_before_pc(const struct nearby_code *around, const sequence code, int from, int to)
{
    for (int before = from; before <= to; before++) {
        int i = 0;
        while (i < LONGEST_SEQUENCE && code[i].bits && is_encoding(word_near(around, i - before), code[i]))
            i++;
        if (i == LONGEST_SEQUENCE || !code[i].bits)
            return true;
    }
    return false;
}

enum code_pattern arch_code_pattern(const struct nearby_code *around, bool is_return)
{
    static const struct {
        sequence code;
        enum code_pattern pattern;
        int from, to, return_at; /* indexes in it: the range of a pc, and a return address */
    } known[] = {
        {{SET_X8(SYS_rt_sigreturn), SVC}, PATTERN_SIGNAL_RETURN, 0, 1, 0},
        /* mov x0, x19; cbnz x0, setcontext; b exit */
        {{HINT, IS(0xaa1303e0), CBNZ_X0, B}, PATTERN_CONTEXT_END, 0, 3, 0},
        /* The table of a program's entry says one instruction too late that it has no caller. */
        {{HINT, CLEAR_FP_AND_LR}, PATTERN_THREAD_START, 0, 0, NEVER},
        /* musl: ldp x1, x0, [sp], 16; blr x1; then the exit */
        {{IS(0xa8c103e1), IS(0xd63f0020), SET_X8(SYS_exit), SVC}, PATTERN_THREAD_START, 0, 3, 2},
        /* musl, glibc and Go: the call, a test of its result, and a branch */
        {{SET_X8(SYS_clone), SVC, IS(0xb4000040), RET}, PATTERN_CLONE_RETURN, 2, 2, NEVER},
        {{SVC, IS(0xf100001f), B_EQ, B_LT, RET}, PATTERN_CLONE_RETURN, 1, 2, NEVER},
        {{SET_X8(SYS_clone), SVC, IS(0xeb1f001f), B_EQ}, PATTERN_CLONE_RETURN, 2, 3, NEVER},
        /* stp x16, x30, [sp, -16]!, and then as in a stub */
        {{IS(0xa9bf7bf0), ADRP_X16, LDR_X17, ADD_X16, BR_X17}, PATTERN_LAZY_BINDING, 4, 4, NEVER},
        /* A PLT stub, which may authenticate its target; mold's short one; a linker's veneer for a far call
         */
        {{ADRP_X16, LDR_X17, ADD_X16, BR_X17}, PATTERN_STUB_JUMP, 3, 3, NEVER},
        {{ADRP_X16, LDR_X17, ADD_X16, HINT, BR_X17}, PATTERN_STUB_JUMP, 4, 4, NEVER},
        {{ADRP_X16, LDR_X17, BR_X17}, PATTERN_STUB_JUMP, 2, 2, NEVER},
        {{ADRP_X16, ADD_X16, BR_X16}, PATTERN_STUB_JUMP, 2, 2, NEVER},
        /* mov x16, xN: with BTI, a jump through another register cannot enter a function. */
        {{{0xaa0003f0, ANY_RM}, BR_X16}, PATTERN_TAIL_CALL, 1, 1, NEVER},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        int from = is_return ? known[i].return_at : known[i].from, to = is_return ? from : known[i].to;
        if (from != NEVER && begins_before_pc(around, known[i].code, from, to))
            return known[i].pattern;
    }
    /* Before 2.32, glibc's end of a context has no hint. A compiler could write the rest too, after a call.
     */
    bool ends_context = is_return && !arch_follows_call(around) &&
                        begins_before_pc(around, (sequence){IS(0xaa1303e0), CBNZ_X0, B}, 0, 0);
    return ends_context ? PATTERN_CONTEXT_END : PATTERN_NONE;
}

bool arch_starts_program(const struct nearby_code *around)
{
    /* An older dynamic linker begins with mov x0, sp. */
    return begins_before_pc(around, (sequence){CLEAR_FP_AND_LR}, -1, 0) ||
           begins_before_pc(around, (sequence){IS(0x910003e0)}, -1, 0);
}

struct bytes arch_go_switch_expression(const struct nearby_code *around)
{
    /* The running g is in x28: g->m->curg->sched.sp */
    static const unsigned char from_goroutine[] = {DW_OP_breg28, 0x30,       DW_OP_deref, DW_OP_plus_uconst,
                                                   0xc0,         0x01,       DW_OP_deref, DW_OP_plus_uconst,
                                                   0x38,         DW_OP_deref};
    /* g->m->g0->sched.sp */
    static const unsigned char from_system_stack[] = {DW_OP_breg28,      0x30, DW_OP_deref, DW_OP_deref,
                                                      DW_OP_plus_uconst, 0x38, DW_OP_deref};
    /* The stack may move during the call, so the frame keeps g and a depth: g->stack.hi - depth */
    static const unsigned char from_depth[] = {
        DW_OP_breg31, 0, DW_OP_deref, DW_OP_plus_uconst, 8, DW_OP_deref,
        DW_OP_breg31, 8, DW_OP_deref, DW_OP_minus};
    static const unsigned char from_saved_sp[] = {DW_OP_breg31, 8, DW_OP_deref};

    /* Each is known by how it undoes the switch. systemstack: ldr x3, [x28, 0x30]; ldr x28, [x3, 0xc0] */
    if (begins_before_pc(around, (sequence){IS(0xf9401b83), IS(0xf940607c)}, 0, 0))
        return BYTES_OF(from_goroutine);
    /* cgocallback: ldr x5, [sp]; str x5, [x28, 0x40] */
    if (begins_before_pc(around, (sequence){IS(0xf94003e5), IS(0xf9002385)}, 0, 0))
        return BYTES_OF(from_system_stack);
    /* asmcgocall: mov x9, x0; ldr x28, [sp] */
    if (begins_before_pc(around, (sequence){IS(0xaa0003e9), IS(0xf94003fc)}, 0, 0))
        return BYTES_OF(from_depth);
    /* asmcgocall, already on the system stack: ldr x2, [sp, 8]; mov sp, x2 */
    if (begins_before_pc(around, (sequence){IS(0xf94007e2), IS(0x9100005f)}, 0, 0))
        return BYTES_OF(from_saved_sp);
    return (struct bytes){0};
}

/* LuaJIT's traces are not recognised here, so a stack is marked at one. */
bool arch_stores_trace_number(struct bytes code)
{
    (void)code;
    return false;
}

int64_t arch_room_made_before(const struct nearby_code *around)
{
    uint32_t word = word_near(around, -1);
    struct instruction before = arch_decode(BYTES_OF(word), 0);
    bool moves_sp =
        before.effect == EFFECT_ASSIGN && before.reg == REGISTER_SP && before.source == REGISTER_SP;
    return moves_sp ? MAX(-before.amount, 0) : 0;
}
