#include "elf/mapping.h"

#include "base/compat.h"
#include "base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, MAX_FILE_MAPPINGS = 65536 };

/* A signal handler takes no argument of ours, so what it must know is global. */
static struct {
    struct {
        atomic_uintptr_t start, end;
    } files[MAX_FILE_MAPPINGS];
    atomic_size_t used; /* no later slot was ever taken */
    struct sigaction previous;
} guard;

size_t mapping_whole_pages(size_t size)
{
    return roundup(size, PAGE_BYTES);
}

static size_t reserved_size(size_t size)
{
    return mapping_whole_pages(size) + PAGE_BYTES;
}

/* Touching a page that its file has lost raises SIGBUS. With zeros in its place, the access succeeds. */
static void replace_lost_pages(int signal, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % PAGE_BYTES;
    for (size_t i = 0; i < guard.used && info->si_code == BUS_ADRERR; i++) {
        uintptr_t start = guard.files[i].start, end = guard.files[i].end, at = (uintptr_t)page;
        if (start && start <= at && at < end &&
            mmap(page, end - at, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
            errno = saved;
            return;
        }
    }
    sigaction(signal, &guard.previous, NULL);
    raise(signal);
}

/* Puts `replacement` in the slot that holds `start`. A free slot holds NULL. */
static bool replace_guarded(const void *start, struct bytes replacement)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (guard.used == 0 && !start) {
        struct sigaction action = {.sa_sigaction = replace_lost_pages, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &action, &guard.previous);
    }
    size_t slot = 0;
    while (slot < guard.used && guard.files[slot].start != (uintptr_t)start)
        slot++;
    if (slot == guard.used && !start && slot < MAX_FILE_MAPPINGS)
        guard.used++;
    bool found = slot < guard.used;
    if (found) {
        guard.files[slot].start = (uintptr_t)replacement.at;
        guard.files[slot].end = (uintptr_t)replacement.at + replacement.size;
    }
    pthread_mutex_unlock(&lock);
    return found;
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
        mmap((char *)mapping.at + room, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED &&
        replace_guarded(NULL, mapping))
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
    if (!mapping.at)
        return;
    replace_guarded(mapping.at, (struct bytes){0});
    munmap((void *)mapping.at, reserved_size(mapping.size));
}
