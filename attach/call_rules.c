#include "attach/call_rules.h"

#include "attach/descriptor.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

/* A stop costs these nothing: the kernel restarts them. */
#define RESTARTS(...)               \
    {                               \
        .listed = true, __VA_ARGS__ \
    }
/* These fail with EINTR, and can safely be made again. */
#define FAILS_WITH_EINTR(...) RESTARTS(.on_eintr = EINTR_RESTART, __VA_ARGS__)
/* The same, if their socket has a timeout. */
#define ON_SOCKET(...) FAILS_WITH_EINTR(.timeout = TIMEOUT_OF_DESCRIPTOR, .fd_at = 1, __VA_ARGS__)
/* These take any descriptor, and are safe to make again after EINTR only on a socket. */
#define ON_ANY_FD(...) \
    RESTARTS(.on_eintr = EINTR_RESTART_ON_SOCKET, .timeout = TIMEOUT_OF_DESCRIPTOR, __VA_ARGS__)

/* close() is not here: it has released the descriptor already, and a restart could close another thread's.
 * Nor is ioctl(), whose effects depend on the driver. */
static const struct call_rule rules[] = {
    [SYS_futex] = RESTARTS(),
    [SYS_nanosleep] = RESTARTS(.sleeps = true),
    [SYS_clock_nanosleep] = RESTARTS(.sleeps = true),
    [ARCH_SYS_POLL] = RESTARTS(.sleeps = true, .timeout = TIMEOUT_MILLISECONDS, .timeout_at = 3),
    [SYS_ppoll] = RESTARTS(),
    [SYS_pselect6] = RESTARTS(),
    [SYS_wait4] = RESTARTS(),
    [SYS_waitid] = RESTARTS(),
    [SYS_rt_sigsuspend] = RESTARTS(),
    [SYS_flock] = RESTARTS(),
    [SYS_fcntl] = RESTARTS(),
    [SYS_restart_syscall] = RESTARTS(),

    [SYS_epoll_pwait] = FAILS_WITH_EINTR(.sleeps = true, .timeout = TIMEOUT_MILLISECONDS, .timeout_at = 4),
    [SYS_epoll_pwait2] = FAILS_WITH_EINTR(.timeout = TIMEOUT_POINTER, .timeout_at = 4),
    [SYS_semop] = FAILS_WITH_EINTR(),
    [SYS_semtimedop] = FAILS_WITH_EINTR(.timeout = TIMEOUT_POINTER, .timeout_at = 4),
    [SYS_rt_sigtimedwait] = FAILS_WITH_EINTR(.timeout = TIMEOUT_POINTER, .timeout_at = 3),
    [SYS_io_getevents] =
        FAILS_WITH_EINTR(.shape = SHAPE_EVENTS, .size_at = 2, .timeout = TIMEOUT_POINTER, .timeout_at = 5),
    [SYS_io_pgetevents] =
        FAILS_WITH_EINTR(.shape = SHAPE_EVENTS, .size_at = 2, .timeout = TIMEOUT_POINTER, .timeout_at = 5),
    [SYS_io_uring_enter] = FAILS_WITH_EINTR(.shape = SHAPE_RING, .flags_at = 4),

    [SYS_accept] = ON_SOCKET(.receives = true),
    [SYS_accept4] = ON_SOCKET(.receives = true),
    [SYS_connect] = ON_SOCKET(.shape = SHAPE_CONNECT),
    [SYS_recvfrom] = ON_SOCKET(.shape = SHAPE_BUFFER, .receives = true, .size_at = 3, .flags_at = 4),
    [SYS_sendto] = ON_SOCKET(.shape = SHAPE_BUFFER, .size_at = 3, .flags_at = 4),
    [SYS_recvmsg] = ON_SOCKET(.shape = SHAPE_MESSAGE, .receives = true, .flags_at = 3),
    [SYS_sendmsg] = ON_SOCKET(.shape = SHAPE_MESSAGE, .flags_at = 3),
    [SYS_recvmmsg] =
        ON_SOCKET(.shape = SHAPE_MESSAGES, .receives = true, .size_at = 3, .flags_at = 4, .timeout_at = 5),
    [SYS_sendmmsg] = ON_SOCKET(.shape = SHAPE_MESSAGES, .size_at = 3, .flags_at = 4),

    [SYS_read] = ON_ANY_FD(.shape = SHAPE_BUFFER, .receives = true, .fd_at = 1, .size_at = 3),
    [SYS_pread64] = ON_ANY_FD(.shape = SHAPE_BUFFER, .receives = true, .fd_at = 1, .size_at = 3),
    [SYS_write] = ON_ANY_FD(.shape = SHAPE_BUFFER, .fd_at = 1, .size_at = 3),
    [SYS_readv] = ON_ANY_FD(.shape = SHAPE_VECTOR, .receives = true, .fd_at = 1),
    [SYS_preadv] = ON_ANY_FD(.shape = SHAPE_VECTOR, .receives = true, .fd_at = 1),
    [SYS_preadv2] = ON_ANY_FD(.shape = SHAPE_VECTOR, .receives = true, .fd_at = 1),
    [SYS_writev] = ON_ANY_FD(.shape = SHAPE_VECTOR, .fd_at = 1),
    [SYS_pwritev2] = ON_ANY_FD(.shape = SHAPE_VECTOR, .fd_at = 1),
    [SYS_sendfile] = ON_ANY_FD(.shape = SHAPE_COPY, .fd_at = 1, .size_at = 4),
    [SYS_copy_file_range] = ON_ANY_FD(.shape = SHAPE_COPY, .fd_at = 3, .size_at = 5),
    [SYS_splice] = ON_ANY_FD(.shape = SHAPE_SPLICE, .fd_at = 3, .size_at = 5),
    [SYS_getrandom] = RESTARTS(.shape = SHAPE_RANDOM, .size_at = 2),
};

