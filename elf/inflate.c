#include "elf/inflate.h"

#include "base/clock.h"
#include "base/inflation_limit.h"
#include "elf/mapping.h"

#include <errno.h>
#include <inttypes.h>
#include <lzma.h>

enum { MIB = 1 << 20, MAX_XZ_DICTIONARY_BYTES = 256 * MIB, WORTH_A_THREAD_BYTES = 64 << 10 };
enum { USUAL_RATIO = 3, EVICTION_PERIOD_NS = 2 * NS_PER_MS };

static bool fail_too_large(uint64_t limit, struct error *err)
{
    return fail(err, "it inflates to more than %" PRIu64 " MiB, the limit for its size", limit / MIB);
}

bool inflation_is_allowed(const struct elf_image *file, const struct elf_section *const *sections,
                          size_t count, struct error *err)
{
    uint64_t stored = 0, claimed = 0;
    for (size_t i = 0; i < count; i++) {
        const struct elf_section *section = sections[i];
        if (section && section_is_compressed(section->name, section->header.sh_flags)) {
            stored += section->stored.size;
            uint64_t size = compressed_section_read(section->stored, section->header.sh_flags).size;
            claimed += MIN(size, UINT64_MAX - claimed);
        }
    }
    /* Sections can overlap. */
    uint64_t limit = inflation_limit(MIN(stored, file->contents.size));
    return claimed <= limit || fail_too_large(limit, err);
}

struct bytes inflate_section(struct compressed_section section, const void *destination)
{
    struct bytes result = {.at = destination, .size = section.size};
    /* The header may lie, so only the size of the stream tells how many pages to get in advance. */
    mapping_populate(bytes_slice(result, 0, MIN(result.size, USUAL_RATIO * section.stream.size)));
    bool done = compressed_section_inflate(&section, (void *)destination);
    mapping_evict(section.stream);
    if (done)
        return result;
    mapping_evict(result);
    return (struct bytes){0};
}

static void *run(void *argument)
{
    struct inflation *inflation = argument;
    inflation->result = inflate_section(inflation->section, inflation->result.at);
    return NULL;
}

void inflation_start(struct inflation *inflation, struct compressed_section section, const void *destination)
{
    *inflation = (struct inflation){.section = section, .result.at = destination};
    inflation->has_thread = section.stream.size >= WORTH_A_THREAD_BYTES &&
                            pthread_create(&inflation->thread, NULL, run, inflation) == 0;
}

/* The input is read once, from front to back, so what was read need not stay in memory beside the result. */
static void await_thread(const struct inflation *inflation)
{
    struct timespec deadline;
    do {
        mapping_evict(inflation->section.stream);
        deadline = ns_to_timespec(clock_ns(CLOCK_REALTIME) + EVICTION_PERIOD_NS);
    } while (pthread_timedjoin_np(inflation->thread, NULL, &deadline) == ETIMEDOUT);
}

struct bytes inflation_end(struct inflation *inflation)
{
    if (inflation->has_thread)
        await_thread(inflation);
    else
        run(inflation);
    struct bytes result = inflation->result;
    *inflation = (struct inflation){0};
    return result;
}

struct bytes inflate_xz(struct bytes compressed, struct error *err)
{
    /* Pages that are never written cost nothing, in the mapping and in liblzma's dictionary. */
    struct bytes room = mapping_of_zeros(inflation_limit(compressed.size));
    if (!room.at) {
        fail_errno(err, "no memory to inflate it");
        return room;
    }
    uint64_t memory_limit = MAX_XZ_DICTIONARY_BYTES;
    size_t read = 0, written = 0;
    lzma_ret status = lzma_stream_buffer_decode(&memory_limit, 0, NULL, compressed.at, &read, compressed.size,
                                                (uint8_t *)room.at, &written, room.size);
    if (status == LZMA_OK)
        return mapping_shrink(room, written);
    if (status == LZMA_BUF_ERROR)
        fail_too_large(room.size, err);
    else
        fail(err, "its compressed data is damaged");
    mapping_release(room);
    return (struct bytes){0};
}
