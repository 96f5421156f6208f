/* Cases that wait: a stop makes them fail with EINTR, and a restart stretches their timeout. */
#pragma once

#include "canary_probe.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/timerfd.h>

static int timeout_ms(const struct probe *probe)
{
    return (int)(probe->timeout_ns / MS);
}

static bool timed_out(long result)
{
    return result < 0 && errno == EAGAIN;
}

static void open_timers(struct probe *probe)
{
    for (int i = 0; i < 2; i++)
        probe->spare[i] = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
}

/* They become readable one after the other. */
static void arm_timers(struct probe *probe)
{
    for (int i = 0; i < 2; i++)
        MUST(timerfd_settime(probe->spare[i], 0,
                             &(struct itimerspec){.it_value = span((1 + 4 * i) * 50 * US)}, NULL));
}

static void open_epoll(struct probe *probe)
{
    open_timers(probe);
    probe->fd = MUST(epoll_create1(0));
    MUST(epoll_ctl(probe->fd, EPOLL_CTL_ADD, probe->spare[1], &(struct epoll_event){.events = EPOLLIN}));
}

static bool epoll_timed(struct probe *probe)
{
    return epoll_wait(probe->fd, &(struct epoll_event){0}, 1, timeout_ms(probe)) == 0;
}

static bool epoll_untimed(struct probe *probe)
{
    arm_timers(probe);
    return epoll_wait(probe->fd, &(struct epoll_event){0}, 1, -1) == 1;
}

static bool epoll_masked(struct probe *probe)
{
    sigset_t mask;
    sigfillset(&mask);
    int ready = epoll_pwait(probe->fd, &(struct epoll_event){0}, 1, timeout_ms(probe), &mask);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return ready == 0 && !sigismember(&mask, SIGUSR1);
}

static bool has_epoll_pwait2(void)
{
    return syscall(SYS_epoll_pwait2, -1, NULL, 0, NULL, NULL, 0) < 0 && errno != ENOSYS && errno != EPERM;
}

static bool epoll_precise(struct probe *probe)
{
    struct timespec limit = span(probe->timeout_ns);
    long ready = syscall(SYS_epoll_pwait2, probe->fd, &(struct epoll_event){0}, 1, &limit, NULL, 0);
    return ready == 0 && limit.tv_nsec == probe->timeout_ns;
}

static void remove_semaphore(int status, void *id)
{
    (void)status;
    semctl((int)(intptr_t)id, 0, IPC_RMID);
}

static void open_semaphore(struct probe *probe)
{
    probe->handle = MUST(semget(IPC_PRIVATE, 1, 0600));
    on_exit(remove_semaphore, (void *)probe->handle);
}

static void post_semaphore(struct probe *probe)
{
    nap();
    semctl((int)probe->handle, 0, SETVAL, 1);
}

/* The C library would make this a semtimedop. */
static bool semaphore_untimed(struct probe *probe)
{
    return syscall(SYS_semop, probe->handle, &(struct sembuf){.sem_op = -1}, 1) == 0;
}

static bool semaphore_timed(struct probe *probe)
{
    struct timespec limit = span(probe->timeout_ns);
    return timed_out(semtimedop((int)probe->handle, &(struct sembuf){.sem_op = -1}, 1, &limit));
}

static bool signal_timed(struct probe *probe)
{
    struct timespec limit = span(probe->timeout_ns);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    return timed_out(sigtimedwait(&set, NULL, &limit));
}

static void open_aio(struct probe *probe)
{
    open_timers(probe);
    MUST(syscall(SYS_io_setup, 4, &probe->handle));
}

static bool aio_timed(struct probe *probe)
{
    struct timespec limit = span(probe->timeout_ns);
    return syscall(SYS_io_getevents, probe->handle, 1, 1, &(struct io_event){0}, &limit) == 0;
}

static bool aio_two_events(struct probe *probe)
{
    struct io_event events[2] = {0};
    arm_timers(probe);
    for (int i = 0; i < 2; i++) {
        struct iocb request = {.aio_data = 1 + i,
                               .aio_lio_opcode = IOCB_CMD_POLL,
                               .aio_fildes = probe->spare[i],
                               .aio_buf = POLLIN};
        MUST(syscall(SYS_io_submit, probe->handle, 1, &(struct iocb *){&request}));
    }
    long first = syscall(SYS_io_getevents, probe->handle, 2, 2, events, NULL);
    for (size_t got = moved(first); got < 2;)
        got += moved(syscall(SYS_io_getevents, probe->handle, 1, 2 - got, events + got, NULL));
    probe->corrupt += events[0].data + events[1].data != 3;
    return first == 2;
}

struct ring {
    struct io_uring_params layout;
    char *queues;
    struct io_uring_sqe *requests;
};

#define RING_WORD(ring, offset) ((atomic_uint *)((ring)->queues + (ring)->layout.offset))

static bool has_ring_with(unsigned features)
{
    struct io_uring_params layout = {0};
    int fd = (int)syscall(SYS_io_uring_setup, 2, &layout);
    return close(fd) == 0 && (layout.features & features) == features;
}

static bool has_ring(void)
{
    return has_ring_with(0);
}

static bool has_ring_timeouts(void)
{
    return has_ring_with(IORING_FEAT_EXT_ARG);
}

