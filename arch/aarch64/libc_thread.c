/* Both libraries keep their structure just below the thread pointer. Its size depends on the version. */
#include "arch/libc_thread.h"

#include "base/memory.h"

#include <string.h>

/* glibc's structure has no pointer to itself here. After the id comes the head of the robust list, whose
 * layout is the kernel's, and which says how far a mutex's word is from its link. */
enum { TID_OFFSET = 0xd0, ROBUST_LIST_OFFSET = 0xe0, MUTEX_WORD_FROM_LINK = -32, GLIBC_ALIGNMENT = 16 };
enum { LEAST_MUSL_BYTES = 160 };

static uint64_t word_at(const unsigned char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static bool is_glibc_thread(const unsigned char *start)
{
    return word_at(start + ROBUST_LIST_OFFSET) != 0 &&
           (int64_t)word_at(start + ROBUST_LIST_OFFSET + WORD_BYTES) == MUTEX_WORD_FROM_LINK;
}

/* Which field a joiner waits on depends on the version. */
pid_t arch_glibc_thread_around(const unsigned char bytes[GLIBC_THREAD_REACH], uint64_t address)
{
    uint64_t first = address + GLIBC_BYTES_FROM_FUTEX - GLIBC_THREAD_REACH;
    for (uint64_t start = (address - TID_OFFSET) & -(uint64_t)GLIBC_ALIGNMENT;
         start - first < GLIBC_THREAD_REACH; start -= GLIBC_ALIGNMENT)
        if (is_glibc_thread(bytes + (start - first)))
            return MAX((pid_t)word_at(bytes + (start - first) + TID_OFFSET), 0);
    return 0;
}

size_t arch_libc_tid_offset(const uint64_t head[LIBC_THREAD_HEAD_WORDS], uint64_t pthread)
{
    return head[0] == pthread                             ? MUSL_TID_OFFSET
           : is_glibc_thread((const unsigned char *)head) ? TID_OFFSET
                                                          : 0;
}

uint64_t arch_libc_thread_of(uint64_t thread_pointer, struct bytes below)
{
    for (size_t distance = WORD_BYTES; distance <= below.size; distance += WORD_BYTES) {
        const unsigned char *start = below.at + below.size - distance;
        /* musl's structure is smaller than the head of glibc's, and points to itself. */
        if (distance < LIBC_THREAD_HEAD_WORDS * sizeof(uint64_t)
                ? word_at(start) == thread_pointer - distance && distance > LEAST_MUSL_BYTES
                : is_glibc_thread(start))
            return thread_pointer - distance;
    }
    return 0;
}
