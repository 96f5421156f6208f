#include "arch/registers.h"

#include "arch/signal_stack.h"
#include "base/memory.h"

#include <string.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    NATIVE_CODE_SEGMENT = 0x33,
    SYSCALL_INSTRUCTION_SIZE = 2,
    DWARF_RCX = 2,
    DWARF_RSI = 4,
    DWARF_RDI = 5
};

const size_t arch_red_zone = 128;

bool arch_read(pid_t tid, struct ptrace_registers *state)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, &state->user) == 0;
}

bool arch_write(pid_t tid, const struct ptrace_registers *state)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, &state->user) == 0;
}

void arch_take_core_note(struct ptrace_registers *state, uint32_t type, struct bytes contents)
{
    struct bytes stored = bytes_slice(contents, offsetof(struct elf_prstatus, pr_reg), sizeof state->user);
    if (type == NT_PRSTATUS && stored.size > 0)
        memcpy(&state->user, stored.at, stored.size);
}

uint64_t arch_thread_pointer(const struct ptrace_registers *state)
{
    return state->user.fs_base;
}

/* The registers show the call at every stop, so there is nothing to add. */
void arch_recall_call(UNUSED struct ptrace_registers *state, UNUSED const struct ptrace_registers *earlier)
{
}

bool arch_needs_code(UNUSED const struct ptrace_registers *state)
{
    return false;
}

void arch_take_code(UNUSED struct ptrace_registers *state, UNUSED struct bytes before, UNUSED struct bytes at)
{
}

void arch_assume_call(UNUSED struct ptrace_registers *state)
{
}

bool arch_is_native(const struct ptrace_registers *state)
{
    return state->user.cs == NATIVE_CODE_SEGMENT;
}

bool arch_is_in_any_call(const struct ptrace_registers *state)
{
    return (int32_t)state->user.orig_rax >= 0;
}

/* The processor sets the resume flag in the flags that it saves at a fault. */
bool arch_may_be_in_fault(const struct ptrace_registers *state)
{
    enum { RESUME_FLAG = 1 << 16 };
    /* A call that is no longer told has had a signal handler set up after it. */
    return arch_is_in_any_call(state) ? arch_returning_from(state).number == NO_SYSCALL
                                      : state->user.eflags & RESUME_FLAG;
}

/* Intel's also set it at an interrupt in the middle of a repeated string instruction. One that faults has
 * just reached a new page. */
bool arch_is_in_fault(const struct registers *registers, struct bytes code)
{
    enum { REPNE = 0xf2, REP = 0xf3, REX = 0x40, MOVS = 0xa4, CMPS = 0xa6, STOS = 0xaa, SCAS = 0xae };
    uint64_t page_size = (uint64_t)getpagesize();
    bool source_is_new = registers->by_dwarf_number[DWARF_RSI] % page_size == 0;
    bool destination_is_new = registers->by_dwarf_number[DWARF_RDI] % page_size == 0;
    if (code.size < 3 || (code.at[0] != REP && code.at[0] != REPNE))
        return true;
    /* The lowest bit gives the operand's size. */
    switch (code.at[(code.at[1] & 0xf0) == REX ? 2 : 1] & ~1) {
    case MOVS:
    case CMPS:
        return source_is_new || destination_is_new;
    case STOS:
    case SCAS:
        return destination_is_new;
    default:
        return true;
    }
}

struct registers arch_registers(const struct ptrace_registers *state)
{
    return (struct registers){
        .pc = state->user.rip,
        .sp = state->user.rsp,
        .by_dwarf_number = {state->user.rax, state->user.rdx, state->user.rcx, state->user.rbx,
                            state->user.rsi, state->user.rdi, state->user.rbp, state->user.rsp,
                            state->user.r8, state->user.r9, state->user.r10, state->user.r11, state->user.r12,
                            state->user.r13, state->user.r14, state->user.r15, state->user.rip},
        .known = (1U << (REGISTER_PC + 1)) - 1,
        .pthread = state->user.fs_base,
    };
}

struct registers arch_blocked_registers(const struct blocked_at *blocked)
{
    static const unsigned argument_registers[] = {5, 4, 1, 10, 8, 9};
    struct registers registers = {
        .pc = blocked->pc,
        .sp = blocked->sp,
        .by_dwarf_number = {[REGISTER_SP] = blocked->sp, [REGISTER_PC] = blocked->pc},
        .known = 1U << REGISTER_SP | 1U << REGISTER_PC,
    };
    for (size_t i = 0; blocked->call.number != NO_SYSCALL && i < COUNT_OF(argument_registers); i++) {
        registers.by_dwarf_number[argument_registers[i]] = blocked->call.arguments[i];
        registers.known |= 1U << argument_registers[i];
    }
    return registers;
}

