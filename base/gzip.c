#include "base/gzip.h"

#include "base/memory.h"

#include <limits.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

/* Higher levels take several times as long on profiles, and save a few percent. */
enum { LEVEL = 2, WITH_GZIP_HEADER = 16 };

struct gzip {
    z_stream stream;
    FILE *out;
};

static void drain(struct gzip *gzip, int flush)
{
    unsigned char packed[1 << 14];
    do {
        gzip->stream.next_out = packed;
        gzip->stream.avail_out = sizeof packed;
        deflate(&gzip->stream, flush);
        fwrite(packed, 1, sizeof packed - gzip->stream.avail_out, gzip->out);
    } while (gzip->stream.avail_out == 0);
}

static ssize_t gzip_write(void *cookie, const char *bytes, size_t size)
{
    struct gzip *gzip = cookie;
    for (size_t done = 0; done < size; done += UINT_MAX) {
        gzip->stream.next_in = (const unsigned char *)bytes + done;
        gzip->stream.avail_in = (uInt)MIN(size - done, UINT_MAX);
        drain(gzip, Z_NO_FLUSH);
    }
    return (ssize_t)size;
}

static int gzip_close(void *cookie)
{
    struct gzip *gzip = cookie;
    drain(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);
    free(gzip);
    return 0;
}

FILE *gzip_open(FILE *out)
{
    struct gzip *gzip = NEW(struct gzip);
    gzip->out = out;
    FILE *stream = fopencookie(gzip, "w", (cookie_io_functions_t){.write = gzip_write, .close = gzip_close});
    /* Both fail only when memory runs out. */
    if (!stream || deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER, MAX_MEM_LEVEL,
                                Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
    return stream;
}
