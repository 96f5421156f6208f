/* The escapes in Go's names. gccgo's are spelled as Go's own compiler would: net/http.Get.func1. */
#include "symbols/compilers/compilers.h"

#include "base/text.h"
#include "base/text_stream.h"

#include <string.h>

char *decode_go_escapes(const char *name)
{
    if (!strchr(name, '%'))
        return text_copy(name);
    struct text_stream stream;
    for (FILE *out = text_stream_open(&stream); *name;)
        if (!take_hex_escape(&name, "%", 2, out))
            fputc(*name++, out);
    return text_stream_close(&stream);
}

/* gccgo puts two dots before the names that it makes up. */
static void copy_character(const char **at, FILE *out)
{
    *at += text_starts_with(*at, "..");
    fputc(*(*at)++, out);
}

/* Every name of Go's has a package. A dot in one of C's begins a suffix, as "._omp_fn.0". */
static bool has_package(const char *symbol)
{
    return *symbol != '_' && strchr(symbol, '.') && !strstr(symbol, "._omp_");
}

bool decode_gccgo(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    static const char codes[] = "_0123456789abc", meanings[] = "_./*,{}[]()\" ;";
    if (!has_package(symbol))
        return false;
    for (const char *at = symbol; *at;) {
        const char *code = *at == '_' && at[1] ? strchr(codes, at[1]) : NULL;
        if (code) {
            fputc(meanings[code - codes], out.name);
            at += 2;
        } else if (*at != '_') {
            copy_character(&at, out.name);
        } else if (!take_hex_escape(&at, "_x", 2, out.name) && !take_hex_escape(&at, "_u", 4, out.name) &&
                   !take_hex_escape(&at, "_U", 8, out.name)) {
            return false;
        }
    }
    return true;
}

bool decode_old_gccgo(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    for (const char *at = symbol; *at;) {
        if (text_starts_with(at, ".x2e")) {
            fputc('.', out.name);
            at += strlen(".x2e");
        } else if (!take_hex_escape(&at, "..z", 2, out.name) && !take_hex_escape(&at, "..u", 4, out.name) &&
                   !take_hex_escape(&at, "..U", 8, out.name)) {
            copy_character(&at, out.name);
        }
    }
    return has_package(symbol);
}
