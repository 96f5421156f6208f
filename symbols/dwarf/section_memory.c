#include "symbols/dwarf/section_memory.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "symbols/worker/progress.h"

#include <sys/mman.h>

enum { WORTH_A_THREAD_BYTES = 64 << 10, USUAL_RATIO = 3, EVICTION_PERIOD_NS = 2 * NS_PER_MS };

size_t round_up_to_pages(size_t size)
{
    return roundup(size, (size_t)getpagesize());
}

static size_t with_final_page(size_t size)
{
    return round_up_to_pages(size) + getpagesize();
}

struct bytes section_memory_map(const struct elf_file *file, size_t room)
{
    size_t size = room + file->contents.size;
    unsigned char *start = mmap(NULL, with_final_page(size), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return (struct bytes){0};
    struct bytes memory = {.at = start, .size = size};
    if (mprotect(start, room, PROT_READ | PROT_WRITE) == 0 &&
        mmap(start + room, file->contents.size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file->fd, 0) !=
            MAP_FAILED)
        return memory;
    section_memory_unmap(memory);
    return (struct bytes){0};
}

void section_memory_unmap(struct bytes memory)
{
    if (memory.at)
        munmap((void *)memory.at, with_final_page(memory.size));
}

void evict_pages(struct bytes part)
{
    size_t page_bytes = getpagesize();
    part = bytes_from(part, -(uintptr_t)part.at % page_bytes);
    madvise((void *)part.at, part.size - part.size % page_bytes, MADV_DONTNEED);
}

struct bytes inflate_section(struct compressed_section section, const void *destination)
{
    struct bytes result = {.at = destination, .size = section.size};
    /* One call is far cheaper than a fault for each page; Linux before 5.14 refuses it. The header may lie,
     * so only the size of the stream tells how many pages to get. */
    madvise((void *)destination, MIN(result.size, USUAL_RATIO * section.stream.size), MADV_POPULATE_WRITE);
    bool done = compressed_section_inflate(&section, (void *)destination);
    evict_pages(section.stream);
    if (done)
        return result;
    evict_pages(result);
    return (struct bytes){0};
}

static void *run(void *argument)
{
    struct inflation *inflation = argument;
    inflation->result = inflate_section(inflation->section, inflation->result.at);
    return NULL;
}

/* The input is read once, from front to back, so what was read need not stay in memory beside the result. */
static void await_thread(const struct inflation *inflation)
{
    struct timespec deadline;
    clockid_t clock;
    uint64_t period_ns = EVICTION_PERIOD_NS, used_ns = 0;
    bool has_clock = pthread_getcpuclockid(inflation->thread, &clock) == 0;
    do {
        uint64_t before_ns = used_ns;
        used_ns = has_clock ? clock_ns(clock) : 0;
        /* If the thread is blocked on the file, our own wakings must not pass for progress with the front. */
        period_ns = used_ns == before_ns ? 2 * period_ns : EVICTION_PERIOD_NS;
        evict_pages(inflation->section.stream);
        deadline = ns_to_timespec(clock_ns(CLOCK_REALTIME) + period_ns);
    } while (pthread_timedjoin_np(inflation->thread, NULL, &deadline) == ETIMEDOUT);
}

void inflation_start(struct inflation *inflation, struct compressed_section section, const void *destination)
{
    *inflation = (struct inflation){.section = section, .result.at = destination};
    inflation->has_thread = section.stream.size >= WORTH_A_THREAD_BYTES &&
                            pthread_create(&inflation->thread, NULL, run, inflation) == 0;
    if (!inflation->has_thread) {
        run(inflation);
    } else if (naming_is_in_background()) {
        await_thread(inflation);
        inflation->has_thread = false;
    }
}

struct bytes inflation_end(struct inflation *inflation)
{
    if (inflation->has_thread)
        await_thread(inflation);
    struct bytes result = inflation->result;
    *inflation = (struct inflation){0};
    return result;
}
