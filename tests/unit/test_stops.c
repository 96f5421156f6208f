#include "attach/repair.h"
#include "attach/tracee.h"
#include "base/memory.h"
#include "tests/targets/small_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

static void wait_statuses_are_told_apart(void **state)
{
    (void)state;
    static const struct {
        int code, status;
        struct stop stop;
    } cases[] = {
        {CLD_TRAPPED, SIGTRAP | PTRACE_EVENT_STOP << 8, {STOP_INTERRUPT, 0}},
        {CLD_TRAPPED, SIGTSTP | PTRACE_EVENT_STOP << 8, {STOP_GROUP, 0}},
        {CLD_TRAPPED, SIGTRAP | 0x80, {STOP_SYSCALL, 0}},
        {CLD_TRAPPED, SIGTRAP, {STOP_SIGNAL, SIGTRAP}},
        {CLD_TRAPPED, SIGSTOP, {STOP_SIGNAL, SIGSTOP}},
        {CLD_KILLED, SIGKILL, {STOP_GONE, 0}},
        {CLD_EXITED, SIGTRAP, {STOP_GONE, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        siginfo_t event = {.si_code = cases[i].code};
        event.si_status = cases[i].status;
        assert_int_equal(stop_classify(&event).kind, cases[i].stop.kind);
        assert_int_equal(stop_classify(&event).signal, cases[i].stop.signal);
    }
}

static void each_outcome_gets_its_repair(void **state)
{
    (void)state;
    int pipes[2], quick_pipes[2], sockets[2];
    assert_int_equal(
        pipe(pipes) | pipe2(quick_pipes, O_NONBLOCK) | socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    uint64_t zero = open("/dev/zero", O_RDONLY), file = open("/proc/self/exe", O_RDONLY), socket = sockets[0];
    const struct {
        struct syscall_entry call;
        int64_t result;
        enum repair repair;
    } cases[] = {
        {{NO_SYSCALL, {0}}, -EINTR, REPAIR_NONE},
        {{SYS_epoll_pwait, {0}}, -EINTR, REPAIR_RESTART},
        {{SYS_epoll_pwait, {0}}, 0, REPAIR_NONE},
        {{SYS_futex, {0}}, -ERESTARTSYS, REPAIR_NONE},
        {{SYS_close, {socket}}, -EINTR, REPAIR_IMPOSSIBLE},
        {{SYS_ioctl, {socket}}, -EINTR, REPAIR_IMPOSSIBLE},
        {{SYS_connect, {socket}}, -EINTR, REPAIR_RERUN},
        {{SYS_read, {socket, 0, 99}}, -EINTR, REPAIR_RESTART},
        {{SYS_read, {file, 0, 99}}, -EINTR, REPAIR_IMPOSSIBLE},
        {{SYS_read, {zero, 0, 9000}}, 4096, REPAIR_RERUN},
        {{SYS_read, {file, 0, 9000}}, 4096, REPAIR_NONE},
        {{SYS_read, {pipes[0], 0, 9000}}, 4096, REPAIR_NONE},
        {{SYS_read, {socket, 0, 9000}}, 10, REPAIR_NONE},
        {{SYS_getrandom, {0, 9000}}, 8192, REPAIR_RERUN},
        {{SYS_getrandom, {0, 9000}}, 320, REPAIR_RERUN},
        {{SYS_bpf, {BPF_PROG_LOAD}}, -EAGAIN, REPAIR_RERUN},
        {{SYS_bpf, {BPF_MAP_LOOKUP_ELEM}}, -EAGAIN, REPAIR_NONE},
        {{SYS_close, {socket}}, 0, REPAIR_NONE},
        {{SYS_splice, {pipes[0], 0, socket, 0, 9000}}, 10, REPAIR_NONE},
        {{SYS_sendfile, {open("/dev/null", O_WRONLY), file, 0, 9000}}, 10, REPAIR_FINISH},
        {{SYS_sendto, {socket, 0, 9000, MSG_ZEROCOPY}}, 10, REPAIR_IMPOSSIBLE},
        {{SYS_write, {pipes[1], 0, 9000}}, 4096, REPAIR_FINISH},
        {{SYS_write, {pipes[1], 0, 9000}}, 9000, REPAIR_NONE},
        {{SYS_write, {quick_pipes[1], 0, 9000}}, 4096, REPAIR_NONE},
        {{SYS_sendto, {socket, 0, 9000}}, 10, REPAIR_FINISH},
        {{SYS_sendto, {socket, 0, 9000, MSG_DONTWAIT}}, 10, REPAIR_NONE},
        {{SYS_recvfrom, {socket, 0, 9000, MSG_WAITALL}}, 10, REPAIR_FINISH},
        {{SYS_recvfrom, {socket, 0, 9000, MSG_WAITALL | MSG_PEEK}}, 10, REPAIR_IMPOSSIBLE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct transfer transfer = {0};
        struct call_exit exit = {
            .pid = getpid(), .tid = getpid(), .call = cases[i].call, .result = cases[i].result};
        enum repair repair = repair_needed(&exit, &transfer);
        if (repair != cases[i].repair)
            fail_msg("case %zu: repair %d, not %d", i, repair, cases[i].repair);
        transfer_clear(&transfer);
    }
}

/* What the next wait would ask for, after a wait for three completions; 0 if there would be none. */
static uint64_t next_wait_on(const struct ring *ring)
{
    struct call_exit exit = {.pid = getpid(),
                             .tid = getpid(),
                             .call = {SYS_io_uring_enter, {ring->fd, 1, 3, IORING_ENTER_GETEVENTS}},
                             .result = 1};
    struct transfer transfer;
    struct transfer_step step;
    return transfer_begin(&transfer, &exit) == REPAIR_FINISH && transfer_next(&transfer, 0, &step)
               ? step.call.arguments[2]
               : 0;
}

static void a_ring_s_wait_that_a_timeout_ended_is_not_repeated(void **state)
{
    (void)state;
    struct ring ring;
    struct __kernel_timespec limit = {.tv_nsec = 1};
    if (!ring_open(&ring))
        skip();
    assert_int_equal(next_wait_on(&ring), 1);
    ring_submit_and_wait(&ring, (struct io_uring_sqe){.opcode = IORING_OP_NOP});
    assert_int_equal(next_wait_on(&ring), 2);
    ring_take_result(&ring);
    ring_submit_and_wait(
        &ring, (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (size_t)&limit, .len = 1});
    assert_int_equal(next_wait_on(&ring), 0);
}

static void a_name_cannot_pass_for_other_fields(void **state)
{
    (void)state;
    struct thread_stat stat;
    assert_true(proc_parse_stat("7 (a) Z 1\n) S 42 0 0 0 0 0 11 0 3 0", &stat));
    assert_string_equal(stat.name, "a) Z 1\n");
    assert_int_equal(stat.state, 'S');
    assert_int_equal(stat.parent, 42);
    assert_int_equal(stat.minor_faults, 11);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wait_statuses_are_told_apart),
        cmocka_unit_test(each_outcome_gets_its_repair),
        cmocka_unit_test(a_ring_s_wait_that_a_timeout_ended_is_not_repeated),
        cmocka_unit_test(a_name_cannot_pass_for_other_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
