/* Crystal's symbols, as Array#push. They are *[TYPE@]OWNER#METHOD<ARGUMENTS>:RESULT, with "::" before a
 * class's own method. */
#include "symbols/compilers/compilers.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* Where the method's name begins. */
static const char *find_method(const char *at, const char **owner)
{
    *owner = at;
    if (!isupper((unsigned char)*at))
        return at;
    for (int depth = 0; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        if (depth == 0 && *at == '@')
            *owner = at + 1;
        if (depth == 0 && *at == '#')
            return at + 1;
        if (depth == 0 && text_starts_with(at, "::") && !isupper((unsigned char)at[2]))
            return at + 2;
    }
    return at;
}

static size_t method_length(const char *method)
{
    size_t length = strspn(method, "+-*/%&|^~!=<>[]?");
    if (length == 0)
        return strcspn(method, "<:");
    /* An operator's last '<' opens the arguments if a type follows it. */
    return length -
           (method[length - 1] == '<' && (isupper((unsigned char)method[length]) || method[length] == '('));
}

bool decode_crystal(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    /* ~procTYPE@FILE:LINE */
    if (text_starts_with(symbol, "~proc") && strchr(symbol, '@')) {
        fprintf(out.name, "proc at %s", path_base_name(strchr(symbol, '@') + 1));
        return true;
    }
    if (*symbol++ != '*')
        return false;
    symbol += text_starts_with(symbol, "struct.") ? strlen("struct.") : 0;
    const char *owner, *method = find_method(symbol, &owner);
    int depth = 0;
    for (const char *at = owner; at < method; at++) {
        depth += *at == '(';
        if (depth == 0 && *at != '+')
            fputc(*at, out.name);
        depth -= *at == ')';
    }
    size_t length = method_length(method);
    fprintf(out.name, "%.*s", (int)length, method);
    fputs(method + length, out.detail);
    if (owner > symbol)
        fprintf(out.detail, " for %.*s", (int)(owner - 1 - symbol), symbol);
    return length > 0;
}
