#include "base/width.h"

#include <locale.h>
#include <stdint.h>
#include <wchar.h>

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
