#include "attach/descriptor.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/live/descriptors.h"

#include <fcntl.h>
#include <linux/major.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <termios.h>

enum {
    MINOR_NULL = 3,
    MINOR_ZERO = 5,
    MINOR_FULL = 7,
    MINOR_RANDOM = 8,
    MINOR_URANDOM = 9,
    USB_SERIAL_MAJOR = 188,
    ACM_MAJOR = 166
};

enum { PATH_SIZE = 48 };

static bool is_generator(const struct statx *status)
{
    unsigned minor = status->stx_rdev_minor;
    return status->stx_rdev_major == MEM_MAJOR &&
           (minor == MINOR_NULL || minor == MINOR_ZERO || minor == MINOR_FULL || minor == MINOR_RANDOM ||
            minor == MINOR_URANDOM);
}

static bool is_pseudo_terminal_slave(unsigned major)
{
    return major >= UNIX98_PTY_SLAVE_MAJOR && major < UNIX98_PTY_SLAVE_MAJOR + UNIX98_PTY_MAJOR_COUNT;
}

/* Other drivers are not asked: a poll or an ioctl can mean anything to them. */
static bool is_terminal(unsigned major)
{
    return major == TTY_MAJOR || major == TTYAUX_MAJOR || major == USB_SERIAL_MAJOR || major == ACM_MAJOR ||
           is_pseudo_terminal_slave(major);
}

static enum descriptor_kind kind_of(const struct statx *status)
{
    switch (status->stx_mode & S_IFMT) {
    case S_IFREG:
        return DESCRIPTOR_FILE;
    case S_IFIFO:
        return DESCRIPTOR_PIPE;
    case S_IFSOCK:
        return DESCRIPTOR_SOCKET;
    case S_IFCHR:
        if (is_generator(status))
            return DESCRIPTOR_GENERATOR;
        return is_terminal(status->stx_rdev_major) ? DESCRIPTOR_TERMINAL : DESCRIPTOR_OTHER;
    default:
        return DESCRIPTOR_OTHER;
    }
}

static void path_of(char path[PATH_SIZE], pid_t tid, uint64_t fd)
{
    snprintf(path, PATH_SIZE, "/proc/%d/fd/%d", tid, (int)fd);
}

static int copy_descriptor(pid_t pid, pid_t tid, uint64_t fd)
{
    /* From Linux 6.9. It also serves when the main thread has exited. */
    SCOPED(close_fd) int owner = (int)syscall(SYS_pidfd_open, tid, PIDFD_THREAD);
    if (owner < 0)
        owner = (int)syscall(SYS_pidfd_open, pid, 0);
    return (int)syscall(SYS_pidfd_getfd, owner, (int)fd, 0);
}

static bool identify_at(int folder, const char *path, struct descriptor_identity *identity)
{
    struct statx status;
    /* A thread is held meanwhile, so a network file system must not be asked. */
    if (statx(folder, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) < 0)
        return false;
    *identity = (struct descriptor_identity){.kind = kind_of(&status), .inode = status.stx_ino};
    identity->reopens =
        identity->kind == DESCRIPTOR_PIPE ||
        (identity->kind == DESCRIPTOR_TERMINAL && is_pseudo_terminal_slave(status.stx_rdev_major));
    return true;
}

/* Only the process's own user may look into `fd/`, but a copy needs no more than the right to trace. */
static struct descriptor_identity identify_by_copy(pid_t pid, pid_t tid, uint64_t fd)
{
    struct descriptor_identity identity = {.kind = DESCRIPTOR_HIDDEN};
    SCOPED(descriptor_info_clear) struct descriptor_info info;
    proc_descriptor_info(tid, (int)fd, &info);
    /* Only a file has a position. Make no copy of one: closing that could wait for its file system. */
    if (info.position > 0)
        return (struct descriptor_identity){.kind = DESCRIPTOR_FILE};
    SCOPED(close_fd) int copy = copy_descriptor(pid, tid, fd);
    if (copy >= 0)
        identify_at(copy, "", &identity);
    return identity;
}

struct descriptor_identity descriptor_identify(pid_t pid, pid_t tid, uint64_t fd)
{
    char path[PATH_SIZE];
    struct descriptor_identity identity = {.kind = DESCRIPTOR_OTHER};
    path_of(path, tid, fd);
    return identify_at(AT_FDCWD, path, &identity) || errno != EACCES ? identity
                                                                     : identify_by_copy(pid, tid, fd);
}

