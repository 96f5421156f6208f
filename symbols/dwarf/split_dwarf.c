#include "symbols/dwarf/split_dwarf.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <dwarf.h>

struct split_file {
    struct dwarf_file dwarf_file;
    Dwarf_Die root;
    struct split_tables tables;
};

struct split_files {
    struct debug_finder *finder;
    const struct dwarf_file *skeletons;
    struct dwarf_file package;
    bool has_searched_package;
    struct split_file **units;
    size_t unit_count;
};

/* The search for the split unit that belongs to one skeleton. */
struct split_search {
    struct split_files *files;
    Dwarf_Die skeleton;
    uint64_t id;
    struct split_file *found;
};

struct split_files *split_files_create(struct debug_finder *finder, const struct dwarf_file *skeletons)
{
    struct split_files *files = NEW(struct split_files);
    *files = (struct split_files){.finder = finder, .skeletons = skeletons};
    return files;
}

void split_files_destroy(struct split_files *files)
{
    for (size_t i = 0; i < files->unit_count; i++) {
        dwarf_file_close(&files->units[i]->dwarf_file);
        free(files->units[i]);
    }
    dwarf_file_close(&files->package);
    free(files->units);
    free(files);
}

static Dwarf_Attribute *either_attribute(Dwarf_Die *die, unsigned standard, unsigned gnu,
                                         Dwarf_Attribute *result)
{
    return dwarf_attr(die, standard, result) ?: dwarf_attr(die, gnu, result);
}

static struct bytes skeleton_part(struct split_search *search, enum debug_section section,
                                  Dwarf_Attribute *base)
{
    Dwarf_Word offset = 0;
    dwarf_formudata(base, &offset);
    return bytes_from(search->files->skeletons->sections[section], offset);
}

static void link_to_skeleton(struct split_search *search)
{
    struct split_tables *tables = &search->found->tables;
    Dwarf_Die *skeleton = &search->skeleton;
    Dwarf_Attribute base;
    tables->addresses = skeleton_part(
        search, DEBUG_ADDR, either_attribute(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base));
    tables->lists = tables->version >= 5 ? search->found->dwarf_file.sections[DEBUG_RNGLISTS]
                                         : skeleton_part(search, DEBUG_RANGES,
                                                         dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base));
    dwarf_lowpc(skeleton, &tables->base);
}

/* Closes the candidate unless libdw can read it and it has the unit. */
static bool find_unit(struct split_search *search)
{
    struct split_file *found = search->found;
    Dwarf *dwarf = found->dwarf_file.dwarf;
    for (Dwarf_CU *cu = NULL; dwarf && dwarf_get_units(dwarf, cu, &cu, NULL, NULL, NULL, NULL) == 0;) {
        uint8_t type;
        uint64_t id;
        if (dwarf_cu_info(cu, &found->tables.version, &type, &found->root, NULL, &id, NULL,
                          &found->tables.offset_size) == 0 &&
            type == DW_UT_split_compile && id == search->id)
            return true;
    }
    dwarf_file_close(&found->dwarf_file);
    return false;
}

static bool is_unit_file(void *context, const struct elf_file *file)
{
    struct split_search *search = context;
    dwarf_file_load(&search->found->dwarf_file, file, LOAD_SPLIT, search->files->skeletons->read_error);
    dwarf_file_begin(&search->found->dwarf_file);
    return find_unit(search);
}

/* A package's index: a header, a hash table of ids and row numbers, a row of section codes, then a row of
 * offsets for each unit and a row of sizes for each. */
struct package_row {
    struct bytes sections, offsets, sizes;
};

