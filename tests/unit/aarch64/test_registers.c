#include "arch/libc_thread.h"
#include "arch/registers.h"
#include "attach/repair.h"
#include "base/memory.h"

#include <linux/futex.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { AFTER_SVC = 0x1004, SP = 0x7000, FD = 5 };

static const uint32_t svc = 0xd4000001, nop = 0xd503201f;

#define CODE(instruction) ((struct bytes){.at = (const unsigned char *)&(instruction), .size = 4})

static struct ptrace_registers stopped_at(uint64_t pc, int64_t x0, int64_t x8)
{
    return (struct ptrace_registers){.user = {.regs = {[0] = x0, [2] = 9000, [8] = x8}, .sp = SP, .pc = pc}};
}

static void code_tells_of_a_forgotten_call(void **unused)
{
    (void)unused;
    struct ptrace_registers returned = stopped_at(AFTER_SVC, -EINTR, SYS_read);
    arch_take_code(&returned, CODE(svc), CODE(nop));
    assert_int_equal(arch_returning_from(&returned).number, SYS_read);
    assert_int_equal(arch_returning_from(&returned).arguments[0], LOST_ARGUMENT);
    assert_int_equal(arch_result(&returned), -EINTR);

    struct ptrace_registers rewound = stopped_at(AFTER_SVC - 4, FD, SYS_read);
    arch_take_code(&rewound, CODE(nop), CODE(svc));
    assert_int_equal(arch_returning_from(&rewound).arguments[0], FD);
    assert_int_equal(arch_result(&rewound), -ERESTARTSYS);
    assert_int_equal(arch_registers(&rewound).pc, AFTER_SVC);

    struct ptrace_registers computing = stopped_at(AFTER_SVC, -EINTR, SYS_read), unreadable = computing;
    arch_take_code(&computing, CODE(nop), CODE(nop));
    assert_int_equal(arch_returning_from(&computing).number, NO_SYSCALL);
    arch_take_code(&unreadable, (struct bytes){0}, (struct bytes){0});
    assert_int_equal(arch_returning_from(&unreadable).number, NO_SYSCALL);
    arch_assume_call(&computing);
    arch_assume_call(&unreadable);
    assert_int_equal(arch_returning_from(&computing).number, NO_SYSCALL);
    assert_int_equal(arch_returning_from(&unreadable).number, SYS_read);
    assert_int_equal(arch_returning_from(&unreadable).arguments[0], LOST_ARGUMENT);
}

static void a_timed_futex_would_go_on_with_restart_syscall(void **unused)
{
    (void)unused;
    struct ptrace_registers state = stopped_at(AFTER_SVC - 4, SP, SYS_futex);
    state.user.regs[1] = FUTEX_WAIT_BITSET_PRIVATE;
    arch_take_code(&state, CODE(nop), CODE(svc));
    assert_int_equal(arch_result(&state), -ERESTARTSYS);
    state.user.regs[3] = SP;
    assert_int_equal(arch_result(&state), -ERESTART_RESTARTBLOCK);
}

static void a_followed_call_keeps_its_first_argument(void **unused)
{
    (void)unused;
    struct ptrace_registers exit = stopped_at(AFTER_SVC, 10, SYS_write);
    exit.stage = CALL_RETURNED;
    exit.number = SYS_write;
    exit.first_argument = FD;
    struct ptrace_registers same = stopped_at(AFTER_SVC, 10, SYS_write);
    struct ptrace_registers later = stopped_at(AFTER_SVC + 8, 10, SYS_write);
    struct ptrace_registers next_round = stopped_at(AFTER_SVC - 4, FD, SYS_write);
    arch_recall_call(&same, &exit);
    arch_recall_call(&later, &exit);
    arch_recall_call(&next_round, &exit);
    assert_int_equal(arch_returning_from(&same).arguments[0], FD);
    assert_int_equal(arch_returning_from(&later).number, NO_SYSCALL);
    assert_int_equal(arch_returning_from(&next_round).number, NO_SYSCALL);

    arch_set_next_call(&same, &(struct syscall_entry){SYS_ppoll, {SP}});
    assert_int_equal(same.user.pc, AFTER_SVC - 4);
    assert_int_equal(same.user.regs[0], SP);
    assert_int_equal(same.user.regs[8], SYS_ppoll);
}

