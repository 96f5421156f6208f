/* Compilers that only replace what a C identifier cannot have by underscores. */
#include "symbols/compilers/compilers.h"

#include "base/text.h"

#include <string.h>

/* GnuCOBOL makes two functions of PAY-ROLL: PAY__ROLL, which calls the static PAY__ROLL_. */
bool decode_cobol(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    size_t length = strlen(symbol) - text_ends_with(symbol, "_");
    for (size_t i = 0; i < length; i++) {
        bool is_hyphen = text_starts_with(symbol + i, "__");
        fputc(is_hyphen ? '-' : symbol[i], out.name);
        i += is_hyphen;
    }
    return intern_find(&evidence->c_functions, symbol, length) != NO_ID;
}

/* GNU Modula-2 writes [LIBRARY_]MODULE_PROCEDURE, and [LIBRARY]_M2_MODULE_init for a module's body. */
bool decode_modula2(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    const char *body = text_ends_with(symbol, "_init") ? strstr(symbol, "_M2_") : NULL;
    const char *module = body ? body + strlen("_M2_") : symbol;
    if (text_starts_with(module, "m2") && strchr(module, '_') != strrchr(module, '_'))
        module = strchr(module, '_') + 1;
    for (const char *end = strchr(module, '_'); end; end = strchr(end + 1, '_'))
        if (intern_find(&evidence->modula2_modules, module, end - module) != NO_ID) {
            fprintf(out.name, "%.*s%s%s", (int)(end - module), module, body ? "" : ".", body ? "" : end + 1);
            return true;
        }
    return false;
}

/* Objective-C's GNU runtime writes _i_CLASS_CATEGORY_SELECTOR, or _c_ for a class's own method. The category
 * is mostly empty, and each colon is an underscore. */
bool decode_objc(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    (void)evidence;
    if (!text_starts_with(symbol, "_i_") && !text_starts_with(symbol, "_c_"))
        return false;
    const char *class = symbol + strlen("_i_"), *class_end = strstr(class, "__");
    /* Two underscores at the end are arguments without names. */
    if (!class_end || !class_end[strspn(class_end, "_")])
        class_end = strchr(class, '_');
    const char *selector = class_end ? strchr(class_end + 1, '_') : NULL;
    if (!selector)
        return false;
    fprintf(out.name, "%c[%.*s", symbol[1] == 'i' ? '-' : '+', (int)(class_end - class), class);
    if (selector > class_end + 1)
        fprintf(out.name, "(%.*s)", (int)(selector - class_end - 1), class_end + 1);
    fputc(' ', out.name);
    selector++;
    const char *keywords = text_ends_with(selector, "_") ? selector + strspn(selector, "_") : NULL;
    for (const char *at = selector; *at; at++)
        fputc(keywords && at >= keywords && *at == '_' ? ':' : *at, out.name);
    fputc(']', out.name);
    return true;
}
