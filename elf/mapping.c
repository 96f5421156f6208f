#include "elf/mapping.h"

#include "base/compat.h"
#include "base/memory.h"

#include <sys/mman.h>

enum { PAGE_BYTES = 4096 };

size_t mapping_whole_pages(size_t size)
{
    return roundup(size, PAGE_BYTES);
}

static size_t reserved_size(size_t size)
{
    return mapping_whole_pages(size) + PAGE_BYTES;
}

static struct bytes reserve(size_t size, int protection)
{
    void *memory = mmap(NULL, reserved_size(size), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? (struct bytes){0} : (struct bytes){.at = memory, .size = size};
}

struct bytes mapping_of_zeros(size_t size)
{
    return reserve(size, PROT_READ | PROT_WRITE);
}

struct bytes mapping_shrink(struct bytes zeros, size_t size)
{
    munmap((char *)zeros.at + reserved_size(size), reserved_size(zeros.size) - reserved_size(size));
    return (struct bytes){.at = zeros.at, .size = size};
}

struct bytes mapping_of_file(int fd, size_t size, size_t room)
{
    struct bytes mapping = reserve(room + size, PROT_READ);
    if (mapping.at && mprotect((void *)mapping.at, room, PROT_READ | PROT_WRITE) == 0 &&
        mmap((char *)mapping.at + room, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED)
        return mapping;
    mapping_release(mapping);
    return (struct bytes){0};
}

void mapping_populate(struct bytes zeros)
{
    /* Linux before 5.14 refuses, and the pages come as they are touched. */
    madvise((void *)zeros.at, zeros.size, MADV_POPULATE_WRITE);
}

void mapping_evict(struct bytes part)
{
    part = bytes_from(part, -(uintptr_t)part.at % PAGE_BYTES);
    madvise((void *)part.at, part.size - part.size % PAGE_BYTES, MADV_DONTNEED);
}

void mapping_release(struct bytes mapping)
{
    if (mapping.at)
        munmap((void *)mapping.at, reserved_size(mapping.size));
}
