#include "symbols/dwarf/function_names.h"

#include "base/scope.h"
#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/dwarf/signature.h"
#include "symbols/shorten.h"

#include <dwarf.h>
#include <string.h>

/* Values that older headers lack. */
enum { LANGUAGE_FORTRAN_18 = 0x2d, LANGUAGE_ADA_2005 = 0x2e, LANGUAGE_ADA_2012 = 0x2f };

static bool is_fortran(int language)
{
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 || language == DW_LANG_Fortran95 ||
           language == DW_LANG_Fortran03 || language == DW_LANG_Fortran08 || language == LANGUAGE_FORTRAN_18;
}

static bool is_ada(int language)
{
    return language == DW_LANG_Ada83 || language == DW_LANG_Ada95 || language == LANGUAGE_ADA_2005 ||
           language == LANGUAGE_ADA_2012;
}

static bool is_cxx(int language)
{
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

/* Whether a C++ function without a linkage name is known by more than its bare name, unlike `main` and what
 * is `extern "C"`. With line tables only, clang gives no line, and nothing else to spell a signature from. */
static bool has_signature(Dwarf_Die *die, const char *name)
{
    if (!dwarf_hasattr_integrate(die, DW_AT_decl_line) && !dwarf_hasattr_integrate(die, DW_AT_artificial))
        return false;
    return !dwarf_hasattr_integrate(die, DW_AT_external) || strchr(name, '<') ||
           dwarf_hasattr_integrate(die, DW_AT_object_pointer);
}

static struct symbol_function function_from_signature(const struct function_namer *namer, Dwarf_Die *die)
{
    size_t name_length;
    SCOPED(free_memory) char *signature = signature_of(namer->child_lists, die, &name_length);
    const char *full_name = intern_text(namer->texts, signature);
    signature[name_length] = '\0';
    const char *name = *shorten_cxx(signature) ? intern_text(namer->texts, signature) : full_name;
    return (struct symbol_function){.name = name, .full_name = full_name, .named = true};
}

static const char *linkage_name_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
                                ?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

/* One entry's part of a Fortran name, added to that of the entries around it. */
static struct symbol_function add_fortran_scope(const struct function_namer *namer, const char *outer,
                                                Dwarf_Die *die)
{
    const char *name = dwarf_diename(die) ?: "", *linkage_name = linkage_name_of(die) ?: "";
    if (find_gfortran_separator(linkage_name) || text_starts_with(linkage_name, "_QM"))
        return function_from_decoder(namer->texts, decode_fortran, linkage_name);
    const char *region = strstr(name, "._omp_"), *separator = outer ? "::" : "";
    if (region && outer) {
        separator = "";
        name = region;
    } else if (text_starts_with(name, "master.")) {
        name = strrchr(name, '.') + 1;
    } else if (is_fortran_main_program(name)) {
        return function_from_decoder(namer->texts, decode_fortran, name);
    }
    SCOPED(free_memory) char *joined = text_format("%s%s%s", outer ?: "", separator, name);
    name = intern_text(namer->texts, joined);
    return (struct symbol_function){.name = name, .full_name = name, .named = true};
}

/* The symbols of contained procedures, of main programs and of those with BIND(C) do not have all of it. */
static struct symbol_function function_from_fortran_entry(const struct function_namer *namer, Dwarf_Die *die)
{
    Dwarf_Die ancestors[MAX_ANCESTORS];
    const char *outer = NULL;
    for (size_t i = 0, count = die_ancestors(namer->child_lists, die, ancestors); i < count; i++)
        if (dwarf_diename(&ancestors[i]))
            outer = add_fortran_scope(namer, outer, &ancestors[i]).name;
    return add_fortran_scope(namer, outer, die);
}

static struct symbol_function function_from_go_entry(const struct function_namer *namer, Dwarf_Die *die,
                                                     const char *name)
{
    const struct compiler_evidence *evidence = symbol_table_evidence(namer->symbols);
    if (!evidence_has(evidence, COMPILER_GCCGO) && !evidence_has(evidence, COMPILER_OLD_GCCGO))
        return function_from_go_name(namer->texts, name);
    /* gccgo gives a static function no linkage name, and no escapes in its name. */
    bool has_escapes = linkage_name_of(die) || dwarf_hasattr_integrate(die, DW_AT_external);
    return has_escapes ? function_from_module_symbol(namer->texts, name, evidence, true)
                       : function_from_decoder(namer->texts, decode_old_gccgo, name);
}

/* An Objective-C method's symbol cannot tell a colon from an underscore. clang's entry has the name as it was
 * written, but gcc works its own out from the symbol, and takes My_Shape for a category of My. */
static bool is_true_method_name(Dwarf_Die *die, const char *name)
{
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    if ((*name != '-' && *name != '+') || name[1] != '[' || !dwarf_diecu(die, &unit, NULL, NULL))
        return false;
    return !text_starts_with(dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute)) ?: "", "GNU ");
}

/* An inlined copy has no symbol, so a function that has such copies is always named from its entries.
 * Otherwise its copies would count as two functions. */
struct debug_function name_function(const struct function_namer *namer, Dwarf_Die *die, int language)
{
    const char *linkage_name = linkage_name_of(die);
    if (linkage_name && is_mangled(linkage_name))
        return (struct debug_function){function_from_symbol(namer->texts, linkage_name), true};
    const char *own_name = dwarf_diename(die), *name = linkage_name ?: own_name;
    if (!name || !*name)
        return (struct debug_function){0};
    if (language == DW_LANG_Go)
        return (struct debug_function){function_from_go_entry(namer, die, name), true};
    if (own_name && *own_name && is_fortran(language))
        return (struct debug_function){function_from_fortran_entry(namer, die), true};
    if (own_name && *own_name && is_ada(language))
        return (struct debug_function){function_from_decoder(namer->texts, decode_ada, own_name), true};
    if (own_name && is_true_method_name(die, own_name))
        return (struct debug_function){function_from_symbol(namer->texts, own_name), true};
    if (is_cxx(language) && !linkage_name && has_signature(die, name))
        return (struct debug_function){function_from_signature(namer, die),
                                       !dwarf_hasattr(die, DW_AT_low_pc) &&
                                           !dwarf_hasattr(die, DW_AT_ranges)};
    return (struct debug_function){function_from_module_symbol(namer->texts,
                                                               symbol_table_public_name(namer->symbols, name),
                                                               symbol_table_evidence(namer->symbols), true),
                                   false};
}
