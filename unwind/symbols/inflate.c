#include "unwind/symbols/inflate.h"

#include "base/memory.h"
#include "base/text.h"
#include "unwind/symbols/mapping.h"

#include <libdeflate.h>
#include <lzma.h>
#include <pthread.h>
#include <signal.h>
#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* A small file must not be able to claim all memory. Real sections shrink less than fiftyfold. */
#define MAX_INFLATED_BYTES (UINT64_C(8) << 30)
enum { MAX_RATIO = 1000, MAX_XZ_BYTES = 256 << 20, WORTH_A_THREAD_BYTES = 64 << 10 };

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

static struct bytes inflate_section(const struct elf_section *section)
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
    if (result.at && inflate_into(result, input, method))
        return result;
    mapping_release(result);
    return (struct bytes){0};
}

struct batch {
    struct inflation *jobs;
    size_t count;
};

static void *run_batch(void *argument)
{
    const struct batch *batch = argument;
    for (size_t i = 0; i < batch->count; i++)
        batch->jobs[i].result = inflate_section(batch->jobs[i].section);
    return NULL;
}

/* The helper takes none of the process's signals; SIGBUS is its own. */
static bool start_helper(pthread_t *thread, struct batch *batch)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = pthread_create(thread, NULL, run_batch, batch) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

void inflate_sections(struct inflation *jobs, size_t count)
{
    if (count == 0)
        return;
    struct batch first = {jobs, 1}, rest = {jobs + 1, count - 1};
    pthread_t helper;
    bool helped = jobs[0].section->stored.size >= WORTH_A_THREAD_BYTES && start_helper(&helper, &rest);
    run_batch(&first);
    if (helped)
        pthread_join(helper, NULL);
    else
        run_batch(&rest);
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
