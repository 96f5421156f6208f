#include "target/live/memory.h"

#include "arch/syscall.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timed_task.h"
#include "target/live/residency.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

/* Sandboxes refuse process_vm_readv more often than this file. */
static ssize_t read_through_proc(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -1 : pread(fd, buffer, size, (off_t)address);
}

size_t memory_read_blocking(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct iovec local = {buffer, size}, remote = {(void *)(address & ADDRESS_MASK), size};
    ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    if (got < 0 && errno != EFAULT && errno != ESRCH)
        got = read_through_proc(tid, address & ADDRESS_MASK, buffer, size);
    return got < 0 ? 0 : (size_t)got;
}

void memory_read_pieces(pid_t tid, struct memory_piece **pieces, size_t count)
{
    struct iovec local[MOST_PIECES], remote[MOST_PIECES];
    for (size_t i = 0; i < count; i++) {
        local[i] = (struct iovec){pieces[i]->buffer, pieces[i]->size};
        remote[i] = (struct iovec){(void *)(pieces[i]->address & ADDRESS_MASK), pieces[i]->size};
    }
    for (size_t i = 0; i < count; i++) {
        /* The call ends at the first range that fails. */
        ssize_t got = process_vm_readv(tid, local + i, count - i, remote + i, count - i, 0);
        for (; i < count && got >= (ssize_t)pieces[i]->size; got -= (ssize_t)pieces[i++]->size)
            pieces[i]->is_read = true;
        if (i < count)
            pieces[i]->is_read = memory_read_blocking(tid, pieces[i]->address, pieces[i]->buffer,
                                                      pieces[i]->size) == pieces[i]->size;
    }
}

size_t memory_read_resident(pid_t pid, pid_t tid, uint64_t address, void *buffer, size_t size)
{
    size_t page_size = (size_t)getpagesize(), before = address % page_size;
    size_t count = howmany(before + size, page_size), present = 0;
    SCOPED(free_memory) bool *resident = allocate(count, sizeof *resident);
    pages_resident(pid, tid, address, count, resident);
    while (present < count && resident[present])
        present++;
    return memory_read_blocking(tid, address, buffer, MIN(size, excess(present * page_size, before)));
}

struct memory_request {
    pid_t pid, tid;
    uint64_t address;
    size_t size;
    void *bytes;
};

/* Our exit can end a wait for the mmap lock in pagemap, but not one in process_vm_readv(). False if the task
 * has been given up meanwhile. */
static bool await_mmap_lock(pid_t pid, pid_t tid, uint64_t address)
{
    pages_resident(pid, tid, address, 1, &(bool){0});
    return !timed_task_is_abandoned();
}

static void read_requested(void *data)
{
    struct memory_request *request = data;
    if (!await_mmap_lock(request->pid, request->tid, request->address))
        return;
    request->bytes = reallocate(NULL, request->size, 1);
    request->size = memory_read_blocking(request->tid, request->address, request->bytes, request->size);
}

static void discard_bytes(void *data)
{
    free(((struct memory_request *)data)->bytes);
}

size_t memory_read_within(uint64_t timeout_ns, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                          size_t size)
{
    struct memory_request request = {pid, tid, address, size, NULL};
    struct timed_task task = {read_requested, discard_bytes, pid, tid, timeout_ns};
    if (size == 0 || !timed_task_run(&task, &request, sizeof request))
        return 0;
    memcpy(buffer, request.bytes, request.size);
    free(request.bytes);
    return request.size;
}

struct pieces_request {
    struct memory_request whole; /* has the bytes of all */
    size_t count;
    struct memory_piece pieces[MOST_PIECES];
};

static void read_requested_pieces(void *data)
{
    struct pieces_request *request = data;
    struct memory_piece *pieces[MOST_PIECES];
    if (!await_mmap_lock(request->whole.pid, request->whole.tid, request->whole.address))
        return;
    char *next = request->whole.bytes = reallocate(NULL, request->whole.size, 1);
    for (size_t i = 0; i < request->count; next += request->pieces[i++].size) {
        pieces[i] = &request->pieces[i];
        pieces[i]->buffer = next;
    }
    memory_read_pieces(request->whole.tid, pieces, request->count);
}

void memory_read_pieces_within(uint64_t timeout_ns, pid_t pid, pid_t tid, struct memory_piece *pieces,
                               size_t count)
{
    struct timed_task task = {read_requested_pieces, discard_bytes, pid, tid, timeout_ns};
    struct pieces_request request;
    for (; count > 0; pieces += request.count, count -= request.count) {
        request.whole = (struct memory_request){pid, tid, .address = pieces->address};
        request.count = MIN(count, MOST_PIECES);
        for (size_t i = 0; i < request.count; i++) {
            request.pieces[i] = pieces[i];
            request.whole.size += pieces[i].size;
        }
        bool is_done = timed_task_run(
            &task, &request, offsetof(struct pieces_request, pieces) + request.count * sizeof *pieces);
        for (size_t i = 0; i < request.count; i++)
            if ((pieces[i].is_read = is_done && request.pieces[i].is_read))
                memcpy(pieces[i].buffer, request.pieces[i].buffer, pieces[i].size);
        if (is_done)
            free(request.whole.bytes);
    }
}

bool memory_write_held(pid_t tid, uint64_t address, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word;
        memcpy(&word, (const char *)data + at, sizeof word);
        if (ptrace(PTRACE_POKEDATA, tid, address + at, word) < 0)
            return false;
    }
    return true;
}
