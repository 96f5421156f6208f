/* On its way to any stop but a call's entry or exit, the kernel forgets the thread's call. If that is to be
 * restarted, it puts pc and x0 back; otherwise x0 has the result, and the first argument is lost. Setting the
 * call's number again does not help: newer kernels then overwrite their own copy of that argument. */
#include "arch/registers.h"

#include "arch/signal_stack.h"
#include "base/memory.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>

/* At a call's entry, the kernel shows 0 in x7, and at its exit 1. It puts the true value back afterwards. */
enum { DIRECTION_REGISTER = 7, NUMBER_REGISTER = 8, ARGUMENT_COUNT = 6 };
enum { SVC_BYTES = 4, CALL_NUMBER_LIMIT = 1024 };
enum { ARM32_SP = 13, ARM32_PC = 15, ARM32_STATUS = 16, ARM32_REGISTER_COUNT = 18, THUMB_STATE = 1 << 5 };
enum { PAC_MASK_NOTE = 0x406 };

#define ALL_REGISTERS ((UINT64_C(1) << REGISTER_COUNT) - 1)
/* These are free for a signature unless a program has asked for addresses of 52 bits. */
#define USUAL_SIGNATURE_MASK UINT64_C(0x007f000000000000)

const size_t arch_red_zone = 0;

/* It is the same for all processes. XPACLRI strips x30, and does nothing on a processor that cannot sign. */
static uint64_t own_signature_mask(void)
{
    const uint64_t all_bits = UINT64_C(0x007fffffffffffff);
    register uint64_t stripped __asm__("x30") = all_bits;
    __asm__("hint #7" : "+r"(stripped));
    return all_bits ^ stripped;
}

static bool transfer_set(enum __ptrace_request request, pid_t tid, long type, struct iovec *set)
{
    return ptrace(request, tid, type, set) == 0;
}

static void take_32_bit_registers(struct ptrace_registers *state)
{
    uint32_t words[ARM32_REGISTER_COUNT];
    memcpy(words, &state->user, sizeof words);
    state->user = (struct user_regs_struct){.regs[0] = (uint64_t)(int32_t)words[0],
                                            .sp = words[ARM32_SP],
                                            .pc = words[ARM32_PC],
                                            .pstate = words[ARM32_STATUS]};
    state->is_32_bit = true;
}

static void set_stage(struct ptrace_registers *state, enum call_stage stage, int64_t number)
{
    state->stage = stage;
    state->number = number;
    state->first_argument = stage == CALL_RETURNED ? LOST_ARGUMENT : state->user.regs[0];
}

static int64_t number_in(const struct user_regs_struct *user)
{
    return (int32_t)user->regs[NUMBER_REGISTER];
}

static bool may_be_call_number(uint64_t value)
{
    return (uint32_t)value < CALL_NUMBER_LIMIT;
}

bool arch_read(pid_t tid, struct ptrace_registers *state)
{
    int number;
    struct ptrace_registers read = {.signature_mask = own_signature_mask()};
    struct iovec general = {&read.user, sizeof read.user};
    if (!transfer_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, &general) ||
        !transfer_set(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number}))
        return false;
    if (general.iov_len < sizeof read.user)
        take_32_bit_registers(&read);
    read.is_call_stop = number != NO_SYSCALL;
    if (read.is_call_stop)
        set_stage(&read, read.user.regs[DIRECTION_REGISTER] ? CALL_RETURNED : CALL_ENTERED, number);
    *state = read;
    return true;
}

bool arch_write(pid_t tid, const struct ptrace_registers *state)
{
    int number = (int)state->number;
    struct user_regs_struct user = state->user;
    return (!state->sets_number || transfer_set(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL,
                                                &(struct iovec){&number, sizeof number})) &&
           transfer_set(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){&user, sizeof user});
}

void arch_take_core_note(struct ptrace_registers *state, uint32_t type, struct bytes contents)
{
    if (type == NT_PRSTATUS) {
        struct bytes stored =
            bytes_slice(contents, offsetof(struct elf_prstatus, pr_reg), sizeof state->user);
        if (stored.size > 0)
            memcpy(&state->user, stored.at, stored.size);
        /* Older versions of gdb write no mask. */
        state->signature_mask = USUAL_SIGNATURE_MASK;
    } else if (type == NT_ARM_TLS) {
        state->thread_pointer = bytes_unsigned(&contents, sizeof state->thread_pointer);
    } else if (type == PAC_MASK_NOTE) {
        /* The mask for data comes first. */
        bytes_take(&contents, sizeof state->signature_mask);
        state->signature_mask = bytes_unsigned(&contents, sizeof state->signature_mask);
    }
}