bool descriptor_may_block(pid_t pid, pid_t tid, uint64_t fd)
{
    SCOPED(descriptor_info_clear) struct descriptor_info info;
    if (proc_descriptor_info(tid, (int)fd, &info))
        return !(info.flags & O_NONBLOCK);
    if (errno != EACCES)
        return false;
    SCOPED(close_fd) int copy = copy_descriptor(pid, tid, fd);
    return copy < 0 || !(fcntl(copy, F_GETFL) & O_NONBLOCK);
}

static int socket_number(int fd, int option)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

static uint64_t socket_timeout_ns(int fd, int option)
{
    struct timeval time = {0};
    getsockopt(fd, SOL_SOCKET, option, &time, &(socklen_t){sizeof time});
    return timeval_to_ns(time);
}

static void inspect_socket(int fd, struct descriptor_state *state)
{
    int protocol = socket_number(fd, SO_PROTOCOL), domain = socket_number(fd, SO_DOMAIN);
    /* SCTP calls itself a stream, and still ends a read with each message. */
    state->stream = socket_number(fd, SO_TYPE) == SOCK_STREAM && protocol != IPPROTO_SCTP;
    state->local = domain == AF_UNIX;
    state->least_bytes = (uint64_t)socket_number(fd, SO_RCVLOWAT);
    state->receive_timeout_ns = socket_timeout_ns(fd, SO_RCVTIMEO);
    state->send_timeout_ns = socket_timeout_ns(fd, SO_SNDTIMEO);
}

static void inspect_terminal(int fd, struct descriptor_state *state)
{
    struct termios modes;
    unsigned number;
    /* A pseudo-terminal's master reports its slave's modes, which do not apply to its own reads. */
    bool master = ioctl(fd, TIOCGPTN, &number) == 0;
    if (!master && tcgetattr(fd, &modes) == 0 && !(modes.c_lflag & ICANON)) {
        state->least_bytes = modes.c_cc[VMIN];
        state->receive_timeout_ns = 100 * NS_PER_MS * modes.c_cc[VTIME];
    }
}

static bool inspect_without_copy(pid_t pid, pid_t tid, uint64_t fd, struct descriptor_identity identity,
                                 struct descriptor_state *state)
{
    char path[PATH_SIZE], protocol[32] = "";
    path_of(path, tid, fd);
    if (identity.kind == DESCRIPTOR_SOCKET)
        getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    *state = (struct descriptor_state){
        .unknown = true,
        /* Before Linux 5.15, all Unix sockets are called "UNIX". */
        .stream = strstr(protocol, "TCP") || strcmp(protocol, "UNIX-STREAM") == 0,
        .local = text_starts_with(protocol, "UNIX"),
        .readable = true,
        .writable = true,
    };
    return descriptor_identify(pid, tid, fd).inode == identity.inode;
}

static int copy_or_reopen(pid_t pid, pid_t tid, uint64_t fd, struct descriptor_identity identity)
{
    char path[PATH_SIZE];
    int copy = copy_descriptor(pid, tid, fd);
    if (copy >= 0 || !identity.reopens)
        return copy;
    path_of(path, tid, fd);
    return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool descriptor_inspect(pid_t pid, pid_t tid, uint64_t fd, struct descriptor_identity identity,
                        struct descriptor_state *state)
{
    SCOPED(close_fd) int copy = copy_or_reopen(pid, tid, fd, identity);
    struct stat status;
    if (copy < 0)
        return inspect_without_copy(pid, tid, fd, identity, state);
    if (fstat(copy, &status) < 0 || status.st_ino != identity.inode)
        return false;

    struct pollfd events = {.fd = copy, .events = POLLIN | POLLOUT};
    int bytes = 0;
    poll(&events, 1, 0);
    ioctl(copy, FIONREAD, &bytes);
    *state = (struct descriptor_state){
        .readable = events.revents & POLLIN,
        .writable = events.revents & POLLOUT,
        .failed = events.revents & POLLERR,
        .hung_up = events.revents & POLLHUP,
        .readable_bytes = (uint64_t)bytes,
    };
    if (identity.kind == DESCRIPTOR_SOCKET)
        inspect_socket(copy, state);
    if (identity.kind == DESCRIPTOR_TERMINAL)
        inspect_terminal(copy, state);
    return true;
}