uint64_t arch_frame_pointer(const struct registers *registers)
{
    enum { DWARF_RBP = 6 };
    return registers->known >> DWARF_RBP & 1 ? registers->by_dwarf_number[DWARF_RBP] : 0;
}

unsigned arch_signal_frame_offset(unsigned dwarf_number)
{
    static const unsigned char slots[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                        REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                        REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return offsetof(ucontext_t, uc_mcontext.gregs) + slots[dwarf_number] * sizeof(greg_t);
}

bool arch_find_interrupted_sp(const struct memory_copy *stack, uint64_t *sp)
{
    enum { ALIGNMENT = 16, USED = offsetof(ucontext_t, uc_mcontext.gregs[REG_CSGSFS + 1]) };
    for (size_t at = -stack->address % ALIGNMENT; at + USED <= stack->size; at += ALIGNMENT) {
        uint16_t code_segment;
        memcpy(&code_segment, stack->bytes + at + USED - sizeof(greg_t), sizeof code_segment);
        if (code_segment != NATIVE_CODE_SEGMENT)
            continue;
        memcpy(sp, stack->bytes + at + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]), sizeof *sp);
        if (context_enters_signal_stack(stack, at, *sp))
            return true;
    }
    return false;
}

/* In the order of <asm/perf_regs.h>: rax to rip, and r8 to r15. */
const uint64_t arch_perf_register_mask = 0xff01ff;

struct registers arch_perf_registers(const uint64_t *values)
{
    static const unsigned dwarf_numbers[ARCH_PERF_REGISTER_COUNT] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                                     8, 9, 10, 11, 12, 13, 14, 15};
    struct registers registers = {.known = (1U << (REGISTER_PC + 1)) - 1};
    for (size_t i = 0; i < COUNT_OF(dwarf_numbers); i++)
        registers.by_dwarf_number[dwarf_numbers[i]] = values[i];
    registers.pc = registers.by_dwarf_number[REGISTER_PC];
    registers.sp = registers.by_dwarf_number[REGISTER_SP];
    return registers;
}

bool arch_entered_by_call(const struct registers *registers, UNUSED struct bytes before)
{
    return registers->by_dwarf_number[DWARF_RCX] == registers->pc;
}

struct syscall_entry arch_call_in_progress(UNUSED const struct registers *registers)
{
    return (struct syscall_entry){.number = UNKNOWN_SYSCALL};
}

struct syscall_entry arch_returning_from(const struct ptrace_registers *state)
{
    /* `syscall` leaves its return address in rcx. Once the kernel has set up a restart or a signal handler,
     * rip differs, and rax no longer holds a result although orig_rax still names the call. */
    if ((int64_t)state->user.orig_rax < 0 || state->user.rip != state->user.rcx || !arch_is_native(state))
        return (struct syscall_entry){.number = NO_SYSCALL};
    return (struct syscall_entry){
        .number = (int64_t)state->user.orig_rax,
        .arguments = {state->user.rdi, state->user.rsi, state->user.rdx, state->user.r10, state->user.r8,
                      state->user.r9},
    };
}

int64_t arch_result(const struct ptrace_registers *state)
{
    return (int64_t)state->user.rax;
}

void arch_set_number(struct ptrace_registers *state, int64_t number)
{
    state->user.orig_rax = (uint64_t)number;
}

void arch_set_result(struct ptrace_registers *state, int64_t result)
{
    state->user.rax = (uint64_t)result;
}

void arch_set_final_result(struct ptrace_registers *state, int64_t result)
{
    state->user.rax = (uint64_t)result;
    state->user.orig_rax = (uint64_t)NO_SYSCALL;
}

void arch_set_arguments(struct ptrace_registers *state, const struct syscall_entry *call)
{
    state->user.rdi = call->arguments[0];
    state->user.rsi = call->arguments[1];
    state->user.rdx = call->arguments[2];
    state->user.r10 = call->arguments[3];
    state->user.r8 = call->arguments[4];
    state->user.r9 = call->arguments[5];
}

void arch_set_next_call(struct ptrace_registers *state, const struct syscall_entry *call)
{
    arch_set_final_result(state, call->number);
    arch_set_arguments(state, call);
    state->user.rip -= SYSCALL_INSTRUCTION_SIZE;
}
