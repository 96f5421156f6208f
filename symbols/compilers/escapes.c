/* What several compilers' symbols have in common. */
#include "symbols/compilers/compilers.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool take_hex_escape(const char **at, const char *prefix, int digits, FILE *out)
{
    char hex[sizeof "12345678"];
    if (!text_starts_with(*at, prefix))
        return false;
    snprintf(hex, sizeof hex, "%.*s", digits, *at + strlen(prefix));
    unsigned long code = strtoul(hex, NULL, 16);
    if (strspn(hex, DIGITS "abcdefABCDEF") != (size_t)digits || code == 0)
        return false;
    if (digits == 2)
        fputc((int)code, out);
    else
        text_write_character(out, code);
    *at += strlen(prefix) + digits;
    return true;
}

const char *find_number_suffix(const char *text)
{
    const char *last = strrchr(text, '_');
    return last && last[1] && !last[1 + strspn(last + 1, DIGITS)] ? last : NULL;
}
