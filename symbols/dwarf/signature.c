#include "symbols/dwarf/signature.h"

#include "base/text.h"
#include "base/text_stream.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Entries can refer to each other in circles. */
enum { MAX_STEPS = 256 };

struct speller {
    FILE *out;
    struct memo *families;
    int steps_left;
};

static void spell_qualified(struct speller *speller, Dwarf_Die die);
static void spell_parameters(struct speller *speller, Dwarf_Die *function);

static Dwarf_Die declaration_of(struct speller *speller, Dwarf_Die die)
{
    while (speller->steps_left-- > 0 &&
           (tree_follow(&die, DW_AT_abstract_origin) || tree_follow(&die, DW_AT_specification)))
        continue;
    return die;
}

/* A lambda is a class without a name, and with a call operator. */
static void spell_nameless(struct speller *speller, Dwarf_Die *die)
{
    if (dwarf_tag(die) == DW_TAG_namespace) {
        fputs("(anonymous namespace)", speller->out);
        return;
    }
    for (struct tree_walk walk = tree_walk_begin(die); walk.depth > 0; tree_walk_next(&walk, false)) {
        const char *name = dwarf_tag(&walk.die) == DW_TAG_subprogram ? dwarf_diename(&walk.die) : NULL;
        if (name && (text_starts_with(name, "operator()") || strstr(name, "<lambda>"))) {
            Dwarf_Die *placed = dwarf_hasattr(die, DW_AT_decl_line) ? die : &walk.die;
            int line = 0, column = 0;
            dwarf_decl_line(placed, &line);
            dwarf_decl_column(placed, &column);
            fprintf(speller->out, "{lambda(at %d:%d)}", line, column);
            return;
        }
    }
    fputs("{unnamed type}", speller->out);
}

static void spell_own_name(struct speller *speller, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    if (name)
        fputs(name, speller->out);
    else
        spell_nameless(speller, die);
}

static void spell_qualified(struct speller *speller, Dwarf_Die die)
{
    die = declaration_of(speller, die);
    Dwarf_Die ancestors[MAX_ANCESTORS];
    size_t count = speller->steps_left > 0 ? tree_ancestors(speller->families, &die, ancestors) : 0;
    while (count > 0 && dwarf_tag(&ancestors[count - 1]) == DW_TAG_lexical_block)
        count--;
    if (count > 0) {
        spell_qualified(speller, ancestors[count - 1]);
        if (dwarf_tag(&ancestors[count - 1]) == DW_TAG_subprogram)
            spell_parameters(speller, &ancestors[count - 1]);
        fputs("::", speller->out);
    }
    spell_own_name(speller, &die);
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
static void spell_type(struct speller *speller, Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    if (speller->steps_left-- <= 0 ||
        !dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &die)) {
        fputs(speller->steps_left < 0 ? "..." : "void", speller->out);
        return;
    }
    const char *suffix = type_suffix(dwarf_tag(&die));
    if (!suffix) {
        spell_qualified(speller, die);
        return;
    }
    spell_type(speller, die);
    fputs(suffix, speller->out);
    if (dwarf_tag(&die) == DW_TAG_subroutine_type)
        spell_parameters(speller, &die);
}

/* Whether the parameter is a `this` that points to a constant. */
static bool points_to_constant(Dwarf_Die die)
{
    if (tree_follow(&die, DW_AT_type) && dwarf_tag(&die) == DW_TAG_const_type)
        tree_follow(&die, DW_AT_type);
    return tree_follow(&die, DW_AT_type) && dwarf_tag(&die) == DW_TAG_const_type;
}

static void spell_parameters(struct speller *speller, Dwarf_Die *function)
{
    Dwarf_Die definition = *function;
    tree_follow(&definition, DW_AT_abstract_origin);
    const char *separator = "";
    bool is_constant = false;
    fputc('(', speller->out);
    for (struct tree_walk walk = tree_walk_begin(&definition); walk.depth > 0 && speller->steps_left > 0;) {
        int tag = dwarf_tag(&walk.die);
        if (tag == DW_TAG_formal_parameter && dwarf_hasattr(&walk.die, DW_AT_artificial)) {
            is_constant |= points_to_constant(walk.die);
        } else if (tag == DW_TAG_formal_parameter) {
            fputs(separator, speller->out);
            spell_type(speller, walk.die);
            separator = ", ";
        }
        tree_walk_next(&walk, tag == DW_TAG_GNU_formal_parameter_pack);
    }
    fputs(is_constant ? ") const" : ")", speller->out);
}

char *signature_of(struct memo *families, Dwarf_Die *function, size_t *name_length)
{
    struct text_stream stream;
    struct speller speller = {text_stream_open(&stream), families, MAX_STEPS};
    spell_qualified(&speller, *function);
    *name_length = ftell(speller.out);
    spell_parameters(&speller, function);
    return text_stream_close(&stream);
}