const struct call_rule *call_rule(int64_t number)
{
    static const struct call_rule unlisted;
    /* Unlike ppoll(), poll() does not write back what is left of its timeout, so it has a rule of its own. */
    const struct legacy_syscall *legacy = number == ARCH_SYS_POLL ? NULL : arch_legacy_syscall(number);
    if (legacy)
        number = legacy->successor;
    return number >= 0 && number < (int64_t)COUNT_OF(rules) ? &rules[number] : &unlisted;
}

bool has_seccomp_filter(pid_t pid, pid_t tid)
{
    struct thread_status status;
    return !proc_status(pid, tid, &status) || status.has_seccomp;
}

static unsigned first_pointer_at(int64_t number)
{
    switch (call_rule(number)->shape) {
    case SHAPE_BUFFER:
    case SHAPE_VECTOR:
    case SHAPE_MESSAGE:
    case SHAPE_SPLICE:
    case SHAPE_CONNECT:
        return 2;
    case SHAPE_MESSAGES:
        /* recvmmsg() takes the socket's error before it looks at the messages. */
        return number == SYS_recvmmsg ? 5 : 2;
    case SHAPE_COPY:
        return number == SYS_sendfile ? 3 : 2;
    case SHAPE_EVENTS:
        return 5;
    default:
        return number == SYS_bpf ? 2 : 0;
    }
}

bool call_make_ineffective(struct syscall_entry *call)
{
    unsigned at = first_pointer_at(call->number);
    if (at)
        call->arguments[at - 1] = UINT64_MAX;
    return at;
}

bool call_executes(const struct syscall_entry *call)
{
    return call->number == SYS_execve || call->number == SYS_execveat;
}

/* A traced exec loses a setuid program's privilege, and a traced thread's end is kept from its parent. The
 * others are how a sanitizer or a crash handler gets ready to trace its own process. */
bool call_conflicts_with_tracer(const struct syscall_entry *call)
{
    return call_executes(call) || call->number == SYS_exit || call->number == SYS_exit_group ||
           call->number == SYS_ptrace ||
           (call->number == SYS_prctl && (int)call->arguments[0] == PR_SET_PTRACER);
}

bool call_fails_at_stop(const struct syscall_entry *call)
{
    return call_rule(call->number)->on_eintr == EINTR_RESTART;
}

bool call_may_be_half_done(const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    if (rule->timeout != TIMEOUT_OF_DESCRIPTOR || rule->shape == SHAPE_CONNECT)
        return false;
    if (rule->receives)
        return call_argument(call, rule->flags_at) & MSG_WAITALL;
    return !rule->size_at || call_argument(call, rule->size_at) > PIPE_BUF;
}

