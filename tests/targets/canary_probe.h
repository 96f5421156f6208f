/* What the canary's cases share: their description, their state, and the channels that they use. */
#pragma once

#include "../../base/compat.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE = 1 << 18, SOCKET_BUFFER = 1 << 15, EXIT_UNSUPPORTED = 77 };
enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS };

enum channel { NONE, PIPE, UNIX, DATAGRAM, TCP, PTY, UNIX_LISTENER, TCP_LISTENER, MEMORY_FILE };

/* The tracer that proves that a case can fail: bare_stop, or careless_stop in one of its modes. */
enum spoiler { BY_STOP, BY_REPEAT, BY_ABORT };

struct probe;

struct check {
    const char *name;
    bool (*undisturbed)(struct probe *probe); /* one attempt */
    enum channel channel;
    void (*prepare)(struct probe *probe);
    void (*partner)(struct probe *probe); /* called over and over, on a thread of its own */
    enum spoiler spoiler;
    bool timed;           /* an attempt lasts for the probe's timeout */
    bool (*exists)(void); /* for a call that a kernel or a sandbox may lack */
};

/* One thread that repeats one case. */
struct probe {
    const struct check *check;
    int fd, peer_fd; /* the channel: the case's end and its partner's */
    int spare[2];
    long handle; /* of a kernel object that is no descriptor */
    void *memory;
    long timeout_ns;
    size_t position, peer_position; /* in the message, which streams repeat */
    unsigned char buffer[MESSAGE], peer_buffer[MESSAGE];
    atomic_long calls, disturbed, corrupt;
    atomic_int tid, signals_sent, next_signal;
    atomic_bool ended;
    pthread_t thread;
};

static unsigned char pattern[MESSAGE];

/* For setting up. A kernel or a sandbox that lacks a feature gives its own exit status. */
#define MUST(call) must((long)(call), #call)

static long must(long result, const char *what)
{
    if (result >= 0)
        return result;
    bool unsupported = errno == ENOSYS || errno == EPERM;
    perror(what);
    exit(unsupported ? EXIT_UNSUPPORTED : 2);
}

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (int64_t)SECOND + time.tv_nsec;
}

static struct timespec span(long ns)
{
    return (struct timespec){.tv_sec = ns / SECOND, .tv_nsec = ns % SECOND};
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100 * US}, NULL);
}

static size_t moved(ssize_t result)
{
    return result < 0 ? 0 : (size_t)result;
}

static void set_option(int fd, int level, int name, int value)
{
    MUST(setsockopt(fd, level, name, &value, sizeof value));
}

static void set_timeouts(int fd, long ns)
{
    struct timeval limit = {.tv_sec = ns / SECOND, .tv_usec = ns % SECOND / US};
    MUST(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit));
    MUST(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit));
}

static void set_linger(int fd, int seconds)
{
    struct linger linger = {.l_onoff = 1, .l_linger = seconds};
    MUST(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
}

/* Its buffers are far smaller than a message, so that every transfer blocks on its way. */
static int new_socket(int family)
{
    int fd = MUST(socket(family, SOCK_STREAM, 0));
    set_option(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER);
    set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER);
    if (family == AF_INET) {
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, IPPROTO_TCP, TCP_MAXSEG, 4096);
    }
    return fd;
}

/* On loopback, or under an abstract name; the kernel picks the port or the name. */
static int new_listener(int family)
{
    struct sockaddr_in address = {.sin_family = family, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = new_socket(family);
    MUST(bind(fd, (struct sockaddr *)&address, family == AF_INET ? sizeof address : sizeof(sa_family_t)));
    MUST(listen(fd, 16));
    return fd;
}

/* Makes a socket in `fd`, and returns what connect() does. */
static int dial(int listener, long timeout_ns, int *fd)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    MUST(getsockname(listener, (struct sockaddr *)&address, &size));
    *fd = new_socket(address.ss_family);
    set_timeouts(*fd, timeout_ns);
    return connect(*fd, (struct sockaddr *)&address, size);
}

static void open_tcp(int ends[2])
{
    int listener = new_listener(AF_INET);
    MUST(dial(listener, 0, &ends[1]));
    ends[0] = MUST(accept(listener, NULL, NULL));
    close(listener);
}

static void open_channel(struct probe *probe)
{
    enum channel channel = probe->check->channel;
    int ends[2] = {-1, -1};
    struct termios raw = {0};
    switch (channel) {
    case NONE:
        break;
    case PIPE:
        MUST(pipe(ends));
        /* With larger pages, it would hold a whole message. */
        MUST(fcntl(ends[0], F_SETPIPE_SZ, MESSAGE / 4));
        break;
    case UNIX:
    case DATAGRAM:
        MUST(socketpair(AF_UNIX, channel == UNIX ? SOCK_STREAM : SOCK_DGRAM, 0, ends));
        set_option(ends[1], SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER);
        break;
    case TCP:
        open_tcp(ends);
        break;
    case PTY:
        cfmakeraw(&raw);
        MUST(openpty(&ends[0], &ends[1], NULL, &raw, NULL));
        break;
    case UNIX_LISTENER:
    case TCP_LISTENER:
        ends[0] = ends[1] = new_listener(channel == TCP_LISTENER ? AF_INET : AF_UNIX);
        break;
    case MEMORY_FILE:
        ends[1] = MUST(memfd_create("canary", 0));
        break;
    }
    probe->peer_fd = ends[0];
    probe->fd = ends[1];
}

/* Checks that `bytes` go on from `position` in the stream, and advances that. */
static void verify(struct probe *probe, const unsigned char *bytes, size_t size, size_t *position)
{
    for (size_t part; size; bytes += part, size -= part) {
        part = size < MESSAGE - *position ? size : MESSAGE - *position;
        probe->corrupt += memcmp(bytes, pattern + *position, part) != 0;
        *position = (*position + part) % MESSAGE;
    }
}

/* Sends the rest after a short count, as a careful program does. So the stream is corrupt only where a
 * count was wrong. */
static bool finish_message(int fd, ssize_t first)
{
    for (size_t at = moved(first); at < MESSAGE;)
        at += moved(write(fd, pattern + at, MESSAGE - at));
    return first == MESSAGE;
}

/* Partners. */

static void read_stream(struct probe *probe)
{
    ssize_t got = read(probe->peer_fd, probe->peer_buffer, SOCKET_BUFFER);
    verify(probe, probe->peer_buffer, moved(got), &probe->peer_position);
}

static void write_stream(struct probe *probe)
{
    finish_message(probe->peer_fd, 0);
}

enum { DROP = 8 };

static void drip_stream(struct probe *probe)
{
    size_t at = probe->peer_position;
    probe->peer_position = (at + moved(write(probe->peer_fd, pattern + at, DROP))) % MESSAGE;
    nap();
}
