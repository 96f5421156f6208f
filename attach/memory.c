#include "attach/memory.h"

#include "base/scope.h"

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

size_t memory_read(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct iovec local = {buffer, size}, remote = {(void *)address, size};
    ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    if (got < 0 && errno != EFAULT && errno != ESRCH)
        got = read_through_proc(tid, address, buffer, size);
    return got < 0 ? 0 : (size_t)got;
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
