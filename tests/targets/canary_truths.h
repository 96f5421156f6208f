/* Cases where a short count, an error or a signal is the correct result, which a repair must not hide. */
#pragma once

#include "canary_signals.h"
#include "canary_transfers.h"

enum { FAREWELL = 1000 };

/* TCP ends with a reset, which also leaves no port waiting. */
static void hang_up(struct probe *probe, int fd)
{
    nap();
    if (probe->check->channel == TCP_LISTENER)
        set_linger(fd, 0);
    close(fd);
}

/* Waits for the caller's first byte, so that the end cannot overtake its connect(). */
static int answer(struct probe *probe)
{
    int fd = MUST(TEMP_FAILURE_RETRY(accept(probe->peer_fd, NULL, NULL)));
    (void)TEMP_FAILURE_RETRY(read(fd, probe->peer_buffer, 1));
    return fd;
}

static void say_farewell(struct probe *probe)
{
    int fd = answer(probe);
    send(fd, pattern, FAREWELL, 0);
    hang_up(probe, fd);
}

static void stop_listening(struct probe *probe)
{
    hang_up(probe, answer(probe));
}

static void listen_to_the_end(struct probe *probe)
{
    int fd = answer(probe);
    while (read(fd, probe->peer_buffer, MESSAGE) > 0)
        nap();
    hang_up(probe, fd);
}

static int call_partner(struct probe *probe)
{
    int fd;
    probe->disturbed += dial(probe->fd, 0, &fd) < 0;
    return fd;
}

/* The kernel reports a reset once, to the first call that has no data to return. */
static bool recv_to_the_end(struct probe *probe)
{
    int fd = call_partner(probe);
    send(fd, pattern, 1, 0);
    ssize_t first = recv(fd, probe->buffer, MESSAGE, MSG_WAITALL);
    ssize_t second = recv(fd, probe->buffer, MESSAGE, MSG_WAITALL);
    bool told = probe->check->channel == TCP_LISTENER ? second < 0 && errno == ECONNRESET : second == 0;
    close(fd);
    return first == FAREWELL && told;
}

/* A socket raises SIGPIPE only for a call that has sent nothing. A reset that meets a repair is reported
 * one call early, in place of the count: a stated limit. It must never be lost. */
static bool send_to_the_end(struct probe *probe)
{
    int fd = call_partner(probe), before = broken_pipes;
    ssize_t first = send(fd, pattern, MESSAGE, 0);
    if (first < 0 && errno == ECONNRESET)
        return close(fd) == 0 && broken_pipes == before;
    ssize_t second = send(fd, pattern, MESSAGE, MSG_NOSIGNAL);
    bool told = second < 0 && (errno == ECONNRESET || probe->check->channel != TCP_LISTENER);
    close(fd);
    return first > 0 && first < MESSAGE && told && broken_pipes == before;
}

/* A stop ends the lingering, which cannot be repaired. A restart would find the descriptor gone, or
 * another's. */
static bool close_lingering(struct probe *probe)
{
    int fd = call_partner(probe);
    send(fd, pattern, MESSAGE, MSG_DONTWAIT);
    set_linger(fd, 5);
    return close(fd) == 0;
}

/* Nobody reads meanwhile, so the count must be short, and just what has arrived. */
static bool is_short_and_true(struct probe *probe, ssize_t sent)
{
    size_t arrived = 0, position = 0;
    for (ssize_t got; (got = read(probe->peer_fd, probe->buffer, MESSAGE)) > 0; arrived += (size_t)got)
        verify(probe, probe->buffer, (size_t)got, &position);
    probe->corrupt += arrived != moved(sent);
    return sent > 0 && sent < MESSAGE;
}

static void unblock_peer(struct probe *probe)
{
    MUST(fcntl(probe->peer_fd, F_SETFL, O_NONBLOCK));
}

static void unblock_both(struct probe *probe)
{
    unblock_peer(probe);
    MUST(fcntl(probe->fd, F_SETFL, O_NONBLOCK));
}

static void limit_unread_socket(struct probe *probe)
{
    unblock_peer(probe);
    set_timeouts(probe->fd, MS);
}

static bool write_unread(struct probe *probe)
{
    return is_short_and_true(probe, write(probe->fd, pattern, MESSAGE));
}

static bool send_without_waiting(struct probe *probe)
{
    return is_short_and_true(probe, send(probe->fd, pattern, MESSAGE, MSG_DONTWAIT));
}

/* Without MSG_WAITALL, a repair must not wait for more. */
static bool read_what_is_there(struct probe *probe)
{
    ssize_t got = read(probe->fd, probe->buffer, MESSAGE);
    return received(probe, got, 1) && got < MESSAGE;
}

/* The file ends before the count is reached. */
static bool sendfile_to_the_end(struct probe *probe)
{
    MUST(ftruncate(probe->spare[0], MESSAGE));
    return finish_message(probe->fd, sendfile(probe->fd, probe->spare[0], &(off_t){0}, 2 * MESSAGE));
}