uint64_t arch_thread_pointer(const struct ptrace_registers *state)
{
    return state->thread_pointer;
}

/* The address after the call's instruction, which is the pc of a thread that is blocked in it. */
static uint64_t return_pc(const struct ptrace_registers *state)
{
    return state->user.pc + (state->stage == CALL_REWOUND ? SVC_BYTES : 0);
}

void arch_recall_call(struct ptrace_registers *state, const struct ptrace_registers *earlier)
{
    const struct user_regs_struct *now = &state->user, *then = &earlier->user;
    if (state->stage == CALL_ENTERED || earlier->stage <= CALL_NONE || now->sp != then->sp) {
        state->stage = MAX(state->stage, CALL_NONE);
        return;
    }
    bool has_result = earlier->stage == CALL_ENTERED || state->is_call_stop || now->regs[0] == then->regs[0];
    bool may_restart = earlier->stage == CALL_ENTERED ||
                       (call_was_interrupted(arch_result(earlier)) && arch_result(earlier) != -EINTR);
    if (now->pc == return_pc(earlier) && has_result) {
        state->stage = CALL_RETURNED;
        state->number = state->is_call_stop ? state->number : earlier->number;
        state->first_argument = earlier->first_argument;
    } else if (!state->is_call_stop) {
        bool is_rewound = may_restart && now->pc + SVC_BYTES == return_pc(earlier);
        set_stage(state, is_rewound ? CALL_REWOUND : CALL_NONE, number_in(now));
    }
}

bool arch_needs_code(const struct ptrace_registers *state)
{
    return state->stage == CALL_UNKNOWN && may_be_call_number(state->user.regs[NUMBER_REGISTER]);
}

static uint32_t instruction_in(struct bytes code)
{
    return (uint32_t)bytes_unsigned(&code, sizeof(uint32_t));
}

/* The kernel ignores the instruction's operand. */
static bool is_svc(struct bytes code)
{
    return (instruction_in(code) & 0xffe0001f) == 0xd4000001;
}

static bool follows_32_bit_svc(const struct ptrace_registers *state, struct bytes before)
{
    uint32_t instruction = instruction_in(before);
    return state->user.pstate & THUMB_STATE ? instruction >> 24 == 0xdf : (instruction >> 24 & 0xf) == 0xf;
}

void arch_take_code(struct ptrace_registers *state, struct bytes before, struct bytes at)
{
    if (at.size == 0)
        return;
    bool has_returned = state->is_32_bit ? follows_32_bit_svc(state, before) : is_svc(before);
    enum call_stage stage = !state->is_32_bit && is_svc(at) ? CALL_REWOUND
                            : has_returned                  ? CALL_RETURNED
                                                            : CALL_NONE;
    set_stage(state, stage, number_in(&state->user));
}

void arch_assume_call(struct ptrace_registers *state)
{
    if (arch_needs_code(state))
        set_stage(state, CALL_RETURNED, number_in(&state->user));
}

bool arch_is_native(const struct ptrace_registers *state)
{
    return !state->is_32_bit;
}

bool arch_is_in_any_call(const struct ptrace_registers *state)
{
    return state->stage > CALL_NONE;
}

/* No register that ptrace shows tells of a fault. */
bool arch_may_be_in_fault(UNUSED const struct ptrace_registers *state)
{
    return false;
}

bool arch_is_in_fault(UNUSED const struct registers *registers, UNUSED struct bytes code)
{
    return false;
}

struct registers arch_registers(const struct ptrace_registers *state)
{
    struct registers registers = {
        .pc = return_pc(state),
        .sp = state->user.sp,
        .by_dwarf_number = {[REGISTER_SP] = state->user.sp, [REGISTER_PC] = return_pc(state)},
        .known = ALL_REGISTERS & ~((uint64_t)state->is_call_stop << DIRECTION_REGISTER),
        .signature_mask = state->signature_mask,
    };
    memcpy(registers.by_dwarf_number, state->user.regs, sizeof state->user.regs);
    return registers;
}

struct registers arch_blocked_registers(const struct blocked_at *blocked)
{
    struct registers registers = {
        .pc = blocked->pc,
        .sp = blocked->sp,
        .by_dwarf_number = {[REGISTER_SP] = blocked->sp, [REGISTER_PC] = blocked->pc},
        .known = UINT64_C(1) << REGISTER_SP | UINT64_C(1) << REGISTER_PC,
        .signature_mask = own_signature_mask(),
    };
    if (blocked->call.number != NO_SYSCALL) {
        memcpy(registers.by_dwarf_number, blocked->call.arguments, sizeof blocked->call.arguments);
        registers.known |= (1U << ARGUMENT_COUNT) - 1;
    }
    return registers;
}

