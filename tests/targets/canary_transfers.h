/* Cases that move data: a stop makes them return early, with a short count. */
#pragma once

#include "canary_waits.h"

#include <linux/bpf.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

enum { PARTS = 4, BATCH = 4, LOW_WATER = 4 * DROP };

/* Uneven parts, one of them empty. */
static void split(unsigned char *bytes, struct iovec parts[PARTS])
{
    static const size_t ends[PARTS + 1] = {0, 1000, 1000, MESSAGE / 2 + 1, MESSAGE};
    for (int i = 0; i < PARTS; i++)
        parts[i] = (struct iovec){bytes + ends[i], ends[i + 1] - ends[i]};
}

/* A repair may borrow the program's vector, but must put it back. */
static void verify_parts(struct probe *probe, unsigned char *bytes, const struct iovec parts[PARTS])
{
    struct iovec original[PARTS];
    split(bytes, original);
    probe->corrupt += memcmp(parts, original, sizeof original) != 0;
}

static bool by_write(struct probe *probe)
{
    return finish_message(probe->fd, write(probe->fd, pattern, MESSAGE));
}

static bool by_send(struct probe *probe)
{
    return finish_message(probe->fd, send(probe->fd, pattern, MESSAGE, MSG_NOSIGNAL));
}

static bool by_writev(struct probe *probe)
{
    struct iovec parts[PARTS];
    split(pattern, parts);
    ssize_t sent = writev(probe->fd, parts, PARTS);
    verify_parts(probe, pattern, parts);
    return finish_message(probe->fd, sent);
}

static bool by_pwritev2(struct probe *probe)
{
    struct iovec parts[PARTS];
    split(pattern, parts);
    return finish_message(probe->fd, pwritev2(probe->fd, parts, PARTS, -1, 0));
}

static bool by_sendmsg(struct probe *probe)
{
    struct iovec parts[PARTS];
    split(pattern, parts);
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = PARTS};
    ssize_t sent = sendmsg(probe->fd, &message, 0);
    verify_parts(probe, pattern, parts);
    probe->corrupt += message.msg_iov != parts || message.msg_iovlen != PARTS;
    return finish_message(probe->fd, sent);
}

