/* An io_uring with room for one request. */
#pragma once

#include <linux/io_uring.h>
#include <linux/time_types.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct ring {
    int fd;
    struct io_uring_params layout;
    char *queues;
    struct io_uring_sqe *slot;
};

static inline bool ring_open(struct ring *ring)
{
    *ring = (struct ring){0};
    ring->fd = (int)syscall(SYS_io_uring_setup, 1, &ring->layout);
    ring->queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, IORING_OFF_SQ_RING);
    ring->slot =
        mmap(NULL, sizeof *ring->slot, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, IORING_OFF_SQES);
    return ring->fd >= 0;
}

static inline long ring_submit_and_wait(struct ring *ring, struct io_uring_sqe request)
{
    *ring->slot = request;
    ++*(volatile unsigned *)(ring->queues + ring->layout.sq_off.tail);
    return syscall(SYS_io_uring_enter, ring->fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

static inline int ring_take_result(struct ring *ring)
{
    const struct io_uring_cqe *completions = (void *)(ring->queues + ring->layout.cq_off.cqes);
    volatile unsigned *head = (void *)(ring->queues + ring->layout.cq_off.head);
    int result = completions[*head % ring->layout.cq_entries].res;
    ++*head;
    return result;
}
