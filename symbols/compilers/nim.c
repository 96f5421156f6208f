/* Nim's symbols, as strutils.split. They are NAME__MODULE_12; from 2.0 NAME__MODULE_u12; and before 1.6
 * NAME__HASH. */
#include "symbols/compilers/compilers.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

enum { SHORTEST_HASH = 20 };

/* The sign that the word at `*at` stands for, which it passes; or 0. */
static char take_sign(const char **at)
{
    static const char *const words[] = {"dollar", "percent", "amp",   "roof",      "emark", "qmark", "star",
                                        "plus",   "minus",   "slash", "backslash", "eq",    "lt",    "gt",
                                        "tilde",  "colon",   "dot",   "at",        "bar"};
    static const char signs[] = "$%&^!?*+-/\\=<>~:.@|";
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_starts_with(*at, words[i])) {
            *at += strlen(words[i]);
            return signs[i];
        }
    return '\0';
}

static bool is_operator(const char *at, const char *end)
{
    while (at < end && take_sign(&at))
        continue;
    return at == end;
}

/* An operator is all signs. Other names can only begin with '=', as =destroy, or end with it. */
static void write_unescaped(const char *name, const char *end, FILE *out)
{
    static const char *const hooks[] = {"eqdestroy", "eqcopy",     "eqsink", "eqtrace",
                                        "eqdup",     "eqwasMoved", NULL};
    bool all_signs = is_operator(name, end);
    for (const char *at = name; at < end;) {
        bool is_equals = (at == name && text_starts_with_any(at, hooks)) || text_span_is(at, end - at, "eq");
        if (all_signs || is_equals)
            fputc(take_sign(&at), out);
        else if (!take_hex_escape(&at, "X", 2, out))
            fputc(*at++, out);
    }
}

bool decode_nim(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    const char *end = strstr(symbol, "__");
    if (!end || end == symbol)
        return false;
    /* A name that has escapes is followed by one more underscore. */
    bool has_escapes = end[2] == '_';
    const char *module = end + 2 + has_escapes, *number = strrchr(module, '_');
    if (number) {
        const char *digits = number + 1 + (number[1] == 'u');
        if (!*digits || digits[strspn(digits, DIGITS)])
            return false;
        /* In the module's path, Z is a slash. */
        const char *slash = memrchr(module, 'Z', number - module);
        module = slash ? slash + 1 : module;
        fprintf(out.name, "%.*s.", (int)(number - module), module);
        fprintf(out.detail, "#%s", digits);
    } else {
        fprintf(out.detail, "#%s", module);
    }
    if (has_escapes)
        write_unescaped(symbol, end, out.name);
    else
        fprintf(out.name, "%.*s", (int)(end - symbol), symbol);
    return number || strlen(module) >= SHORTEST_HASH;
}
