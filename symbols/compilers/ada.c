/* GNAT's symbols, as tick.clock.advance. */
#include "symbols/compilers/compilers.h"

#include "base/scope.h"
#include "base/text.h"
#include "symbols/libiberty.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Uhh is a character of Latin-1, and Whhhh and WWhhhhhhhh are wider ones. */
static void write_unescaped(const char *at, FILE *out)
{
    while (*at) {
        char wide[sizeof "W00hh"];
        const char *widened = wide;
        snprintf(wide, sizeof wide, "W00%.2s", at + 1);
        if (*at == 'U' && take_hex_escape(&widened, "W", 4, out))
            at += strlen("Uhh");
        else if (!take_hex_escape(&at, "WW", 8, out) && !take_hex_escape(&at, "W", 4, out))
            fputc(*at++, out);
    }
}

/* libiberty gives up on a whole symbol for one part that it does not know, so it is given each part alone,
 * as a member of a package "p". */
static void write_part(const char *part, int length, bool is_first, FILE *out)
{
    SCOPED(free_memory) char *member = text_format("p__%.*s", length, part);
    /* An entry's body is NAME_E12b or NAME_E12s. */
    char *body = strstr(member, "_E");
    if (body && isdigit((unsigned char)body[2]))
        *body = '\0';
    SCOPED(free_memory) char *decoded = ada_demangle(member, 0);
    if (*decoded == 'p' && decoded[1]) {
        fputs(decoded + 1 + is_first, out);
    } else {
        fputs(is_first ? "" : ".", out);
        write_unescaped(member + strnlen(member, strlen("p__")), out);
    }
}

static bool is_known_unit(const struct compiler_evidence *evidence, const char *name, size_t length)
{
    static const char *const predefined[] = {"ada__",        "ada_main__", "gnat__",
                                             "interfaces__", "system__",   NULL};
    return text_starts_with_any(name, predefined) || intern_find(&evidence->ada_units, name, length) != NO_ID;
}

bool decode_ada(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    bool is_library_subprogram = text_starts_with(symbol, "_ada_");
    symbol += is_library_subprogram ? strlen("_ada_") : 0;
    const char *first_end = strstr(symbol, "__");
    if (!isalpha((unsigned char)*symbol) ||
        (evidence && !is_library_subprogram &&
         !(first_end && is_known_unit(evidence, symbol, first_end - symbol))))
        return false;
    for (const char *part = symbol, *end; *part; part = *end ? end + 2 : end) {
        end = strstr(part, "__") ?: strchr(part, '\0');
        /* A number tells overloads apart, and B_1 is a block without a name. */
        if (isdigit((unsigned char)*part))
            fprintf(out.detail, "#%.*s", (int)(end - part), part);
        else if (!text_starts_with(part, "B_"))
            write_part(part, (int)(end - part), part == symbol, out.name);
    }
    return true;
}