static void open_ring(struct probe *probe)
{
    struct ring *ring = probe->memory = calloc(1, sizeof *ring);
    open_timers(probe);
    probe->fd = MUST(syscall(SYS_io_uring_setup, 2, &ring->layout));
    ring->queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, probe->fd, IORING_OFF_SQ_RING);
    ring->requests = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, probe->fd, IORING_OFF_SQES);
}

static bool ring_timed(struct probe *probe)
{
    struct timespec limit = span(probe->timeout_ns);
    struct io_uring_getevents_arg argument = {.ts = (uintptr_t)&limit};
    long result = syscall(SYS_io_uring_enter, probe->fd, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,
                          &argument, sizeof argument);
    return result < 0 && errno == ETIME;
}

static unsigned completions(struct ring *ring)
{
    return *RING_WORD(ring, cq_off.tail) - *RING_WORD(ring, cq_off.head);
}

/* Cut short, the call still returns what it submitted: only the queue shows that it did not wait. */
static bool ring_two_events(struct probe *probe)
{
    struct ring *ring = probe->memory;
    arm_timers(probe);
    for (unsigned i = 0; i < 2; i++) {
        ring->requests[i] =
            (struct io_uring_sqe){.opcode = IORING_OP_POLL_ADD, .fd = probe->spare[i], .poll_events = POLLIN};
        RING_WORD(ring, sq_off.array)[i] = i;
    }
    *RING_WORD(ring, sq_off.tail) += 2;
    long submitted = syscall(SYS_io_uring_enter, probe->fd, 2, 2, IORING_ENTER_GETEVENTS, NULL, 0);
    bool waited = completions(ring) == 2;
    while (completions(ring) < 2)
        syscall(SYS_io_uring_enter, probe->fd, 0, 2, IORING_ENTER_GETEVENTS, NULL, 0);
    *RING_WORD(ring, cq_off.head) += 2;
    return submitted == 2 && waited;
}

static void limit_socket(struct probe *probe)
{
    set_timeouts(probe->fd, probe->timeout_ns);
    MUST(pipe(probe->spare));
}

static void fill_socket(struct probe *probe)
{
    limit_socket(probe);
    while (send(probe->fd, pattern, MESSAGE, MSG_DONTWAIT) > 0)
        ;
}

static bool accept_timed(struct probe *probe)
{
    return timed_out(accept(probe->fd, NULL, NULL));
}

static bool accept4_timed(struct probe *probe)
{
    return timed_out(accept4(probe->fd, NULL, NULL, SOCK_CLOEXEC));
}

static bool recv_timed(struct probe *probe)
{
    return timed_out(recv(probe->fd, probe->buffer, 1, 0));
}

static bool recvmsg_timed(struct probe *probe)
{
    struct msghdr message = {.msg_iov = &(struct iovec){probe->buffer, 1}, .msg_iovlen = 1};
    return timed_out(recvmsg(probe->fd, &message, 0));
}

static bool read_timed(struct probe *probe)
{
    return timed_out(read(probe->fd, probe->buffer, 1));
}

static bool splice_timed(struct probe *probe)
{
    return timed_out(splice(probe->fd, NULL, probe->spare[1], NULL, 1, 0));
}

static bool send_timed(struct probe *probe)
{
    return timed_out(send(probe->fd, pattern, 1, 0));
}

static bool write_timed(struct probe *probe)
{
    return timed_out(write(probe->fd, pattern, 1));
}

/* Nobody accepts, so every later connect waits. */
static void fill_backlog(struct probe *probe)
{
    MUST(listen(probe->fd, 0));
    for (int fd; dial(probe->fd, 20 * MS, &fd) == 0;)
        ;
}

/* A restarted TCP connect ends with EALREADY instead. */
static bool connect_timed(struct probe *probe)
{
    int fd, expected = probe->check->channel == TCP_LISTENER ? EINPROGRESS : EAGAIN;
    bool as_expected = dial(probe->fd, probe->timeout_ns, &fd) < 0 && errno == expected;
    close(fd);
    return as_expected;
}

/* The kernel restarts these itself, with the time that is left. */

static bool sleep_timed(struct probe *probe)
{
    struct timespec limit = span(probe->timeout_ns);
    return nanosleep(&limit, NULL) == 0;
}

static bool poll_timed(struct probe *probe)
{
    return poll(NULL, 0, timeout_ms(probe)) == 0;
}

static bool futex_timed(struct probe *probe)
{
    struct timespec limit = span(probe->timeout_ns);
    return syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &limit) < 0 && errno == ETIMEDOUT;
}

static void set_terminal_wait(int fd, int least_bytes, int tenths)
{
    struct termios mode;
    MUST(tcgetattr(fd, &mode));
    mode.c_cc[VMIN] = (cc_t)least_bytes;
    mode.c_cc[VTIME] = (cc_t)tenths;
    MUST(tcsetattr(fd, TCSANOW, &mode));
}

/* A terminal counts in tenths of a second, and starts again after a stop. */
static void limit_terminal(struct probe *probe)
{
    int tenths = (timeout_ms(probe) + 99) / 100;
    probe->timeout_ns = tenths * 100L * MS;
    set_terminal_wait(probe->fd, 0, tenths);
}

static bool terminal_timed(struct probe *probe)
{
    return read(probe->fd, probe->buffer, 1) == 0;
}
