#include "symbols/dwarf/paged_section.h"

#include "base/clock.h"
#include "base/memory.h"
#include "symbols/dwarf/section_memory.h"

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <zlib.h>

enum { WORTH_PAGING_BYTES = 16 << 20 };
/* Each block can become a mapping, of which a process may have 65,000. A checkpoint takes 40 KB. */
enum { LEAST_BLOCK_BYTES = 64 << 10, MOST_BLOCKS = 4096, BLOCKS_PER_CHECKPOINT = 16 };

struct paged_section {
    struct paged_section *next;
    struct compressed_section compressed;
    unsigned char *start;
    size_t block_bytes, dropped_bytes;
    unsigned char *skipped; /* takes the blocks between a checkpoint and the one that is wanted */
    z_stream stream, checkpoints[MOST_BLOCKS / BLOCKS_PER_CHECKPOINT];
    size_t next_block, checkpoint_count;
    uint32_t checksums[MOST_BLOCKS]; /* at each block's end: the file may be written over later */
    bool is_damaged, is_verified;
};

static struct paged_section *sections;
static struct sigaction other_faults;

bool section_is_worth_paging(struct compressed_section section)
{
    return section.method == ELFCOMPRESS_ZLIB && section.size >= WORTH_PAGING_BYTES;
}

static size_t size_of_block(const struct paged_section *paged, size_t block)
{
    return MIN(paged->block_bytes, paged->compressed.size - block * paged->block_bytes);
}

static size_t block_count(const struct paged_section *paged)
{
    return howmany(paged->compressed.size, paged->block_bytes);
}

static void inflate_next_block(struct paged_section *paged, unsigned char *destination)
{
    z_stream *stream = &paged->stream;
    struct bytes input = paged->compressed.stream;
    size_t block = paged->next_block++;
    if (block % BLOCKS_PER_CHECKPOINT == 0)
        evict_pages(input);
    if (block == paged->checkpoint_count * BLOCKS_PER_CHECKPOINT)
        paged->is_damaged |= inflateCopy(&paged->checkpoints[paged->checkpoint_count++], stream) != Z_OK;
    stream->avail_in = (uInt)MIN(input.at + input.size - stream->next_in, UINT_MAX);
    stream->next_out = destination;
    stream->avail_out = (uInt)size_of_block(paged, block);
    bool is_last = paged->next_block == block_count(paged);
    int status = inflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH);
    paged->is_damaged |= status != (is_last ? Z_STREAM_END : Z_OK) || stream->avail_out > 0 ||
                         (paged->is_verified && paged->checksums[block] != stream->adler);
    paged->checksums[block] = (uint32_t)stream->adler;
}

/* Makes `block` the next one, and gives whether the stream is sound so far. */
static bool seek(struct paged_section *paged, size_t block)
{
    size_t checkpoint = MIN(block / BLOCKS_PER_CHECKPOINT, excess(paged->checkpoint_count, 1));
    if (!paged->is_damaged &&
        (paged->next_block > block || paged->next_block < checkpoint * BLOCKS_PER_CHECKPOINT)) {
        inflateEnd(&paged->stream);
        paged->is_damaged = inflateCopy(&paged->stream, &paged->checkpoints[checkpoint]) != Z_OK;
        paged->next_block = checkpoint * BLOCKS_PER_CHECKPOINT;
    }
    while (!paged->is_damaged && paged->next_block < block)
        inflate_next_block(paged, paged->skipped);
    return !paged->is_damaged;
}

/* Behind damage that the verification will report, blocks read as zeros. Later damage can only be a crash. */
static bool fill_block_at(struct paged_section *paged, uintptr_t address)
{
    size_t offset = address - (uintptr_t)paged->start, block = offset / paged->block_bytes;
    if (offset >= round_up_to_pages(paged->compressed.size))
        return false;
    unsigned char *destination = paged->start + block * paged->block_bytes;
    if (mprotect(destination, size_of_block(paged, block), PROT_READ | PROT_WRITE) < 0)
        return false;
    if (seek(paged, block))
        inflate_next_block(paged, destination);
    return !(paged->is_damaged && paged->is_verified);
}

/* It may allocate, since the allocator never reads a section. */
static void handle_fault(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    struct paged_section *paged = info->si_code == SEGV_ACCERR ? sections : NULL;
    while (paged && !fill_block_at(paged, (uintptr_t)info->si_addr))
        paged = paged->next;
    if (!paged) {
        sigaction(signal_number, &other_faults, NULL);
        raise(signal_number);
    }
    errno = saved_errno;
}

static void catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGSEGV);
    sigaction(SIGSEGV, &action, &other_faults);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

struct paged_section *paged_section_create(struct compressed_section section, const void *destination)
{
    struct paged_section *paged = NEW(struct paged_section);
    paged->compressed = section;
    paged->start = (unsigned char *)destination;
    paged->block_bytes = round_up_to_pages(MAX(LEAST_BLOCK_BYTES, howmany(section.size, MOST_BLOCKS)));
    paged->skipped = allocate(paged->block_bytes, 1);
    paged->stream.next_in = (Bytef *)section.stream.at;
    paged->is_damaged =
        inflateInit(&paged->stream) != Z_OK || mprotect(paged->start, section.size, PROT_NONE) < 0;
    if (!sections)
        catch_faults();
    paged->next = sections;
    return sections = paged;
}

void paged_section_destroy(struct paged_section *paged)
{
    if (!paged)
        return;
    struct paged_section **link = &sections;
    while (*link != paged)
        link = &(*link)->next;
    *link = paged->next;
    if (!sections)
        sigaction(SIGSEGV, &other_faults, NULL);
    for (size_t i = 0; i < paged->checkpoint_count; i++)
        inflateEnd(&paged->checkpoints[i]);
    inflateEnd(&paged->stream);
    free(paged->skipped);
    free(paged);
}

void paged_section_drop_before(struct paged_section *paged, size_t offset)
{
    size_t end = offset - offset % paged->block_bytes;
    struct bytes passed = {.at = paged->start + paged->dropped_bytes,
                           .size = excess(end, paged->dropped_bytes)};
    if (passed.size > 0 && mprotect((void *)passed.at, passed.size, PROT_NONE) == 0)
        evict_pages(passed);
    paged->dropped_bytes += passed.size;
}

bool paged_section_verify(struct paged_section *paged)
{
    return paged->is_verified = seek(paged, block_count(paged));
}
