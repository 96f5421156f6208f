/* Tells from a module's symbols which compilers built it. */
#include "symbols/compilers/compilers.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

/* Beginnings of symbols that a compiler's code defines, or takes from its runtime. */
static const struct {
    const char *prefix;
    enum compiler compiler;
} markers[] = {
    {"__gnat_", COMPILER_ADA},
    {"cob_module_global_enter", COMPILER_COBOL},
    {"__crystal_", COMPILER_CRYSTAL},
    {"_gfortran_", COMPILER_FORTRAN},
    {"_FortranA", COMPILER_FORTRAN},
    {"_QM", COMPILER_FORTRAN},
    {"_QQ", COMPILER_FORTRAN},
    {"internal_1cpu.", COMPILER_GCCGO},
    {"internal..z2fcpu.", COMPILER_OLD_GCCGO},
    {"stg_", COMPILER_HASKELL},
    {"NimMain", COMPILER_NIM},
    {"__objc_exec_class", COMPILER_OBJC},
    {"caml_call_gc", COMPILER_OCAML},
    {"fpc_", COMPILER_PASCAL},
};

void evidence_note_file(struct compiler_evidence *evidence, const char *file)
{
    static const char *const fortran[] = {".f", ".for", ".f77", ".f90", ".f95", ".f03", ".f08"};
    const char *name = path_base_name(file), *suffix = strrchr(name, '.') ?: "";
    evidence->in_other_file = strcmp(suffix, ".c") != 0;
    for (size_t i = 0; i < COUNT_OF(fortran); i++)
        if (strcasecmp(suffix, fortran[i]) == 0)
            evidence->compilers |= 1U << COMPILER_FORTRAN;
    /* The file of a child unit is parent-child.adb. */
    if (strcmp(suffix, ".adb") == 0 || strcmp(suffix, ".ads") == 0) {
        evidence->compilers |= 1U << COMPILER_ADA;
        intern(&evidence->ada_units, name, strcspn(name, "-."), NULL);
    }
}

/* A library unit has a counter of elaborations, UNIT_E. The binder adds checksums, UNITS and UNITB. */
static void note_ada_unit(struct compiler_evidence *evidence, const char *symbol, size_t length)
{
    bool is_counter = length > 2 && strcmp(symbol + length - 2, "_E") == 0;
    if (text_starts_with(symbol, "_ada_")) {
        symbol += strlen("_ada_");
        length = strlen(symbol);
    } else if (*symbol >= 'a' && (is_counter || symbol[length - 1] == 'S' || symbol[length - 1] == 'B')) {
        length -= is_counter ? 2 : 1;
    } else {
        return;
    }
    const char *child = strstr(symbol, "__");
    intern(&evidence->ada_units, symbol, child ? (size_t)(child - symbol) : length, NULL);
}

/* _M2_MODULE_init; from gcc 13, LIBRARY_M2_MODULE_init too. */
static void note_modula2_module(struct compiler_evidence *evidence, const char *symbol)
{
    const char *module = text_ends_with(symbol, "_init") ? strstr(symbol, "_M2_") : NULL;
    if (!module || strlen(module) <= strlen("_M2__init"))
        return;
    evidence->compilers |= 1U << COMPILER_MODULA2;
    intern(&evidence->modula2_modules, module + strlen("_M2_"), strlen(module) - strlen("_M2__init"), NULL);
}

void evidence_note_symbol(struct compiler_evidence *evidence, const char *symbol, bool is_static_function)
{
    /* Nearly all symbols of the largest programs are C++'s or Rust's. */
    if (!*symbol || (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R')))
        return;
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if (*symbol == *markers[i].prefix && text_starts_with(symbol, markers[i].prefix))
            evidence->compilers |= 1U << markers[i].compiler;
    /* A library in Fortran may need no runtime. */
    if (find_gfortran_separator(symbol))
        evidence->compilers |= 1U << COMPILER_FORTRAN;
    size_t length = strlen(symbol);
    if (is_static_function && !evidence->in_other_file && symbol[length - 1] == '_')
        intern(&evidence->c_functions, symbol, length - 1, NULL);
    note_ada_unit(evidence, symbol, length);
    note_modula2_module(evidence, symbol);
}

void evidence_clear(struct compiler_evidence *evidence)
{
    intern_clear(&evidence->ada_units);
    intern_clear(&evidence->modula2_modules);
    intern_clear(&evidence->c_functions);
}
