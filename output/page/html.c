/* The page, as the build put it together, and then the profile: compressed, and in base64, so that no name
 * from a target ever meets the browser's parser. */
#include "output/writers.h"

#include "base/compression.h"
#include "base/scope.h"
#include "output/page/data.h"

__asm__(".pushsection .rodata\n"
        "page_text: .incbin \"" PAGE_PATH "\"\n"
        ".byte 0\n"
        ".popsection");
__attribute__((visibility("hidden"))) extern const char page_text[];

/* In short lines, which survive mail. Browsers need no padding. */
static void write_base64(FILE *out, const unsigned char *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    enum { LINE_BITS = 6 * 960 };
    for (size_t bit = 0; bit < 8 * size; bit += 6) {
        size_t at = bit / 8;
        unsigned pair = (unsigned)bytes[at] << 8 | (at + 1 < size ? bytes[at + 1] : 0);
        if (bit % LINE_BITS == 0)
            fputc_unlocked('\n', out);
        fputc_unlocked(digits[pair >> (10 - bit % 8) & 0x3f], out);
    }
}

bool html_write(FILE *out, const struct report *report, struct error *err)
{
    struct text_stream stream;
    bool written = page_write_data(text_stream_open(&stream), report, err);
    size_t size;
    SCOPED(free_memory) unsigned char *packed = gzip_from_stream(&stream, &size);
    if (!written)
        return false;

    fputs(page_text, out);
    fputs("<script id=\"profile\" type=\"text/plain\">", out);
    write_base64(out, packed, size);
    fputs("\n</script>\n</body>\n</html>\n", out);
    return true;
}
