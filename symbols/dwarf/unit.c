#include "symbols/dwarf/unit.h"

#include "base/memory.h"

#include <dwarf.h>
#include <stdlib.h>

struct unit_function {
    void *entry;             /* its Dwarf_Die's `addr` */
    struct scope_tree *tree; /* once it was asked for */
};

static uint64_t number_of(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : otherwise;
}

void unit_init(struct unit *unit, struct dwarf_file *dwarf_file, Dwarf_Die root, const char *build_folder)
{
    Dwarf_Attribute attribute;
    build_folder = dwarf_formstring(dwarf_attr(&root, DW_AT_comp_dir, &attribute)) ?: build_folder;
    *unit = (struct unit){
        .dwarf_file = dwarf_file,
        .root = root,
        .language = (int)number_of(&root, DW_AT_language, 0),
        .header = line_header_read(dwarf_file, number_of(&root, DW_AT_stmt_list, UINT64_MAX), build_folder),
    };
    if (!unit->header.program.at && dwarf_hasattr(&root, DW_AT_stmt_list))
        dwarf_file_report(dwarf_file, "a line table is damaged, or of an unknown version");
}

void unit_clear(void *record)
{
    struct unit *unit = record;
    for (size_t i = 0; i < unit->tree_count; i++) {
        struct scope_tree *tree = unit->trees[i].tree;
        if (tree) {
            free(tree->scopes);
            ranges_clear(&tree->ranges);
            free(tree);
        }
    }
    free(unit->trees);
    ranges_clear(&unit->functions);
    line_table_clear(&unit->lines);
    line_header_clear(&unit->header);
}

bool unit_find_line(struct unit *unit, uint64_t address, struct line_row *row)
{
    if (!unit->has_lines)
        line_table_build(&unit->lines, &unit->header);
    unit->has_lines = true;
    return line_table_find(&unit->lines, &unit->header, address, row);
}

static void check_walk(const struct unit *unit, const struct die_walk *walk)
{
    if (walk->failed)
        dwarf_file_report(unit->dwarf_file, "an entry is damaged, or of an unknown form");
}

/* Most of a unit is types and the insides of functions, and only few functions are defined there. */
static bool usually_holds_functions(const struct unit *unit, int tag)
{
    bool is_type = tag == DW_TAG_structure_type || tag == DW_TAG_enumeration_type;
    return tag == DW_TAG_namespace || tag == DW_TAG_module || (is_type && unit->language == DW_LANG_Rust);
}

static void search_functions(struct unit *unit)
{
    bool everywhere = ++unit->searched == SEARCHED_EVERYWHERE;
    size_t known = unit->tree_count, passed = 0;
    struct die_walk walk = die_walk_begin(&unit->root);
    while (walk.depth > 0) {
        int tag = dwarf_tag(&walk.die);
        if (passed < known && unit->trees[passed].entry == walk.die.addr)
            passed++;
        else if (tag == DW_TAG_subprogram && add_code_ranges(&unit->functions, unit->dwarf_file, &walk.die,
                                                             unit->split, unit->tree_count))
            *APPEND(unit->trees, unit->tree_count) = (struct unit_function){.entry = walk.die.addr};
        die_walk_next(&walk, everywhere || usually_holds_functions(unit, tag));
    }
    check_walk(unit, &walk);
    ranges_sort(&unit->functions);
}

static struct scope_tree *read_scopes(const struct unit *unit, Dwarf_Die function)
{
    struct scope_tree *tree = NEW(struct scope_tree);
    *APPEND(tree->scopes, tree->count) = (struct scope){.die = function};
    uint32_t caller = 0;
    struct die_walk walk = die_walk_begin(&function);
    while (walk.depth > 0) {
        while (tree->scopes[caller].depth >= walk.depth)
            caller = tree->scopes[caller].caller;
        int tag = dwarf_tag(&walk.die);
        bool is_call = tag == DW_TAG_inlined_subroutine &&
                       add_code_ranges(&tree->ranges, unit->dwarf_file, &walk.die, unit->split, tree->count);
        if (is_call) {
            *APPEND(tree->scopes, tree->count) =
                (struct scope){.die = walk.die, .depth = walk.depth, .caller = caller};
            caller = tree->count - 1;
        }
        die_walk_next(&walk, is_call || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                                 tag == DW_TAG_catch_block);
    }
    check_walk(unit, &walk);
    ranges_sort(&tree->ranges);
    return tree;
}

struct scope_tree *unit_find_function(struct unit *unit, uint64_t address, struct range *piece)
{
    const struct range *found;
    while (!(found = ranges_find(&unit->functions, address)) && unit->searched != SEARCHED_EVERYWHERE)
        search_functions(unit);
    if (!found)
        return NULL;
    *piece = *found;
    struct unit_function *function = &unit->trees[found->value];
    Dwarf_Die die;
    if (!function->tree && dwarf_die_addr_die(unit->dwarf_file->dwarf, function->entry, &die))
        function->tree = read_scopes(unit, die);
    return function->tree;
}

uint32_t scope_tree_find(const struct scope_tree *tree, uint64_t address)
{
    uint32_t innermost = 0;
    for (const struct range *at = ranges_find(&tree->ranges, address); at; at = ranges_find_next(at, address))
        innermost = MAX(innermost, at->value);
    return innermost;
}

struct line_row scope_call_site(struct scope *scope)
{
    return (struct line_row){.file = number_of(&scope->die, DW_AT_call_file, UINT32_MAX),
                             .line = number_of(&scope->die, DW_AT_call_line, 0)};
}

bool scope_is_called_at_its_declaration(struct scope *scope)
{
    int line, column;
    return dwarf_decl_line(&scope->die, &line) == 0 && dwarf_decl_column(&scope->die, &column) == 0 &&
           number_of(&scope->die, DW_AT_call_line, 0) == (uint64_t)line &&
           number_of(&scope->die, DW_AT_call_column, 0) == (uint64_t)column;
}
