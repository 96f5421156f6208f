#include "arch/libc_thread.h"

#include "base/memory.h"

#include <string.h>

enum { TID_OFFSET = 0x2d0 };

/* Which field a joiner waits on depends on the version. The structure begins with two pointers to itself. */
pid_t arch_glibc_thread_around(const unsigned char bytes[GLIBC_THREAD_REACH], uint64_t address)
{
    enum { ALIGNMENT = 64 };
    uint64_t first = address + GLIBC_BYTES_FROM_FUTEX - GLIBC_THREAD_REACH, head[3];
    for (uint64_t start = (address - TID_OFFSET) & -(uint64_t)ALIGNMENT; start >= first; start -= ALIGNMENT) {
        memcpy(head, bytes + (start - first), sizeof head);
        if (head[0] == start && head[2] == start) {
            pid_t tid;
            memcpy(&tid, bytes + (start - first) + TID_OFFSET, sizeof tid);
            return MAX(tid, 0);
        }
    }
    return 0;
}

size_t arch_libc_tid_offset(const uint64_t head[LIBC_THREAD_HEAD_WORDS], uint64_t pthread)
{
    return head[0] != pthread ? 0 : head[2] == pthread ? TID_OFFSET : MUSL_TID_OFFSET;
}

uint64_t arch_libc_thread_of(uint64_t thread_pointer, UNUSED struct bytes below)
{
    return thread_pointer;
}
