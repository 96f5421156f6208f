/* GHC's symbols, as Data.Map.insert. They are [PACKAGE_]MODULE_NAME_info, with each part in "z-encoding". */
#include "symbols/compilers/compilers.h"

#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_TUPLE = 64 };

/* z0e9U is a character, Z3T a tuple's constructor, and Z3H an unboxed one's. */
static const char *write_numbered(const char *at, FILE *out)
{
    char *end;
    unsigned long number = strtoul(at + 1, &end, *at == 'z' ? 16 : 10);
    if (*at == 'z' && *end == 'U' && number > 0) {
        text_write_character(out, number);
    } else if (*at == 'Z' && (*end == 'T' || *end == 'H') && number <= LARGEST_TUPLE) {
        fputs(*end == 'T' ? "(" : "(#", out);
        for (; number > 1; number--)
            fputc(',', out);
        fputs(*end == 'T' ? ")" : "#)", out);
    } else {
        return NULL;
    }
    return end + 1;
}

/* Gives the underscore that ends the part, or NULL. */
static const char *write_part(const char *at, FILE *out)
{
    /* Each letter that may follow, and then what the two stand for. */
    static const char after_small[] = "zza&b|c^d$e=g>h#i.l<m-n!p+q'r\\s/t*u_v%",
                      after_capital[] = "ZZL(R)M[N]C:";
    while (at && isalnum((unsigned char)*at)) {
        if (*at != 'z' && *at != 'Z') {
            fputc(*at++, out);
        } else if (isdigit((unsigned char)at[1])) {
            at = write_numbered(at, out);
        } else {
            const char *code = isalpha((unsigned char)at[1])
                                   ? strchr(*at == 'z' ? after_small : after_capital, at[1])
                                   : NULL;
            if (!code)
                return NULL;
            fputc(code[1], out);
            at += 2;
        }
    }
    return at && *at == '_' ? at : NULL;
}

bool decode_haskell(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    static const char *const endings[] = {"_info", "_con_info", "_slow", NULL};
    const char *second = strchr(symbol, '_');
    if (!second || text_starts_with(symbol, "stg_"))
        return false;
    /* A package can begin with a capital too, but then two more parts come before the ending. */
    const char *third = strchr(second + 1, '_');
    bool has_package = third && !text_starts_with_any(third, endings);
    const char *at = has_package ? second + 1 : symbol;
    if (!isupper((unsigned char)*at) || !(at = write_part(at, out.name)))
        return false;
    fputc('.', out.name);
    /* The optimiser moves a function's body to a worker, $wNAME. */
    if (text_starts_with(at, "_zdw")) {
        at += strlen("zdw");
        fputs("#worker", out.detail);
    }
    at = write_part(at + 1, out.name);
    return at && text_starts_with_any(at, endings);
}
