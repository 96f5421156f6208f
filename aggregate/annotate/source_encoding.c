#include "aggregate/annotate/source_encoding.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/text_stream.h"

#include <stdint.h>
#include <string.h>

enum { BYTE_ORDER_MARK = 0xfeff, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_BITS = 10 };

struct wide_encoding {
    size_t width;
    bool big_endian;
};

static uint32_t unit_at(const char *at, struct wide_encoding encoding)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.width; i++)
        unit = unit << 8 | (unsigned char)at[encoding.big_endian ? i : encoding.width - 1 - i];
    return unit;
}

/* A program's text begins with a byte-order mark, or with a character of ASCII. NULL for UTF-8. */
static const struct wide_encoding *find_wide_encoding(const char *bytes, size_t size)
{
    static const struct wide_encoding encodings[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        uint32_t first = size >= encodings[i].width ? unit_at(bytes, encodings[i]) : 0;
        if (first == BYTE_ORDER_MARK || (first > 0 && first < 0x80))
            return &encodings[i];
    }
    return NULL;
}

/* Not iconv(): glibc loads these converters as shared libraries, which the static build cannot count on. */
static char *to_utf8(const char *bytes, size_t *size, struct wide_encoding encoding)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    for (size_t at = 0; at + encoding.width <= *size; at += encoding.width) {
        uint32_t code = unit_at(bytes + at, encoding);
        uint32_t next = at + 2 * encoding.width <= *size ? unit_at(bytes + at + encoding.width, encoding) : 0;
        if ((code - HIGH_SURROGATE) >> SURROGATE_BITS == 0 && (next - LOW_SURROGATE) >> SURROGATE_BITS == 0) {
            code = 0x10000 + ((code - HIGH_SURROGATE) << SURROGATE_BITS) + (next - LOW_SURROGATE);
            at += encoding.width;
        }
        text_write_character(out, code);
    }
    char *text = text_stream_close(&stream);
    *size = stream.size;
    return text;
}

/* A CR alone ends a line for C, C++, D, Ada and Pascal, but not for these. */
static bool compiler_ignores_cr(const char *path)
{
    static const char *const suffixes[] = {".rs",  ".go",  ".ml",  ".hs",  ".s",   ".f",
                                           ".for", ".f77", ".f90", ".f95", ".f03", ".f08"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (strcasecmp(strrchr(path, '.') ?: "", suffixes[i]) == 0)
            return true;
    return false;
}

char *source_decode(const char *bytes, size_t *size, const char *path)
{
    const struct wide_encoding *encoding = find_wide_encoding(bytes, *size);
    char *text = encoding ? to_utf8(bytes, size, *encoding) : duplicate(bytes, *size + 1), *out = text;
    /* A file without any LF was saved with CRs after the build, or its compiler counts them. */
    bool cr_ends_line = !compiler_ignores_cr(path) || !memchr(text, '\n', *size);
    for (size_t at = text_starts_with(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0; at < *size; at++)
        if (text[at] != '\r' || text[at + 1] != '\n')
            *out++ = (char)(text[at] == '\r' && cr_ends_line ? '\n' : text[at]);
    *out = '\0';
    *size = out - text;
    return text;
}

char *source_with_crlf(const char *text, size_t *size)
{
    char *copy = allocate(2 * *size + 1, 1), *out = copy;
    for (size_t at = 0; at < *size; *out++ = text[at++])
        if (text[at] == '\n')
            *out++ = '\r';
    *size = out - copy;
    return copy;
}