bool call_is_easily_cut(const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    return rule->timeout == TIMEOUT_OF_DESCRIPTOR ? call_may_be_half_done(call)
                                                  : call_fails_at_stop(call) || rule->shape == SHAPE_RANDOM;
}

bool call_has_timeout(const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    uint64_t timeout = call_argument(call, rule->timeout_at);
    return rule->timeout == TIMEOUT_MILLISECONDS ? (int)timeout > 0 : timeout != 0;
}

bool call_timed_out(const struct syscall_entry *call, int64_t result)
{
    const struct call_rule *rule = call_rule(call->number);
    if (call->number == SYS_futex)
        return result == -ETIMEDOUT;
    return rule->sleeps && result == 0 && (rule->timeout == TIMEOUT_NONE || call_has_timeout(call));
}

/* Whether the call has no timeout, and returns with the first byte or connection. Then a stop can neither
 * find it half done nor start a timeout again. */
static bool waits_untimed_for_input(pid_t pid, pid_t tid, const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    uint64_t fd = call_argument(call, rule->fd_at);
    struct descriptor_identity descriptor = descriptor_identify(pid, tid, fd);
    struct descriptor_state state;
    if (!rule->receives || rule->shape == SHAPE_MESSAGES ||
        (call_argument(call, rule->flags_at) & MSG_WAITALL))
        return false;
    if (descriptor.kind != DESCRIPTOR_SOCKET && descriptor.kind != DESCRIPTOR_TERMINAL)
        return descriptor.kind == DESCRIPTOR_PIPE;
    return descriptor_inspect(pid, tid, fd, descriptor, &state) && !state.unknown && state.least_bytes <= 1 &&
           state.receive_timeout_ns == 0;
}

/* Only restart_syscall() can resume such a call without starting its timeout again. */
static bool has_relative_timeout(const struct syscall_entry *call)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_nanosleep:
        return true;
    case SYS_clock_nanosleep:
        return !(arguments[1] & TIMER_ABSTIME);
    case SYS_futex:
        return ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && arguments[3];
    default:
        return call_has_timeout(call);
    }
}

bool call_survives_stop(pid_t pid, pid_t tid, const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    if (rule->timeout == TIMEOUT_OF_DESCRIPTOR)
        return waits_untimed_for_input(pid, tid, call);
    if (has_relative_timeout(call) && has_seccomp_filter(pid, tid))
        return false;
    /* A restart by us would start the timeout again, and needs all arguments. The kernel's own waits only for
     * what is left. */
    return rule->listed && rule->shape == SHAPE_NONE &&
           (rule->on_eintr == EINTR_UNEXPECTED || (STOPS_SHOW_CALLS && !call_has_timeout(call)));
}

/* If a later kernel renames these functions, the thread is not stopped, and only lacks a stack. */
bool wait_channel_survives_stop(pid_t pid, pid_t tid)
{
    static const char *const untimed[] = {"pipe_read",     "anon_pipe_read",        "do_select", "sigsuspend",
                                          "do_sigsuspend", "locks_lock_inode_wait", NULL};
    static const char *const with_relative_timeout[] = {
        "futex_wait",  "__futex_wait",      "futex_do_wait",         "do_nanosleep",
        "do_sys_poll", "hrtimer_nanosleep", "poll_schedule_timeout", NULL};
    SCOPED(free_memory) char *function = proc_wait_channel(pid, tid);
    return function &&
           (strcmp(function, "do_wait") == 0 || strstr(function, "sys_pause") ||
            text_starts_with_any(function, untimed) ||
            (text_starts_with_any(function, with_relative_timeout) && !has_seccomp_filter(pid, tid)));
}

bool wait_channel_is_shown(pid_t pid, pid_t tid)
{
    SCOPED(free_memory) char *function = proc_wait_channel(pid, tid);
    return function;
}

bool call_is_fragile_on_waking(const struct syscall_entry *call, bool has_seccomp)
{
    const struct call_rule *rule = call_rule(call->number);
    /* poll() puts a signal before its expired timer. Only restart_syscall(), which we keep from a filter,
     * would know that no time is left. */
    if (has_seccomp && call->number == ARCH_SYS_POLL)
        return true;
    /* epoll looks at its events and its timer before it looks for signals. */
    return !rule->listed || (rule->on_eintr != EINTR_UNEXPECTED && !rule->sleeps);
}
