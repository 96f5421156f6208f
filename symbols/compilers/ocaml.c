/* ocamlopt's symbols, as Stdlib.List.init. They are camlStdlib__List__init_319 up to 5.0, and then
 * camlStdlib__List.init_319. */
#include "symbols/compilers/compilers.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* A function's name can have "__" too, so the modules end with the last name that has a capital. */
static const char *find_end_of_modules(const char *modules)
{
    const char *end = strstr(modules, "__");
    for (const char *at = end, *next; at && (next = strstr(at + 2, "__")); at = next)
        if (isupper((unsigned char)at[2]))
            end = next;
    return end;
}

bool decode_ocaml(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    if (!text_starts_with(symbol, "caml") || !isupper((unsigned char)symbol[strlen("caml")]))
        return false;
    const char *at = symbol + strlen("caml");
    /* dune wraps the modules of a program in one of its own. */
    at += text_starts_with(at, "Dune__exe__") ? strlen("Dune__exe__") : 0;
    const char *modules_end = strchr(at, '.') ?: find_end_of_modules(at);
    if (!modules_end || !modules_end[1])
        return false;
    const char *stamp = find_number_suffix(modules_end + 2);
    while (*at && at != stamp) {
        if (at <= modules_end && text_starts_with(at, "__")) {
            fputc('.', out.name);
            at += 2;
        } else if (!take_hex_escape(&at, "$", 2, out.name)) {
            fputc(*at++, out.name);
        }
    }
    if (stamp)
        fprintf(out.detail, "#%s", stamp + 1);
    return true;
}
