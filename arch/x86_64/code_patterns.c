#include "arch/code_patterns.h"

#include "base/memory.h"

#include <dwarf.h>

#define CODE(text)                                                    \
    {                                                                 \
        .at = (const unsigned char *)(text), .size = sizeof(text) - 1 \
    }

/* Whether `code` begins `from` to `to` bytes before the pc. */
static bool begins_before_pc(const struct nearby_code *around, struct bytes code, int from, int to)
{
    for (int before = from; before <= to; before++)
        if (memcmp(around->bytes + NEARBY_BYTES - before, code.at, code.size) == 0)
            return true;
    return false;
}

enum code_pattern arch_code_pattern(const struct nearby_code *around, bool is_return)
{
    static const struct {
        struct bytes code;
        enum code_pattern pattern;
        int from, to, return_at; /* offsets in it: the range of a pc, and a return address */
    } known[] = {
        /* mov $SYS_rt_sigreturn, %rax; syscall */
        {CODE("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), PATTERN_SIGNAL_RETURN, 0, 9, 0},
        {CODE("\xb8\x0f\0\0\0\x0f\x05"), PATTERN_SIGNAL_RETURN, 0, 7, 0},
        /* mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi; je; call setcontext. Also after endbr64 */
        {CODE("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff\x74\x08\xe8"), PATTERN_CONTEXT_END, 0, 12, 0},
        {CODE("\x48\x8b\x3c\x24\x48\x85\xff\x74\x08\xe8"), PATTERN_THREAD_START, 14, 17, 14},
        {CODE("\x48\x8b\x3c\x24\x48\x85\xff\x74\x08\xe8"), PATTERN_THREAD_START, 22, 22, 22},
        {CODE("\xf3\x0f\x1e\xfa\x48\x89\xdc"), PATTERN_CONTEXT_END, 0, 4, 0},
        /* musl: xor %ebp, %ebp; pop %rdi; call *%r9; mov %eax, %edi; then the exit */
        {CODE("\x31\xed\x5f\x41\xff\xd1\x89\xc7"), PATTERN_THREAD_START, 0, 14, 6},
        /* musl, then glibc: syscall; test the result; branch */
        {CODE("\x0f\x05\x85\xc0\x75\x0f\x31\xed"), PATTERN_CLONE_RETURN, 2, 4, -1},
        {CODE("\x74\x01\xc3\x31\xed"), PATTERN_CLONE_RETURN, -5, 0, -1},
        /* Go: the same, with the parent's return and the child's mov %rsi, %rsp */
        {CODE("\x74\x05\x89\x44\x24\x30\xc3\x48\x89\xf4"), PATTERN_CLONE_RETURN, -4, 7, -1},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        int from = is_return ? known[i].return_at : known[i].from, to = is_return ? from : known[i].to;
        if ((!is_return || from >= 0) && begins_before_pc(around, known[i].code, from, to))
            return known[i].pattern;
    }
    /* push GOT+8(%rip); jmp *GOT+16(%rip) */
    bool binds = begins_before_pc(around, (struct bytes)CODE("\xff\x35"), 6, 6) &&
                 (begins_before_pc(around, (struct bytes)CODE("\xff\x25"), 0, 0) ||
                  begins_before_pc(around, (struct bytes)CODE("\xf2\xff\x25"), 0, 0));
    return binds && !is_return ? PATTERN_LAZY_BINDING : PATTERN_NONE;
}

bool arch_starts_program(const struct nearby_code *around)
{
    /* xor %ebp, %ebp or mov %rsp, %rdi, perhaps after endbr64 or a REX prefix */
    return begins_before_pc(around, (struct bytes)CODE("\x31\xed"), -5, 0) ||
           begins_before_pc(around, (struct bytes)CODE("\x48\x89\xe7"), -4, 0);
}

struct bytes arch_go_switch_expression(const struct nearby_code *around)
{
    /* The running g is in r14: g->m->curg->sched.sp + 8 */
    static const unsigned char from_goroutine[] = {
        DW_OP_breg14,      0x30, DW_OP_deref, DW_OP_plus_uconst, 0xc0, 0x01, DW_OP_deref,
        DW_OP_plus_uconst, 0x38, DW_OP_deref, DW_OP_plus_uconst, 8};
    /* The stack may move during the call, so the frame keeps g and a depth: g->stack.hi - depth + 8 */
    static const unsigned char from_depth[] = {DW_OP_breg7, 0x30,        DW_OP_deref,       DW_OP_plus_uconst,
                                               8,           DW_OP_deref, DW_OP_breg7,       0x28,
                                               DW_OP_deref, DW_OP_minus, DW_OP_plus_uconst, 8};
    static const unsigned char from_saved_sp[] = {DW_OP_breg7, 0x28, DW_OP_deref, DW_OP_plus_uconst, 8};

    /* Each is known by how it undoes the switch. systemstack: mov 0x30(%rax), %rbx; mov 0xc0(%rbx), %rax */
    if (begins_before_pc(around, (struct bytes)CODE("\x48\x8b\x58\x30\x48\x8b\x83\xc0\0\0\0"), -16, 0))
        return (struct bytes){.at = from_goroutine, .size = sizeof from_goroutine};
    /* asmcgocall: mov 0x30(%rsp), %rdi; mov 8(%rdi), %rsi; sub 0x28(%rsp), %rsi */
    if (begins_before_pc(
            around, (struct bytes)CODE("\x48\x8b\x7c\x24\x30\x48\x8b\x77\x08\x48\x2b\x74\x24\x28"), -8, 0))
        return (struct bytes){.at = from_depth, .size = sizeof from_depth};
    /* asmcgocall, already on the system stack: mov 0x28(%rsp), %rsi; mov %rsi, %rsp */
    if (begins_before_pc(around, (struct bytes)CODE("\x48\x8b\x74\x24\x28\x48\x89\xf4"), 0, 0))
        return (struct bytes){.at = from_saved_sp, .size = sizeof from_saved_sp};
    return (struct bytes){0};
}

bool arch_stores_trace_number(struct bytes code)
{
    enum { OPCODE_BYTES = 3, STATE_BYTES = 0x2000 };
    /* movl $number, -distance(%r14), which is in the runtime's state */
    if (code.size < OPCODE_BYTES || memcmp(code.at, "\x41\xc7\x86", OPCODE_BYTES) != 0)
        return false;
    bytes_unsigned(&code, OPCODE_BYTES);
    int64_t distance = -bytes_signed(&code, 4), number = bytes_signed(&code, 4);
    return distance > 0 && distance < STATE_BYTES && number > 0 && number <= UINT16_MAX;
}

int64_t arch_room_made_before(const struct nearby_code *around)
{
    /* add $-room, %rsp, with one byte or four for the room */
    size_t size = begins_before_pc(around, (struct bytes)CODE("\x48\x83\xc4"), 4, 4)   ? 1
                  : begins_before_pc(around, (struct bytes)CODE("\x48\x81\xc4"), 7, 7) ? 4
                                                                                       : 0;
    struct bytes amount = {.at = around->bytes + NEARBY_BYTES - size, .size = size};
    int64_t room = -bytes_signed(&amount, size);
    return MAX(room, 0);
}