/* Equal pieces of `bytes`, a message each. */
static void batch_up(unsigned char *bytes, size_t piece, int count, struct mmsghdr *batch,
                     struct iovec *parts)
{
    for (int i = 0; i < count; i++) {
        parts[i] = (struct iovec){bytes + i * piece, piece};
        batch[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
}

static ssize_t batch_size(const struct mmsghdr *batch, int count)
{
    ssize_t size = 0;
    for (int i = 0; i < count; i++)
        size += batch[i].msg_len;
    return size;
}

static bool by_sendmmsg(struct probe *probe)
{
    enum { DATAGRAMS = MESSAGE / (SOCKET_BUFFER / 2) };
    struct mmsghdr batch[DATAGRAMS];
    struct iovec parts[DATAGRAMS];
    bool stream = probe->check->channel != DATAGRAM;
    int count = stream ? BATCH : DATAGRAMS;
    batch_up(pattern, MESSAGE / count, count, batch, parts);
    int first = sendmmsg(probe->fd, batch, count, 0);
    if (stream)
        return finish_message(probe->fd, batch_size(batch, first));
    for (int at = (int)moved(first); at < count;)
        at += (int)moved(sendmmsg(probe->fd, batch + at, count - at, 0));
    return first == count && batch_size(batch, count) == MESSAGE;
}

/* Longer than a message, so that a transfer which goes too far shows. */
static void open_source(struct probe *probe)
{
    probe->spare[0] = MUST(memfd_create("source", 0));
    finish_message(probe->spare[0], 0);
    MUST(ftruncate(probe->spare[0], 2 * MESSAGE));
}

static bool by_sendfile(struct probe *probe)
{
    off_t offset = 0;
    ssize_t sent = sendfile(probe->fd, probe->spare[0], &offset, MESSAGE);
    probe->corrupt += (size_t)offset != moved(sent);
    return finish_message(probe->fd, sent);
}

static bool by_sendfile_position(struct probe *probe)
{
    lseek(probe->spare[0], 0, SEEK_SET);
    ssize_t sent = sendfile(probe->fd, probe->spare[0], NULL, MESSAGE);
    probe->corrupt += (size_t)lseek(probe->spare[0], 0, SEEK_CUR) != moved(sent);
    return finish_message(probe->fd, sent);
}

static void open_source_and_null(struct probe *probe)
{
    open_source(probe);
    probe->fd = MUST(open("/dev/null", O_WRONLY));
}

static bool sendfile_whole(struct probe *probe)
{
    return sendfile(probe->fd, probe->spare[0], &(off_t){0}, MESSAGE) == MESSAGE;
}

static void *send_to_full_pipe(void *argument)
{
    struct probe *probe = argument;
    return (void *)sendfile(probe->fd, probe->spare[0], &(off_t){0}, MESSAGE);
}

/* Whether sendfile() waits for a pipe's reader, as it does before Linux 5.12. */
static void try_sendfile_to_pipe(struct probe *probe)
{
    pthread_t sender;
    void *sent;
    size_t got = 0;
    open_source(probe);
    pthread_create(&sender, NULL, send_to_full_pipe, probe);
    for (int bytes = 0; pthread_tryjoin_np(sender, &sent) != 0; nap())
        if (ioctl(probe->peer_fd, FIONREAD, &bytes) == 0 && bytes > 0)
            got += moved(read(probe->peer_fd, probe->peer_buffer, MESSAGE));
    while (got < (size_t)sent)
        got += moved(read(probe->peer_fd, probe->peer_buffer, MESSAGE));
    probe->handle = got == MESSAGE;
}

static bool sendfile_to_pipe(struct probe *probe)
{
    bool whole = finish_message(probe->fd, sendfile(probe->fd, probe->spare[0], &(off_t){0}, MESSAGE));
    /* The write() gives a careless tracer something to cut on either kind of kernel. */
    return whole == probe->handle && by_write(probe);
}

static void open_wide_pipe(struct probe *probe)
{
    MUST(pipe(probe->spare));
    MUST(fcntl(probe->spare[1], F_SETPIPE_SZ, MESSAGE));
}

static bool by_splice(struct probe *probe)
{
    finish_message(probe->spare[1], 0);
    ssize_t first = splice(probe->spare[0], NULL, probe->fd, NULL, MESSAGE, 0);
    for (size_t at = moved(first); at < MESSAGE;)
        at += moved(splice(probe->spare[0], NULL, probe->fd, NULL, MESSAGE - at, 0));
    return first == MESSAGE;
}

static bool by_copy_file_range(struct probe *probe)
{
    off_t from = 0, to = 0;
    size_t position = 0;
    MUST(ftruncate(probe->fd, 0));
    size_t copied = moved(copy_file_range(probe->spare[0], &from, probe->fd, &to, MESSAGE, 0));
    size_t found = moved(pread(probe->fd, probe->buffer, MESSAGE, 0));
    verify(probe, probe->buffer, found, &position);
    probe->corrupt += found != copied || (size_t)from != copied || (size_t)to != copied;
    return copied == MESSAGE;
}

static bool received(struct probe *probe, ssize_t got, ssize_t least)
{
    verify(probe, probe->buffer, moved(got), &probe->position);
    memset(probe->buffer, 0, moved(got));
    return got >= least;
}

static bool recv_all(struct probe *probe)
{
    return received(probe, recv(probe->fd, probe->buffer, MESSAGE, MSG_WAITALL), MESSAGE);
}

static bool recvmsg_all(struct probe *probe)
{
    struct iovec parts[PARTS];
    split(probe->buffer, parts);
    ssize_t got = recvmsg(probe->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = PARTS}, MSG_WAITALL);
    verify_parts(probe, probe->buffer, parts);
    return received(probe, got, MESSAGE);
}

static void set_low_water(struct probe *probe)
{
    if (probe->check->channel == PTY)
        set_terminal_wait(probe->fd, LOW_WATER, 0);
    else
        set_option(probe->fd, SOL_SOCKET, SO_RCVLOWAT, LOW_WATER);
}

static bool read_to_low_water(struct probe *probe)
{
    return received(probe, read(probe->fd, probe->buffer, 2 * LOW_WATER), LOW_WATER);
}

/* The kernel also keeps an interruption as the socket's error, which would fail the next attempt. */
static bool recvmmsg_all(struct probe *probe)
{
    struct mmsghdr batch[BATCH];
    struct iovec parts[BATCH];
    batch_up(probe->buffer, DROP, BATCH, batch, parts);
    return received(probe, batch_size(batch, recvmmsg(probe->fd, batch, BATCH, 0, NULL)), BATCH * DROP);
}

/* These never block: they are cut short on the CPU. */

static void open_zero(struct probe *probe)
{
    probe->fd = MUST(open("/dev/zero", O_RDONLY));
}

static void open_urandom(struct probe *probe)
{
    probe->fd = MUST(open("/dev/urandom", O_RDONLY));
}

/* Whether the count is whole, and true: the end of the buffer must have changed. */
static bool filled(struct probe *probe, ssize_t got)
{
    unsigned char *tail = probe->buffer + MESSAGE - 16;
    probe->corrupt += got == MESSAGE && memcmp(tail, pattern, 16) == 0;
    memcpy(tail, pattern, 16);
    return got == MESSAGE;
}

static bool fill_by_read(struct probe *probe)
{
    return filled(probe, read(probe->fd, probe->buffer, MESSAGE));
}

static bool fill_by_pread(struct probe *probe)
{
    return filled(probe, pread(probe->fd, probe->buffer, MESSAGE, 0));
}

static bool fill_by_readv(struct probe *probe)
{
    struct iovec parts[PARTS];
    split(probe->buffer, parts);
    return filled(probe, readv(probe->fd, parts, PARTS));
}

/* From 2.41, glibc's getrandom() need not enter the kernel. */
static bool fill_by_getrandom(struct probe *probe)
{
    return filled(probe, syscall(SYS_getrandom, probe->buffer, MESSAGE, 0));
}

/* The verifier looks for a signal at each instruction. */
static int load_program(void)
{
    enum { LENGTH = 2000 };
    struct bpf_insn program[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        program[i] =
            (struct bpf_insn){.code = i < LENGTH - 1 ? BPF_ALU64 | BPF_MOV | BPF_K : BPF_JMP | BPF_EXIT};
    union bpf_attr request = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                              .insn_cnt = LENGTH,
                              .insns = (uintptr_t)program,
                              .license = (uintptr_t) ""};
    return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request);
}

/* Before Linux 5.11, programs that are yet to be freed can use up the locked memory. */
static bool load_filter(struct probe *probe)
{
    int fd = load_program();
    (void)probe;
    return fd < 0 ? errno == EPERM : close(fd) == 0;
}

static bool has_bpf(void)
{
    return close(load_program()) == 0;
}
