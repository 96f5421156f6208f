#include "symbols/dwarf/signature.h"

#include "base/text.h"
#include "base/text_stream.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Entries can refer to each other in circles. */
enum { MAX_STEPS = 256 };

struct signature_printer {
    FILE *out;
    struct pointer_map *child_lists;
    int steps_left;
};

static void spell_qualified(struct signature_printer *printer, Dwarf_Die die);
static void spell_parameters(struct signature_printer *printer, Dwarf_Die *function);

static Dwarf_Die declaration_of(struct signature_printer *printer, Dwarf_Die die)
{
    while (printer->steps_left-- > 0 &&
           (die_follow(&die, DW_AT_abstract_origin) || die_follow(&die, DW_AT_specification)))
        continue;
    return die;
}

/* A lambda is a class without a name, and with a call operator. */
static void spell_nameless(struct signature_printer *printer, Dwarf_Die *die)
{
    if (dwarf_tag(die) == DW_TAG_namespace) {
        fputs("(anonymous namespace)", printer->out);
        return;
    }
    for (struct die_walk walk = die_walk_begin(die); walk.depth > 0; die_walk_next(&walk, false)) {
        const char *name = dwarf_tag(&walk.die) == DW_TAG_subprogram ? dwarf_diename(&walk.die) : NULL;
        if (name && (text_starts_with(name, "operator()") || strstr(name, "<lambda>"))) {
            Dwarf_Die *placed = dwarf_hasattr(die, DW_AT_decl_line) ? die : &walk.die;
            int line = 0, column = 0;
            dwarf_decl_line(placed, &line);
            dwarf_decl_column(placed, &column);
            fprintf(printer->out, "{lambda(at %d:%d)}", line, column);
            return;
        }
    }
    fputs("{unnamed type}", printer->out);
}

static void spell_own_name(struct signature_printer *printer, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    if (name)
        fputs(name, printer->out);
    else
        spell_nameless(printer, die);
}

static void spell_qualified(struct signature_printer *printer, Dwarf_Die die)
{
    die = declaration_of(printer, die);
    Dwarf_Die ancestors[MAX_ANCESTORS];
    size_t count = printer->steps_left > 0 ? die_ancestors(printer->child_lists, &die, ancestors) : 0;
    while (count > 0 && dwarf_tag(&ancestors[count - 1]) == DW_TAG_lexical_block)
        count--;
    if (count > 0) {
        spell_qualified(printer, ancestors[count - 1]);
        if (dwarf_tag(&ancestors[count - 1]) == DW_TAG_subprogram)
            spell_parameters(printer, &ancestors[count - 1]);
        fputs("::", printer->out);
    }
    spell_own_name(printer, &die);
}

static const char *type_suffix(int tag)
{
    switch (tag) {
    case DW_TAG_pointer_type:
        return "*";
    case DW_TAG_reference_type:
        return "&";
    case DW_TAG_rvalue_reference_type:
        return "&&";
    case DW_TAG_ptr_to_member_type:
        return " ::*";
    case DW_TAG_const_type:
        return " const";
    case DW_TAG_volatile_type:
        return " volatile";
    case DW_TAG_array_type:
        return "[]";
    case DW_TAG_restrict_type:
    case DW_TAG_subroutine_type:
        return "";
    default:
        return NULL;
    }
}

/* The type of `die`. */
static void spell_type(struct signature_printer *printer, Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    if (printer->steps_left-- <= 0 ||
        !dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &die)) {
        fputs(printer->steps_left < 0 ? "..." : "void", printer->out);
        return;
    }
    const char *suffix = type_suffix(dwarf_tag(&die));
    if (!suffix) {
        spell_qualified(printer, die);
        return;
    }
    spell_type(printer, die);
    fputs(suffix, printer->out);
    if (dwarf_tag(&die) == DW_TAG_subroutine_type)
        spell_parameters(printer, &die);
}

/* Whether the parameter is a `this` that points to a constant. */
static bool points_to_constant(Dwarf_Die die)
{
    if (die_follow(&die, DW_AT_type) && dwarf_tag(&die) == DW_TAG_const_type)
        die_follow(&die, DW_AT_type);
    return die_follow(&die, DW_AT_type) && dwarf_tag(&die) == DW_TAG_const_type;
}

static void spell_parameters(struct signature_printer *printer, Dwarf_Die *function)
{
    Dwarf_Die definition = *function;
    die_follow(&definition, DW_AT_abstract_origin);
    const char *separator = "";
    bool is_constant = false;
    fputc('(', printer->out);
    for (struct die_walk walk = die_walk_begin(&definition); walk.depth > 0 && printer->steps_left > 0;) {
        int tag = dwarf_tag(&walk.die);
        if (tag == DW_TAG_formal_parameter && dwarf_hasattr(&walk.die, DW_AT_artificial)) {
            is_constant |= points_to_constant(walk.die);
        } else if (tag == DW_TAG_formal_parameter) {
            fputs(separator, printer->out);
            spell_type(printer, walk.die);
            separator = ", ";
        }
        die_walk_next(&walk, tag == DW_TAG_GNU_formal_parameter_pack);
    }
    fputs(is_constant ? ") const" : ")", printer->out);
}

char *signature_of(struct pointer_map *child_lists, Dwarf_Die *function, size_t *name_length)
{
    struct text_stream stream;
    struct signature_printer printer = {text_stream_open(&stream), child_lists, MAX_STEPS};
    spell_qualified(&printer, *function);
    *name_length = ftell(printer.out);
    spell_parameters(&printer, function);
    return text_stream_close(&stream);
}
