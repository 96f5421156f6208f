#include "symbols/dwarf/debug_info.h"

#include "base/memory.h"
#include "base/scope.h"
#include "symbols/dwarf/function_names.h"
#include "symbols/dwarf/split_dwarf.h"
#include "symbols/dwarf/unit_index.h"
#include "symbols/worker/progress.h"

#include <dwarf.h>

enum { MAX_ORIGINS = 8 };

struct debug_info {
    struct dwarf_file main_file, dwz_file;
    struct split_files *split_files;
    struct symbol_table *symbols;
    struct intern_table *texts;

    struct unit_index index;
    struct pointer_map units;     /* of struct unit, by Dwarf_CU */
    struct pointer_map functions; /* of struct debug_function, by the entry that all copies share */
    struct pointer_map child_lists;
    struct pointer_map checksums; /* of pointers to them, by path */
};

static void attach_dwz_file(struct debug_info *info, const struct elf_file *file, struct debug_finder *finder)
{
    if (elf_file_section(file, ".debug_sup"))
        dwarf_file_report(&info->main_file, "part of it is in a supplementary file, which is not supported");
    const struct elf_section *link = elf_file_section(file, ".gnu_debugaltlink");
    if (!link)
        return;
    struct elf_file *shared = find_dwz_file(finder, link->stored);
    if (!shared) {
        dwarf_file_report_missing(&info->main_file, bytes_string_at(link->stored, 0) ?: "dwz's file");
        return;
    }
    dwarf_file_load(&info->dwz_file, shared, LOAD_WHOLE, info->main_file.read_error);
    /* dwz may have moved only strings. libdw refuses a file with neither units nor lines, so it is given the
     * strings as a line section too, which it never reads. */
    struct bytes *sections = info->dwz_file.sections;
    dwarf_file_await_info(&info->dwz_file);
    if (sections[DEBUG_INFO].size == 0 && sections[DEBUG_LINE].size == 0)
        sections[DEBUG_LINE] = sections[DEBUG_STR];
    if (dwarf_file_begin(&info->dwz_file))
        dwarf_setalt(info->main_file.dwarf, info->dwz_file.dwarf);
    elf_file_close(shared);
}

struct debug_info *debug_info_create(const struct elf_file *file, struct debug_finder *finder,
                                     struct symbol_table *symbols, struct intern_table *texts,
                                     struct error *read_error)
{
    struct debug_info *info = NEW(struct debug_info);
    info->symbols = symbols;
    info->texts = texts;
    info->split_files = split_files_create(finder, &info->main_file);
    dwarf_file_load(&info->main_file, file, naming_is_in_background() ? LOAD_PAGED : LOAD_WHOLE, read_error);
    unit_index_read_aranges(&info->index, info->main_file.sections[DEBUG_ARANGES]);
    if (info->main_file.pending_info.has_thread)
        symbol_table_prepare(symbols);
    /* libdw reads the start of every unit before the one that it is asked for, but only once. The scan has it
     * do that, and frees a paged section behind it. */
    if (!dwarf_file_begin(&info->main_file) ||
        (info->main_file.paged[DEBUG_INFO] && !unit_index_scan(&info->index, &info->main_file))) {
        debug_info_destroy(info);
        return NULL;
    }
    attach_dwz_file(info, file, finder);
    return info;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    pointer_map_clear(&info->units, unit_clear);
    pointer_map_clear(&info->functions, NULL);
    pointer_map_clear(&info->checksums, NULL);
    child_lists_clear(&info->child_lists);
    unit_index_clear(&info->index);
    split_files_destroy(info->split_files);
    dwarf_file_close(&info->main_file);
    dwarf_file_close(&info->dwz_file);
    free(info);
}

/* Our record of `cu`. With dwz or link-time optimization, an entry of the unit `home` can refer to another.
 */
static struct unit *unit_of(struct debug_info *info, Dwarf_CU *cu, struct unit *home)
{
    Dwarf *dwarf = dwarf_cu_getdwarf(cu);
    if (home && (cu == home->root.cu || (dwarf != info->main_file.dwarf && dwarf != info->dwz_file.dwarf)))
        return home;
    bool added;
    struct unit *unit = pointer_map_get(&info->units, cu, sizeof *unit, &added);
    Dwarf_Die root;
    if (added && dwarf_cu_die(cu, &root, NULL, NULL, NULL, NULL, NULL, NULL))
        unit_init(unit, dwarf == info->main_file.dwarf ? &info->main_file : &info->dwz_file, root,
                  home ? home->header.build_folder : NULL);
    return unit;
}

