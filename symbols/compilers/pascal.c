/* Free Pascal's symbols, as SHAPES.TSHAPE.AREA. They are UNIT[$_$SCOPES]_$$_NAME$PARAMETER...[$$RESULT], and
 * have lost the case of their letters. */
#include "symbols/compilers/compilers.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

/* Each class is followed by "_$_", and a procedure comes last. What follows a '$' in either is its types. */
static void write_scopes(const char *at, const char *end, struct decoded_name out)
{
    while (at < end) {
        const char *scope_end = memmem(at, end - at, "_$_", strlen("_$_")) ?: end;
        const char *types = memchr(at, '$', scope_end - at) ?: scope_end;
        fprintf(out.name, ".%.*s", (int)(types - at), at);
        if (types < scope_end)
            fprintf(out.detail, "#%.*s", (int)(scope_end - types - 1), types + 1);
        at = scope_end < end ? scope_end + strlen("_$_") : end;
    }
}

static void write_operator(const char *name, size_t length, FILE *out)
{
    static const char *const signs[][2] = {
        {"plus", "+"},       {"minus", "-"},           {"star", "*"},    {"slash", "/"},
        {"starstar", "**"},  {"equal", "="},           {"lower", "<"},   {"greater", ">"},
        {"not_equal", "<>"}, {"lower_or_equal", "<="}, {"assign", ":="}, {"greater_or_equal", ">="}};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_span_is(name, length, signs[i][0])) {
            fprintf(out, ".operator%s", signs[i][1]);
            return;
        }
    fprintf(out, ".operator %.*s", (int)length, name);
}

static void write_parameters(const char *at, FILE *out)
{
    const char *result = strstr(at, "$$") ?: strchr(at, '\0');
    fputc('(', out);
    for (at += at < result; at < result; at++)
        if (*at == '$')
            fputs(", ", out);
        else
            fputc(*at, out);
    fprintf(out, ")%s%s", *result ? ": " : "", *result ? result + 2 : "");
}

bool decode_pascal(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    const char *unit = symbol + (text_starts_with(symbol, "P$") ? strlen("P$") : 0);
    const char *end = strstr(unit, "_$$_");
    if (!end)
        return false;
    const char *scopes = memmem(unit, end - unit, "$_$", strlen("$_$")), *name = end + strlen("_$$_");
    fprintf(out.name, "%.*s", (int)((scopes ?: end) - unit), unit);
    if (scopes)
        write_scopes(scopes + strlen("$_$"), end, out);
    bool is_operator = *name == '$';
    name += is_operator;
    size_t length = strcspn(name, "$");
    if (is_operator)
        write_operator(name, length, out.name);
    else
        fprintf(out.name, ".%.*s", (int)length, name);
    write_parameters(name + length, out.detail);
    return true;
}
