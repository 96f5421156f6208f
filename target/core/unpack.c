#include "target/core/unpack.h"

#include "base/bytes.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <elf.h>
#include <fcntl.h>
#include <lz4frame.h>
#include <lzma.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <zlib.h>
#include <zstd.h>

enum { BUFFER_BYTES = 256 << 10, HOLE_BYTES = 4096, MAX_XZ_MEMORY_BYTES = 256 << 20 };

/* A service may be writing to the same disk, so a part of its free space is never taken. */
enum { SPARED_PART = 10, MOST_SPARED_BYTES = 1 << 30 };

struct decoder {
    ZSTD_DStream *zstd;
    lzma_stream xz;
    LZ4F_dctx *lz4;
    z_stream gzip;
};

struct output {
    unsigned char *at;
    size_t size; /* of the room that is left */
};

/* Each takes some of the input and fills some of the output. False for damaged data. */
typedef bool decode_step(struct decoder *decoder, struct bytes *input, struct output *output);

static void advance(struct bytes *input, size_t taken, struct output *output, size_t made)
{
    bytes_take(input, taken);
    *output = (struct output){output->at + made, output->size - made};
}

static bool step_zstd(struct decoder *decoder, struct bytes *input, struct output *output)
{
    decoder->zstd = decoder->zstd ?: ZSTD_createDStream();
    ZSTD_inBuffer in = {input->at, input->size, 0};
    ZSTD_outBuffer out = {output->at, output->size, 0};
    bool is_sound = decoder->zstd && !ZSTD_isError(ZSTD_decompressStream(decoder->zstd, &out, &in));
    advance(input, in.pos, output, out.pos);
    return is_sound;
}

static bool step_xz(struct decoder *decoder, struct bytes *input, struct output *output)
{
    lzma_stream *stream = &decoder->xz;
    if (!stream->internal && lzma_stream_decoder(stream, MAX_XZ_MEMORY_BYTES, LZMA_CONCATENATED) != LZMA_OK)
        return false;
    stream->next_in = input->at;
    stream->avail_in = input->size;
    stream->next_out = output->at;
    stream->avail_out = output->size;
    lzma_ret status = lzma_code(stream, LZMA_RUN);
    advance(input, input->size - stream->avail_in, output, output->size - stream->avail_out);
    return status == LZMA_OK || status == LZMA_BUF_ERROR;
}

static bool step_lz4(struct decoder *decoder, struct bytes *input, struct output *output)
{
    size_t taken = input->size, made = output->size;
    if ((!decoder->lz4 && LZ4F_isError(LZ4F_createDecompressionContext(&decoder->lz4, LZ4F_VERSION))) ||
        LZ4F_isError(LZ4F_decompress(decoder->lz4, output->at, &made, input->at, &taken, NULL)))
        return false;
    advance(input, taken, output, made);
    return true;
}

static bool step_gzip(struct decoder *decoder, struct bytes *input, struct output *output)
{
    enum { WITH_GZIP_HEADER = 16 };
    z_stream *stream = &decoder->gzip;
    if (!stream->state && inflateInit2(stream, MAX_WBITS + WITH_GZIP_HEADER) != Z_OK)
        return false;
    stream->next_in = (unsigned char *)input->at;
    stream->avail_in = (unsigned)input->size;
    stream->next_out = output->at;
    stream->avail_out = (unsigned)output->size;
    int status = inflate(stream, Z_NO_FLUSH);
    advance(input, input->size - stream->avail_in, output, output->size - stream->avail_out);
    return status == Z_STREAM_END ? inflateReset(stream) == Z_OK : status == Z_OK || status == Z_BUF_ERROR;
}

static bool step_plain(struct decoder *decoder, struct bytes *input, struct output *output)
{
    (void)decoder;
    size_t size = MIN(input->size, output->size);
    memcpy(output->at, input->at, size);
    advance(input, size, output, size);
    return true;
}

static void decoder_clear(struct decoder *decoder)
{
    ZSTD_freeDStream(decoder->zstd);
    lzma_end(&decoder->xz);
    LZ4F_freeDecompressionContext(decoder->lz4);
    inflateEnd(&decoder->gzip);
}

static const struct packing {
    const char *magic, *name;
    decode_step *step;
} packings[] = {
    {"\x28\xb5\x2f\xfd", "zstd", step_zstd},
    {"\xfd\x37zXZ", "xz", step_xz},
    {"\x04\x22\x4d\x18", "lz4", step_lz4},
    {"\x1f\x8b", "gzip", step_gzip},
    {"", "plain", step_plain},
};

static bool begins_with(struct bytes bytes, const char *magic)
{
    return bytes_equal(bytes_slice(bytes, 0, strlen(magic)), bytes_of_text(magic));
}

static const struct packing *packing_of(struct bytes start)
{
    const struct packing *packing = packings;
    while (!begins_with(start, packing->magic))
        packing++;
    return packing;
}

/* /tmp is often in memory. */
static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