static struct package_row find_row(const struct dwarf_file *package, uint64_t id)
{
    struct bytes index = bytes_from(package->sections[DEBUG_CU_INDEX], 4);
    uint64_t row_size = 4 * bytes_unsigned(&index, 4), row_count = bytes_unsigned(&index, 4);
    uint64_t slot_count = bytes_unsigned(&index, 4);
    struct bytes ids = bytes_take(&index, 8 * slot_count), numbers = bytes_take(&index, 4 * slot_count);
    for (uint64_t tried = 0, slot = id; tried < numbers.size / 4; tried++, slot += id >> 32 | 1) {
        uint64_t row = bytes_number_at(numbers, slot % slot_count * 4, 4);
        if (row == 0)
            break;
        if (bytes_number_at(ids, slot % slot_count * 8, 8) == id)
            return (struct package_row){bytes_slice(index, 0, row_size),
                                        bytes_slice(index, row * row_size, row_size),
                                        bytes_slice(index, (row_count + row) * row_size, row_size)};
    }
    return (struct package_row){0};
}

static bool is_package(void *context, const struct elf_file *file)
{
    struct split_search *search = context;
    struct dwarf_file *package = &search->files->package;
    dwarf_file_load(package, file, LOAD_SPLIT, search->files->skeletons->read_error);
    dwarf_file_await_info(package);
    if (find_row(package, search->id).sizes.size > 0)
        return true;
    dwarf_file_close(package);
    return false;
}

static enum debug_section section_from_code(uint64_t code)
{
    switch (code) {
    case 1:
        return DEBUG_INFO;
    case 3:
        return DEBUG_ABBREV;
    case 6:
        return DEBUG_STR_OFFSETS;
    case 8:
        return DEBUG_RNGLISTS;
    default:
        return DEBUG_SECTION_COUNT;
    }
}

static bool find_in_package(struct split_search *search)
{
    struct split_files *files = search->files;
    struct dwarf_file *package = &files->package;
    if (!files->has_searched_package) {
        files->has_searched_package = true;
        SCOPED(free_memory) char *path = text_format("%s.dwp", files->finder->module_path);
        elf_file_close(find_split_file(files->finder, path, is_package, search));
    }
    struct package_row row = find_row(package, search->id);
    if (row.sizes.size == 0)
        return false;
    struct bytes *sections = search->found->dwarf_file.sections;
    sections[DEBUG_STR] = package->sections[DEBUG_STR];
    while (row.sizes.size > 0) {
        enum debug_section section = section_from_code(bytes_unsigned(&row.sections, 4));
        uint64_t offset = bytes_unsigned(&row.offsets, 4), size = bytes_unsigned(&row.sizes, 4);
        if (section != DEBUG_SECTION_COUNT)
            sections[section] = bytes_slice(package->sections[section], offset, size);
    }
    dwarf_file_begin_in_package(&search->found->dwarf_file, package);
    return find_unit(search);
}

static bool find_in_own_file(struct split_search *search, const char *build_folder)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(either_attribute(&search->skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return false;
    SCOPED(free_memory)
    char *path = text_format("%s/%s", name[0] != '/' && build_folder ? build_folder : "", name);
    elf_file_close(find_split_file(search->files->finder, path, is_unit_file, search));
    if (!search->found->dwarf_file.dwarf)
        dwarf_file_report_missing(search->files->skeletons, name);
    return search->found->dwarf_file.dwarf != NULL;
}

void split_files_complete(struct split_files *files, struct unit *unit)
{
    struct split_search search = {.files = files, .skeleton = unit->root};
    uint8_t type;
    if (dwarf_cu_info(unit->root.cu, NULL, &type, NULL, NULL, &search.id, NULL, NULL) != 0 ||
        type != DW_UT_skeleton)
        return;
    search.found = NEW(struct split_file);
    if (!find_in_package(&search) && !find_in_own_file(&search, unit->header.build_folder)) {
        free(search.found);
        return;
    }
    *APPEND(files->units, files->unit_count) = search.found;
    link_to_skeleton(&search);
    unit->dwarf_file = &search.found->dwarf_file;
    unit->split = &search.found->tables;
    unit->root = search.found->root;
    unit->language = dwarf_srclang(&unit->root);
}
