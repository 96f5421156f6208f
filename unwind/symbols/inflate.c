#include "unwind/symbols/inflate.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "unwind/symbols/mapping.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <signal.h>
#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* A small file must not be able to claim all memory. Real sections shrink less than fiftyfold. */
#define MAX_INFLATED_BYTES (UINT64_C(8) << 30)
enum { MAX_RATIO = 1000, MAX_XZ_BYTES = 256 << 20, WORTH_A_THREAD_BYTES = 64 << 10 };
enum { EVICTION_PERIOD_NS = 2 * NS_PER_MS };

bool section_is_compressed(const struct elf_section *section)
{
    return section->header.sh_flags & SHF_COMPRESSED || text_starts_with(section->name, ".zdebug");
}

static bool inflate_into(struct bytes result, struct bytes input, uint64_t method)
{
    if (method == ELFCOMPRESS_ZSTD)
        return ZSTD_decompress((void *)result.at, result.size, input.at, input.size) == result.size;
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool done = state && method == ELFCOMPRESS_ZLIB &&
                libdeflate_zlib_decompress(state, input.at, input.size, (void *)result.at, result.size,
                                           NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return done;
}

struct bytes inflate_section(const struct elf_section *section)
{
    struct bytes input = section->stored;
    uint64_t method = ELFCOMPRESS_ZLIB, size;
    if (section->header.sh_flags & SHF_COMPRESSED) {
        struct bytes header = bytes_take(&input, sizeof(Elf64_Chdr));
        method = bytes_number_at(header, offsetof(Elf64_Chdr, ch_type), sizeof(Elf64_Word));
        size = bytes_number_at(header, offsetof(Elf64_Chdr, ch_size), sizeof(Elf64_Xword));
    } else {
        bytes_take(&input, strlen("ZLIB"));
        size = __builtin_bswap64(bytes_unsigned(&input, sizeof size));
    }
    if (size == 0 || size > MAX_INFLATED_BYTES || size / MAX_RATIO >= input.size)
        return (struct bytes){0};
    struct bytes result = mapping_of_zeros(size);
    mapping_populate(result);
    bool done = result.at && inflate_into(result, input, method);
    mapping_evict(input);
    if (done)
        return result;
    mapping_release(result);
    return (struct bytes){0};
}

static void *run(void *argument)
{
    struct inflation *inflation = argument;
    inflation->result = inflate_section(inflation->section);
    return NULL;
}

void inflation_start(struct inflation *inflation, const struct elf_section *section)
{
    *inflation = (struct inflation){.section = section};
    if (section->stored.size < WORTH_A_THREAD_BYTES)
        return;
    /* The thread takes none of the process's signals; a SIGBUS would be its own. */
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    inflation->has_thread = pthread_create(&inflation->thread, NULL, run, inflation) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* The input is read once, from front to back, so what was read need not stay in memory beside the result. */
static void await_thread(const struct inflation *inflation)
{
    struct timespec deadline;
    do {
        mapping_evict(inflation->section->stored);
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

struct bytes inflate_xz(struct bytes compressed)
{
    /* Pages of the mapping that are never written cost nothing. */
    struct bytes result = mapping_of_zeros(MIN(compressed.size * MAX_RATIO, (size_t)MAX_XZ_BYTES));
    uint64_t memory_limit = MAX_XZ_BYTES;
    size_t read = 0, written = 0;
    if (result.at && lzma_stream_buffer_decode(&memory_limit, 0, NULL, compressed.at, &read, compressed.size,
                                               (uint8_t *)result.at, &written, result.size) == LZMA_OK)
        return result;
    mapping_release(result);
    return (struct bytes){0};
}