static struct unit *unit_at(struct debug_info *info, uint64_t address)
{
    Dwarf_Die root;
    if (!unit_index_find(&info->index, &info->main_file, address, &root))
        return NULL;
    struct unit *unit = unit_of(info, root.cu, NULL);
    if (!unit->has_searched_split_file)
        split_files_complete(info->split_files, unit);
    unit->has_searched_split_file = true;
    return unit;
}

static const char *path_of(struct debug_info *info, struct unit *unit, uint64_t number)
{
    bool is_new = number < unit->header.file_count && !unit->header.files[number].path, added;
    const char *path = line_header_path(&unit->header, number, info->texts);
    if (path && is_new && unit->header.files[number].md5)
        *(const void **)pointer_map_get(&info->checksums, path, sizeof(void *), &added) =
            unit->header.files[number].md5;
    return path;
}

const unsigned char *debug_info_source_md5(struct debug_info *info, const char *path)
{
    bool added;
    return *(const void **)pointer_map_get(&info->checksums, intern_text(info->texts, path), sizeof(void *),
                                           &added);
}

static void read_declaration(struct debug_info *info, struct unit *home, Dwarf_Die *die,
                             struct symbol_function *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &number) == 0)
        function->file = path_of(info, unit_of(info, attribute.cu, home), number);
    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_line, &attribute), &number) == 0)
        function->line = number;
}

/* gcc does not say where a function is that it made up, as a lambda's operator() or an OpenMP region. It is
 * where the lambda's class is, or at least in the file of the function around it. */
static void inherit_declaration(struct debug_info *info, struct unit *home, Dwarf_Die die,
                                struct symbol_function *function)
{
    die_follow(&die, DW_AT_specification);
    Dwarf_Die ancestors[MAX_ANCESTORS];
    for (size_t count = die_ancestors(&info->child_lists, &die, ancestors); count-- > 0 && !function->file;) {
        int tag = dwarf_tag(&ancestors[count]);
        if (tag != DW_TAG_namespace)
            read_declaration(info, home, &ancestors[count], function);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_module)
            function->line = 0;
    }
}

static const struct debug_function *function_of(struct debug_info *info, struct unit *home,
                                                struct scope *scope)
{
    if (scope->function)
        return scope->function;
    Dwarf_Die die = scope->die;
    for (int i = 0; i < MAX_ORIGINS && die_follow(&die, DW_AT_abstract_origin); i++)
        continue;
    bool added;
    struct debug_function *function = pointer_map_get(&info->functions, die.addr, sizeof *function, &added);
    if (added) {
        struct function_namer namer = {info->symbols, info->texts, &info->child_lists};
        *function = name_function(&namer, &die, unit_of(info, die.cu, home)->language ?: home->language);
        read_declaration(info, home, &die, &function->function);
        if (!function->function.file && dwarf_hasattr_integrate(&die, DW_AT_artificial))
            inherit_declaration(info, home, die, &function->function);
    }
    return scope->function = function;
}

static void add_place(struct debug_info *info, struct unit *unit, struct place_list *places,
                      struct symbol_function function, struct line_row row)
{
    const char *file = path_of(info, unit, row.file);
    *APPEND(places->items, places->count) = (struct symbol_place){function, file, file ? row.line : 0};
}

bool debug_info_lookup(struct debug_info *info, uint64_t address, struct place_list *places)
{
    struct unit *unit = unit_at(info, address);
    if (!unit)
        return false;
    struct line_row row = {.file = UINT32_MAX};
    unit_find_line(unit, address, &row);
    struct range piece;
    struct scope_tree *tree = unit_find_function(unit, address, &piece);
    if (!tree) {
        add_place(info, unit, places, (struct symbol_function){0}, row);
        return false;
    }
    for (uint32_t at = scope_tree_find(tree, address); at != 0; at = tree->scopes[at].caller) {
        const struct debug_function *inlined = function_of(info, unit, &tree->scopes[at]);
        /* gcc splits a function's tail off and inlines it back, as a call that the source does not have. */
        const struct debug_function *caller = function_of(info, unit, &tree->scopes[tree->scopes[at].caller]);
        if (caller->function.full_name == inlined->function.full_name &&
            scope_is_called_at_its_declaration(&tree->scopes[at]))
            continue;
        /* An inlined function without a name, as when dwz's file is missing, counts as its caller's line. */
        if (inlined->function.named)
            add_place(info, unit, places, inlined->function, row);
        row = scope_call_site(&tree->scopes[at]);
    }
    const struct debug_function *real = function_of(info, unit, &tree->scopes[0]);
    add_place(info, unit, places, real->function, row);
    places->start = piece.start;
    places->end = piece.end;
    return real->is_better_than_symbol;
}
