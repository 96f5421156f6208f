#include "base/text.h"

#include "base/memory.h"

#include <locale.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

char *text_copy(const char *text)
{
    return duplicate(text, strlen(text) + 1);
}

char *text_vformat(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    return text;
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool steers = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool invalid = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
    return !control && !steers && !invalid;
}

/* The length of the printable character at `bytes`, or 0. */
static size_t printable_length(const unsigned char *bytes)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return is_printable(bytes[0]);
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    return code >= smallest[length] && is_printable(code) ? length : 0;
}

char *text_printable(const char *text)
{
    char *printable = reallocate(NULL, strlen(text) + 1, sizeof "\\xNN"), *end = printable;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = printable_length(at);
        if (length == 0)
            end += sprintf(end, "\\x%02x", *at++);
        while (length--)
            *end++ = (char)*at++;
    }
    *end++ = '\0';
    return reallocate(printable, (size_t)(end - printable), 1);
}

void text_write_character(FILE *out, uint64_t code)
{
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        code = 0xfffd;
    static const unsigned char first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    fputc((int)(first_bits[more] | code >> 6 * more), out);
    while (more-- > 0)
        fputc((int)(0x80 | (code >> 6 * more & 0x3f)), out);
}

bool text_span_is(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

const char *path_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_beside(const char *path, const char *name)
{
    const char *base_name = path_base_name(path);
    return base_name == path ? text_format("./%s", name)
                             : text_format("%.*s%s", (int)(base_name - path), path, name);
}

struct extent {
    size_t bytes, columns;
};

static struct extent next_character(const char *text)
{
    wchar_t character;
    size_t bytes = mbrtowc(&character, text, 4, &(mbstate_t){0});
    if (bytes > 4) /* the system has no UTF-8 locale: count the bytes that begin a character */
        return (struct extent){1, (*text & 0xc0) != 0x80};
    int columns = wcwidth(character);
    return (struct extent){bytes, columns < 0 ? 1 : (size_t)columns};
}

static struct extent measure(const char *text, size_t limit)
{
    struct extent extent = {0};
    while (text[extent.bytes] && (unsigned char)text[extent.bytes] < 0x80 && extent.bytes < limit)
        extent.columns = ++extent.bytes;
    if ((unsigned char)text[extent.bytes] < 0x80)
        return extent;

    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), previous = uselocale(utf8);
    while (text[extent.bytes]) {
        struct extent character = next_character(text + extent.bytes);
        if (extent.columns + character.columns > limit)
            break;
        extent.bytes += character.bytes;
        extent.columns += character.columns;
    }
    uselocale(previous);
    if (utf8)
        freelocale(utf8);
    return extent;
}

size_t text_width(const char *text)
{
    return measure(text, SIZE_MAX).columns;
}

size_t text_fitting(const char *text, size_t columns)
{
    return measure(text, columns).bytes;
}