/* Overlays before Linux 6.10 have no O_TMPFILE. */
static int open_temporary_file(void)
{
    SCOPED(free_memory) char *path = text_format("%s/stakeout-core-XXXXXX", temporary_folder());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static bool is_zero(const unsigned char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static bool write_all(int fd, const unsigned char *bytes, size_t size, uint64_t offset)
{
    for (ssize_t written; size > 0; bytes += written, size -= (size_t)written, offset += (uint64_t)written)
        if ((written = pwrite(fd, bytes, size, (off_t)offset)) <= 0)
            return false;
    return true;
}

/* Most of a core is pages that were never touched. */
static bool write_with_holes(int fd, struct bytes bytes, uint64_t offset)
{
    size_t start = 0;
    for (size_t at = 0, size; at < bytes.size; at += size) {
        size = MIN(HOLE_BYTES, bytes.size - at);
        if (!is_zero(bytes.at + at, size))
            continue;
        if (!write_all(fd, bytes.at + start, at - start, offset + start))
            return false;
        start = at + size;
    }
    return write_all(fd, bytes.at + start, bytes.size - start, offset + start);
}

struct unpacking {
    const char *name;
    int from, to;
    unsigned char *read, *decoded; /* BUFFER_BYTES each */
    struct bytes input;
    struct decoder decoder;
};

static void unpacking_clear(struct unpacking *unpacking)
{
    close_fd(&unpacking->to);
    free(unpacking->read);
    free(unpacking->decoded);
    decoder_clear(&unpacking->decoder);
}

/* Fills the buffer, unless the input ends. */
static bool read_input(struct unpacking *unpacking, struct error *err)
{
    size_t size = 0;
    for (ssize_t got = 1; got > 0 && size < BUFFER_BYTES; size += (size_t)got) {
        got = TEMP_FAILURE_RETRY(read(unpacking->from, unpacking->read + size, BUFFER_BYTES - size));
        if (got < 0)
            return fail_errno(err, "cannot read %s", unpacking->name);
    }
    unpacking->input = (struct bytes){.at = unpacking->read, .size = size};
    return true;
}

/* Likewise. */
static bool decode(struct unpacking *unpacking, const struct packing *packing, struct bytes *decoded,
                   struct error *err)
{
    struct output output = {unpacking->decoded, BUFFER_BYTES};
    for (bool has_advanced = true; has_advanced && output.size > 0;) {
        if (unpacking->input.size == 0 && !read_input(unpacking, err))
            return false;
        size_t before = unpacking->input.size + output.size;
        if (!packing->step(&unpacking->decoder, &unpacking->input, &output))
            return fail(err, "%s is damaged: its %s data cannot be unpacked", unpacking->name, packing->name);
        has_advanced = unpacking->input.size + output.size < before;
    }
    *decoded = (struct bytes){.at = unpacking->decoded, .size = BUFFER_BYTES - output.size};
    return true;
}

static bool fail_to_store(const char *name, struct error *err)
{
    fail_errno(err, "cannot unpack %s into %s", name, temporary_folder());
    return fail_hint(err, "point TMPDIR at a folder with room for the unpacked core");
}

static uint64_t free_bytes(int fd)
{
    struct statvfs system;
    return fstatvfs(fd, &system) == 0 ? (uint64_t)system.f_bavail * system.f_frsize : 0;
}

static bool has_room(int fd, uint64_t spared_bytes)
{
    bool has_enough = free_bytes(fd) >= spared_bytes;
    errno = ENOSPC;
    return has_enough;
}

static bool copy_decoded(struct unpacking *unpacking, const struct packing *packing, struct error *err)
{
    uint64_t size = 0, spared_bytes = free_bytes(unpacking->to) / SPARED_PART;
    spared_bytes = MIN(spared_bytes, MOST_SPARED_BYTES);
    for (bool goes_on = true; goes_on;) {
        struct bytes decoded = {0};
        if (!decode(unpacking, packing, &decoded, err))
            return false;
        if (!has_room(unpacking->to, spared_bytes) || !write_with_holes(unpacking->to, decoded, size))
            return fail_to_store(unpacking->name, err);
        goes_on = decoded.size == BUFFER_BYTES && (size > 0 || begins_with(decoded, ELFMAG));
        size += decoded.size;
    }
    return ftruncate(unpacking->to, (off_t)size) == 0 || fail_to_store(unpacking->name, err);
}

int core_unpack(int fd, const char *name, struct error *err)
{
    SCOPED(unpacking_clear)
    struct unpacking unpacking = {name, fd, .to = -1, .read = reallocate(NULL, BUFFER_BYTES, 1),
                                  .decoded = reallocate(NULL, BUFFER_BYTES, 1)};
    if (!read_input(&unpacking, err))
        return -1;
    const struct packing *packing = packing_of(unpacking.input);
    struct stat status;
    bool is_ready = packing->step == step_plain && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    unpacking.to = is_ready ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : open_temporary_file();
    if (unpacking.to < 0)
        fail_to_store(name, err);
    else if (is_ready || copy_decoded(&unpacking, packing, err))
        return take_fd(&unpacking.to);
    return -1;
}