static void no_call_is_made_with_a_lost_argument(void **unused)
{
    (void)unused;
    const struct {
        struct syscall_entry call;
        int64_t result;
        enum repair repair;
    } cases[] = {
        {{SYS_epoll_pwait, {LOST_ARGUMENT}}, -EINTR, REPAIR_IMPOSSIBLE},
        {{SYS_epoll_pwait, {LOST_ARGUMENT}}, 1, REPAIR_NONE},
        {{SYS_connect, {LOST_ARGUMENT}}, -EINTR, REPAIR_IMPOSSIBLE},
        {{SYS_write, {LOST_ARGUMENT, 0, 9000}}, 4096, REPAIR_IMPOSSIBLE},
        {{SYS_write, {LOST_ARGUMENT, 0, 9000}}, 9000, REPAIR_NONE},
        {{SYS_read, {LOST_ARGUMENT, 0, 9000}}, 4096, REPAIR_IMPOSSIBLE},
        {{SYS_read, {LOST_ARGUMENT, 0, 9000}}, 0, REPAIR_NONE},
        {{SYS_sendto, {LOST_ARGUMENT, 0, 9000, MSG_DONTWAIT}}, 10, REPAIR_NONE},
        {{SYS_getrandom, {LOST_ARGUMENT, 9000}}, 8192, REPAIR_IMPOSSIBLE},
        {{SYS_io_getevents, {LOST_ARGUMENT, 2, 2}}, 1, REPAIR_IMPOSSIBLE},
        {{SYS_io_uring_enter, {LOST_ARGUMENT, 1, 1, 1}}, 1, REPAIR_IMPOSSIBLE},
        {{SYS_bpf, {LOST_ARGUMENT}}, -EAGAIN, REPAIR_IMPOSSIBLE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct transfer transfer = {0};
        struct call_exit exit = {getpid(), getpid(), cases[i].call, .result = cases[i].result};
        enum repair repair = repair_needed(&exit, &transfer);
        if (repair != cases[i].repair)
            fail_msg("case %zu: repair %d, not %d", i, repair, cases[i].repair);
    }
}

static void a_sleep_is_not_restarted_with_a_lost_argument(void **unused)
{
    (void)unused;
    /* One that has gone counts as having a seccomp filter. */
    struct call_exit exit = {getpid(), -1, {SYS_nanosleep, {SP}}, .result = -ERESTART_RESTARTBLOCK};
    struct transfer transfer = {0};
    assert_int_equal(repair_needed(&exit, &transfer), REPAIR_RESTART);
    exit.call.arguments[0] = LOST_ARGUMENT;
    assert_int_equal(repair_needed(&exit, &transfer), REPAIR_IMPOSSIBLE);
}

static void *find_own_structure(void *found)
{
    const unsigned char *pointer = __builtin_thread_pointer();
    struct bytes below = {.at = pointer - BELOW_THREAD_POINTER_BYTES, .size = BELOW_THREAD_POINTER_BYTES};
    uint64_t pthread = arch_libc_thread_of((uint64_t)pointer, below);
    if (pthread != pthread_self())
        return NULL;
    uint64_t tid_address = pthread + arch_libc_tid_offset((const uint64_t *)pthread, pthread);
    const unsigned char *around = (unsigned char *)tid_address + GLIBC_BYTES_FROM_FUTEX - GLIBC_THREAD_REACH;
    *(bool *)found =
        *(pid_t *)tid_address == gettid() && arch_glibc_thread_around(around, tid_address) == gettid();
    return NULL;
}

static void a_thread_s_structure_is_found(void **unused)
{
    (void)unused;
    bool found = false;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, find_own_structure, &found), 0);
    pthread_join(thread, NULL);
    assert_true(found);
}

static unsigned char signal_stack[1 << 16] __attribute__((aligned(16)));
static uint64_t interrupted_sp, saved_pc_offset;

static void note_context(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    interrupted_sp = machine->sp;
    saved_pc_offset = (uint64_t)&machine->pc - (uint64_t)__builtin_dwarf_cfa();
}

static void a_signal_s_frame_is_found(void **unused)
{
    (void)unused;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = note_context, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    uint64_t sp;
    assert_true(arch_find_interrupted_sp(
        &(struct memory_copy){(uint64_t)signal_stack, sizeof signal_stack, signal_stack}, &sp));
    assert_int_equal(sp, interrupted_sp);
    assert_int_equal(arch_signal_frame_offset(REGISTER_PC), saved_pc_offset);
}

static void the_mask_takes_a_signature_off(void **unused)
{
    (void)unused;
    uint64_t mask = arch_blocked_registers(&(struct blocked_at){0}).signature_mask;
    for (uint64_t address = 0x1000; address < 0x1100; address += 4) {
        /* PACIASP */
        register uint64_t link __asm__("x30") = address;
        __asm__("hint #25" : "+r"(link));
        uint64_t signed_address = link;
        assert_int_equal(signed_address & ~mask, address);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_tells_of_a_forgotten_call),
        cmocka_unit_test(a_timed_futex_would_go_on_with_restart_syscall),
        cmocka_unit_test(a_followed_call_keeps_its_first_argument),
        cmocka_unit_test(no_call_is_made_with_a_lost_argument),
        cmocka_unit_test(a_sleep_is_not_restarted_with_a_lost_argument),
        cmocka_unit_test(a_thread_s_structure_is_found),
        cmocka_unit_test(a_signal_s_frame_is_found),
        cmocka_unit_test(the_mask_takes_a_signature_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
