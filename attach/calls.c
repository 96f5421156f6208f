#include "attach/calls.h"

#include "attach/descriptor.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#define RESUMES(...)                \
    {                               \
        .listed = true, __VA_ARGS__ \
    }
#define WAITS(...) RESUMES(.on_eintr = EINTR_RESTART, __VA_ARGS__)
#define ON_SOCKET(...) WAITS(.timeout = TIMEOUT_OF_DESCRIPTOR, .fd_at = 1, __VA_ARGS__)
#define ON_FILE(...) \
    RESUMES(.on_eintr = EINTR_RESTART_ON_SOCKET, .timeout = TIMEOUT_OF_DESCRIPTOR, __VA_ARGS__)

/* close() is not here: it has released the descriptor already, and a restart could close another thread's.
 * Nor is ioctl(), whose effects depend on the driver. */
static const struct call_rule rules[] = {
    [SYS_futex] = RESUMES(),
    [SYS_nanosleep] = RESUMES(.sleeps = true),
    [SYS_clock_nanosleep] = RESUMES(.sleeps = true),
    [SYS_poll] = RESUMES(.sleeps = true, .timeout = TIMEOUT_MILLISECONDS, .timeout_at = 3),
    [SYS_ppoll] = RESUMES(),
    [SYS_select] = RESUMES(),
    [SYS_pselect6] = RESUMES(),
    [SYS_wait4] = RESUMES(),
    [SYS_waitid] = RESUMES(),
    [SYS_pause] = RESUMES(),
    [SYS_rt_sigsuspend] = RESUMES(),
    [SYS_flock] = RESUMES(),
    [SYS_fcntl] = RESUMES(),
    [SYS_restart_syscall] = RESUMES(),

    [SYS_epoll_wait] = WAITS(.sleeps = true, .timeout = TIMEOUT_MILLISECONDS, .timeout_at = 4),
    [SYS_epoll_pwait] = WAITS(.sleeps = true, .timeout = TIMEOUT_MILLISECONDS, .timeout_at = 4),
    [SYS_epoll_pwait2] = WAITS(.timeout = TIMEOUT_POINTER, .timeout_at = 4),
    [SYS_semop] = WAITS(),
    [SYS_semtimedop] = WAITS(.timeout = TIMEOUT_POINTER, .timeout_at = 4),
    [SYS_rt_sigtimedwait] = WAITS(.timeout = TIMEOUT_POINTER, .timeout_at = 3),
    [SYS_io_getevents] =
        WAITS(.shape = SHAPE_EVENTS, .size_at = 2, .timeout = TIMEOUT_POINTER, .timeout_at = 5),
    [SYS_io_pgetevents] =
        WAITS(.shape = SHAPE_EVENTS, .size_at = 2, .timeout = TIMEOUT_POINTER, .timeout_at = 5),
    [SYS_io_uring_enter] = WAITS(.shape = SHAPE_RING, .flags_at = 4),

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

    [SYS_read] = ON_FILE(.shape = SHAPE_BUFFER, .receives = true, .fd_at = 1, .size_at = 3),
    [SYS_pread64] = ON_FILE(.shape = SHAPE_BUFFER, .receives = true, .fd_at = 1, .size_at = 3),
    [SYS_write] = ON_FILE(.shape = SHAPE_BUFFER, .fd_at = 1, .size_at = 3),
    [SYS_readv] = ON_FILE(.shape = SHAPE_VECTOR, .receives = true, .fd_at = 1),
    [SYS_preadv] = ON_FILE(.shape = SHAPE_VECTOR, .receives = true, .fd_at = 1),
    [SYS_preadv2] = ON_FILE(.shape = SHAPE_VECTOR, .receives = true, .fd_at = 1),
    [SYS_writev] = ON_FILE(.shape = SHAPE_VECTOR, .fd_at = 1),
    [SYS_pwritev2] = ON_FILE(.shape = SHAPE_VECTOR, .fd_at = 1),
    [SYS_sendfile] = ON_FILE(.shape = SHAPE_COPY, .fd_at = 1, .size_at = 4),
    [SYS_copy_file_range] = ON_FILE(.shape = SHAPE_COPY, .fd_at = 3, .size_at = 5),
    [SYS_splice] = ON_FILE(.shape = SHAPE_SPLICE, .fd_at = 3, .size_at = 5),
    [SYS_getrandom] = RESUMES(.shape = SHAPE_RANDOM, .size_at = 2),
};

const struct call_rule *call_rule(int64_t number)
{
    static const struct call_rule unlisted;
    return number >= 0 && number < (int64_t)COUNT_OF(rules) ? &rules[number] : &unlisted;
}

bool calls_are_filtered(pid_t pid, pid_t tid)
{
    SCOPED(free_memory) char *status = proc_read("%d/task/%d/status", pid, tid);
    return !status || proc_number(status, "Seccomp", 10) != 0;
}

bool call_was_interrupted(int64_t result)
{
    return result == -EINTR || (-result >= ERESTARTSYS && -result <= ERESTART_RESTARTBLOCK);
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

/* True where the call returns with the first byte or connection, so it cannot be half done. */
static bool waits_untimed_for_input(pid_t pid, pid_t tid, const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    uint64_t fd = call_argument(call, rule->fd_at);
    struct descriptor descriptor = descriptor_identify(tid, fd);
    struct channel channel;
    if (!rule->receives || rule->shape == SHAPE_MESSAGES ||
        (call_argument(call, rule->flags_at) & MSG_WAITALL))
        return false;
    if (descriptor.kind != DESCRIPTOR_SOCKET && descriptor.kind != DESCRIPTOR_TERMINAL)
        return descriptor.kind == DESCRIPTOR_PIPE;
    return descriptor_inspect(pid, tid, fd, descriptor, &channel) && !channel.unknown &&
           channel.least_bytes <= 1 && channel.receive_timeout_ns == 0;
}

/* Whether only restart_syscall() could resume it without starting its timeout again. */
static bool counts_down(const struct syscall_entry *call)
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
    if (counts_down(call) && calls_are_filtered(pid, tid))
        return false;
    /* Our restart would start the timeout again; the kernel's own keeps what has passed. */
    return rule->listed && rule->shape == SHAPE_NONE &&
           (rule->on_eintr == EINTR_UNEXPECTED || !call_has_timeout(call));
}

bool call_is_fragile_on_waking(const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    /* epoll looks at its events and its timer before it looks for signals. */
    return !rule->listed || (rule->on_eintr != EINTR_UNEXPECTED && !rule->sleeps);
}
