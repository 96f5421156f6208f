/* gfortran's and flang's symbols, as heat::relax. Both write the program's names in lower case. */
#include "symbols/compilers/compilers.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define NAME_CHARACTERS LOWER_CASE DIGITS "_$"

const char *find_gfortran_separator(const char *symbol)
{
    if (!text_starts_with(symbol, "__") || !islower((unsigned char)symbol[2]))
        return NULL;
    const char *separator = symbol + strspn(symbol, NAME_CHARACTERS ".") - 1;
    return text_starts_with(separator, "_MOD_") && separator[strlen("_MOD_")] ? separator : NULL;
}

/* __MODULE_MOD_NAME, or __MODULE.SUBMODULE_MOD_NAME */
static bool decode_module_member(const char *symbol, struct decoded_name out)
{
    const char *separator = find_gfortran_separator(symbol), *module = symbol + 2;
    if (!separator)
        return false;
    const char *dot = memchr(module, '.', separator - module);
    fprintf(out.name, "%.*s::%s", (int)((dot ?: separator) - module), module, separator + strlen("_MOD_"));
    if (dot)
        fprintf(out.detail, "#%.*s", (int)(separator - dot - 1), dot + 1);
    return true;
}

/* After _Q, each name follows a letter: Module, Submodule, the Function around it, Block, and last a
 * Procedure or a variable (E). */
static bool decode_flang(const char *at, struct decoded_name out)
{
    while (*at && strchr("MSFBPE", *at)) {
        char kind = *at++;
        int length = (int)strspn(at, NAME_CHARACTERS);
        if (kind == 'P' || kind == 'E') {
            fputs(at, out.name);
            return length > 0;
        }
        if (kind == 'S')
            fprintf(out.detail, "#%.*s", length, at);
        else if (kind != 'B' && length > 0)
            fprintf(out.name, "%.*s::", length, at);
        at += length;
    }
    return false;
}

/* NAME_, and master.0.NAME_ for the body of a procedure that has ENTRY statements. The full name keeps the
 * underscore, since a function of C's may have the name without it. */
static bool decode_external(const char *symbol, const struct compiler_evidence *evidence,
                            struct decoded_name out)
{
    int skipped = 0;
    (void)sscanf(symbol, "master.%*[0-9].%n", &skipped);
    symbol += skipped;
    size_t length = strspn(symbol, NAME_CHARACTERS);
    if (!islower((unsigned char)*symbol) || symbol[length - 1] != '_' ||
        (evidence && intern_find(&evidence->c_functions, symbol, length - 1) != NO_ID))
        return false;
    fprintf(out.name, "%.*s%s", (int)length - 1, symbol, symbol + length);
    fputs(symbol[length] ? "" : "_", out.detail);
    return !symbol[length] || symbol[length] == '.';
}

bool is_fortran_main_program(const char *symbol)
{
    size_t length = strcspn(symbol, ".");
    return text_span_is(symbol, length, "MAIN__") || text_span_is(symbol, length, "_QQmain");
}

bool decode_fortran(const char *symbol, const struct compiler_evidence *evidence, struct decoded_name out)
{
    /* Only debug information has the name after PROGRAM. OpenMP's regions add a suffix. */
    if (is_fortran_main_program(symbol)) {
        fprintf(out.name, "main program%s", strchrnul(symbol, '.'));
        return true;
    }
    if (text_starts_with(symbol, "_Q"))
        return decode_flang(symbol + 2, out);
    return decode_module_member(symbol, out) || decode_external(symbol, evidence, out);
}