/* A second peek starts at the beginning again, so one that is continued shows bytes twice. */
static bool peek_then_read(struct probe *probe)
{
    size_t position = probe->position;
    ssize_t seen = recv(probe->fd, probe->buffer, LOW_WATER, MSG_PEEK | MSG_WAITALL);
    verify(probe, probe->buffer, moved(seen), &position);
    return seen > 0 && received(probe, recv(probe->fd, probe->buffer, (size_t)seen, 0), seen);
}

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static bool send_with_descriptor(struct probe *probe)
{
    union descriptor_space control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){pattern, MESSAGE},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    memcpy(CMSG_DATA(&control.header), &probe->spare[0], sizeof(int));
    return finish_message(probe->fd, sendmsg(probe->fd, &message, 0));
}

/* Each message must bring exactly one descriptor. The kernel ends a MSG_WAITALL where it finds a descriptor.
 */
static void count_descriptors(struct probe *probe)
{
    int descriptors = 0;
    for (size_t at = 0; at < MESSAGE;) {
        union descriptor_space control = {0};
        struct msghdr message = {.msg_iov = &(struct iovec){probe->peer_buffer + at, MESSAGE - at},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        size_t got = moved(recvmsg(probe->peer_fd, &message, MSG_WAITALL));
        if (got && message.msg_controllen) {
            int fd;
            memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
            descriptors += close(fd) == 0;
        }
        at += got;
    }
    verify(probe, probe->peer_buffer, MESSAGE, &probe->peer_position);
    probe->corrupt += descriptors != 1;
}

/* Only a signal ends this write. */
static bool write_until_signal(struct probe *probe)
{
    int before = signals_seen;
    ssize_t sent = write(probe->fd, pattern, MESSAGE);
    bool signalled = signals_seen != before;
    return is_short_and_true(probe, sent) && signalled;
}

/* An ignored signal is dropped at once, except for a thread that is traced. */
static void read_and_send_ignored_signal(struct probe *probe)
{
    pthread_kill(probe->thread, SIGWINCH);
    read_stream(probe);
}

/* Compilers rely on a system call leaving its argument registers and the red zone alone. */
__attribute__((noinline)) static long guarded_call(struct probe *probe, long number, const long given[4])
{
    enum { GUARDS = 8, MARK = 0x5a5a5a5a };
    volatile long red_zone[GUARDS];
    for (int i = 0; i < GUARDS; i++)
        red_zone[i] = MARK;
#ifdef __aarch64__
    /* The kernel lends x7 to a tracer at a call's entry and exit. x4 is epoll_pwait()'s signal mask. */
    register long x0 __asm__("x0") = given[0], x1 __asm__("x1") = given[1], x2 __asm__("x2") = given[2];
    register long x3 __asm__("x3") = given[3], x4 __asm__("x4") = 0, x5 __asm__("x5") = MARK;
    register long x7 __asm__("x7") = MARK, x8 __asm__("x8") = number;
    /* Go keeps a frame pointer just below sp. */
    long below_sp = MARK;
    __asm__ volatile("stur %[below], [sp, -8]; svc #0; ldur %[below], [sp, -8]"
                     : "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3), "+r"(x4), "+r"(x5), "+r"(x7),
                       "+r"(x8), [below] "+r"(below_sp)
                     :
                     : "memory");
    bool kept = x1 == given[1] && x2 == given[2] && x3 == given[3] && x4 == 0 && x5 == MARK && x7 == MARK &&
                x8 == number && below_sp == MARK;
    number = x0;
#else
    long di = given[0], si = given[1], dx = given[2];
    register long r10 __asm__("r10") = given[3], r8 __asm__("r8") = MARK, r9 __asm__("r9") = MARK;
    __asm__ volatile("syscall"
                     : "+a"(number), "+D"(di), "+S"(si), "+d"(dx), "+r"(r10), "+r"(r8), "+r"(r9)
                     :
                     : "rcx", "r11", "memory");
    bool kept =
        di == given[0] && si == given[1] && dx == given[2] && r10 == given[3] && r8 == MARK && r9 == MARK;
#endif
    for (int i = 0; i < GUARDS; i++)
        kept &= red_zone[i] == MARK;
    probe->corrupt += !kept;
    return number;
}

static bool guarded_write(struct probe *probe)
{
    long arguments[4] = {probe->fd, (long)pattern, MESSAGE};
    return finish_message(probe->fd, guarded_call(probe, SYS_write, arguments));
}

static bool guarded_writev(struct probe *probe)
{
    struct iovec parts[PARTS];
    split(pattern, parts);
    long arguments[4] = {probe->fd, (long)parts, PARTS};
    return finish_message(probe->fd, guarded_call(probe, SYS_writev, arguments));
}

static bool guarded_epoll(struct probe *probe)
{
    long arguments[4] = {probe->fd, (long)&(struct epoll_event){0}, 1, timeout_ms(probe)};
#ifdef SYS_epoll_wait
    return guarded_call(probe, SYS_epoll_wait, arguments) == 0;
#else
    return guarded_call(probe, SYS_epoll_pwait, arguments) == 0;
#endif
}