uint64_t arch_frame_pointer(const struct registers *registers)
{
    return registers->known >> REGISTER_FP & 1 ? registers->by_dwarf_number[REGISTER_FP] : 0;
}

/* sp and pc follow x30 there too. */
unsigned arch_signal_frame_offset(unsigned dwarf_number)
{
    return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + dwarf_number * sizeof(uint64_t);
}

/* The record of the vector registers comes first after the general ones, and begins with a fixed number. */
bool arch_find_interrupted_sp(const struct memory_copy *stack, uint64_t *sp)
{
    enum { ALIGNMENT = 16, VECTOR_MAGIC = 0x46508001, USED = offsetof(ucontext_t, uc_mcontext.__reserved) };
    uint32_t magic;
    for (size_t at = -stack->address % ALIGNMENT; at + USED + sizeof magic <= stack->size; at += ALIGNMENT) {
        memcpy(&magic, stack->bytes + at + USED, sizeof magic);
        if (magic != VECTOR_MAGIC)
            continue;
        memcpy(sp, stack->bytes + at + offsetof(ucontext_t, uc_mcontext.sp), sizeof *sp);
        if (context_enters_signal_stack(stack, at, *sp))
            return true;
    }
    return false;
}

/* The order of <asm/perf_regs.h> is DWARF's. */
const uint64_t arch_perf_register_mask = ALL_REGISTERS;

struct registers arch_perf_registers(const uint64_t *values)
{
    struct registers registers = {.pc = values[REGISTER_PC],
                                  .sp = values[REGISTER_SP],
                                  .known = ALL_REGISTERS,
                                  .signature_mask = own_signature_mask()};
    memcpy(registers.by_dwarf_number, values, ARCH_PERF_REGISTER_COUNT * sizeof *values);
    return registers;
}

bool arch_entered_by_call(UNUSED const struct registers *registers, struct bytes before)
{
    return is_svc(before);
}

struct syscall_entry arch_call_in_progress(const struct registers *registers)
{
    struct syscall_entry call = {.number = (int32_t)registers->by_dwarf_number[NUMBER_REGISTER]};
    memcpy(call.arguments, registers->by_dwarf_number, sizeof call.arguments);
    return call;
}

struct syscall_entry arch_returning_from(const struct ptrace_registers *state)
{
    if (!arch_is_in_any_call(state) || state->is_32_bit)
        return (struct syscall_entry){.number = NO_SYSCALL};
    struct syscall_entry call = {.number = state->number};
    memcpy(call.arguments, state->user.regs, sizeof call.arguments);
    call.arguments[0] = state->first_argument;
    return call;
}

/* Whether the kernel goes on with restart_syscall() after an interruption. */
static bool uses_restart_block(const struct ptrace_registers *state)
{
    const unsigned long long *arguments = state->user.regs;
    int command = (int)arguments[1] & FUTEX_CMD_MASK;
    switch (state->number) {
    case SYS_nanosleep:
    case SYS_restart_syscall:
        return true;
    case SYS_clock_nanosleep:
        return !(arguments[1] & TIMER_ABSTIME);
    case SYS_futex:
        return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && arguments[3];
    default:
        return false;
    }
}

int64_t arch_result(const struct ptrace_registers *state)
{
    if (state->stage == CALL_REWOUND)
        return uses_restart_block(state) ? -ERESTART_RESTARTBLOCK : -ERESTARTSYS;
    return state->stage == CALL_ENTERED ? -ENOSYS : (int64_t)state->user.regs[0];
}

void arch_set_result(struct ptrace_registers *state, int64_t result)
{
    state->user.regs[0] = (uint64_t)result;
}

void arch_set_final_result(struct ptrace_registers *state, int64_t result)
{
    state->user.pc = return_pc(state);
    state->user.regs[0] = (uint64_t)result;
    state->stage = CALL_NONE;
    state->number = NO_SYSCALL;
    state->sets_number = true;
}

void arch_set_arguments(struct ptrace_registers *state, const struct syscall_entry *call)
{
    memcpy(state->user.regs, call->arguments, sizeof call->arguments);
}

void arch_set_number(struct ptrace_registers *state, int64_t number)
{
    state->user.regs[NUMBER_REGISTER] = (uint64_t)number;
    state->number = number;
    state->sets_number = true;
}

void arch_set_next_call(struct ptrace_registers *state, const struct syscall_entry *call)
{
    arch_set_final_result(state, 0);
    arch_set_arguments(state, call);
    state->user.regs[NUMBER_REGISTER] = (uint64_t)call->number;
    state->user.pc -= SVC_BYTES;
}
