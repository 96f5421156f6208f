#include "arch/libc_thread.h"

#include "base/memory.h"

#include <string.h>

/* Which field a joiner waits on depends on the version. The structure begins with two pointers to itself. */
pid_t arch_glibc_thread_around(const unsigned char bytes[GLIBC_THREAD_REACH], uint64_t address)
{
    enum { ALIGNMENT = 64, TID_OFFSET = 0x2d0 };
    uint64_t first = address + sizeof(pid_t) - GLIBC_THREAD_REACH, head[3];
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
