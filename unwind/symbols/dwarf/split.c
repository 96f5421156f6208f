#include "unwind/symbols/dwarf/split.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <dwarf.h>

struct split_file {
    struct elf_image *file; /* NULL for a unit in the package */
    struct dwarf_view view;
    Dwarf_Die root;
};

struct split_files {
    struct debug_finder *finder;
    const struct dwarf_view *skeletons;
    struct split_file package;
    bool sought_package;
    struct split_file **units;
    size_t unit_count;
};

/* The search for one skeleton's other half. */
struct quest {
    struct split_files *files;
    Dwarf_Die skeleton;
    uint64_t id;
    struct split_file *found;
};

struct split_files *split_files_create(struct debug_finder *finder, const struct dwarf_view *skeletons)
{
    struct split_files *files = NEW(struct split_files);
    *files = (struct split_files){.finder = finder, .skeletons = skeletons};
    return files;
}

static void close_split_file(struct split_file *split)
{
    dwarf_view_close(&split->view);
    elf_image_close(split->file);
}

void split_files_destroy(struct split_files *files)
{
    for (size_t i = 0; i < files->unit_count; i++) {
        close_split_file(files->units[i]);
        free(files->units[i]);
    }
    close_split_file(&files->package);
    free(files->units);
    free(files);
}

static Dwarf_Attribute *either_attribute(Dwarf_Die *die, unsigned standard, unsigned gnu,
                                         Dwarf_Attribute *result)
{
    return dwarf_attr(die, standard, result) ?: dwarf_attr(die, gnu, result);
}

static struct bytes skeleton_part(struct quest *quest, enum debug_section section, Dwarf_Attribute *base)
{
    Dwarf_Word offset = 0;
    dwarf_formudata(base, &offset);
    return bytes_from(quest->files->skeletons->sections[section], offset);
}

/* libdw joins the halves only if it may open the file itself. So the split unit is given, as sections of its
 * own, the parts of the binary's that it refers to. */
static bool open_unit(struct quest *quest)
{
    struct dwarf_view *view = &quest->found->view;
    Dwarf_Attribute base;
    view->sections[DEBUG_ADDR] = skeleton_part(
        quest, DEBUG_ADDR, either_attribute(&quest->skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base));
    view->sections[DEBUG_RANGES] =
        skeleton_part(quest, DEBUG_RANGES, dwarf_attr(&quest->skeleton, DW_AT_GNU_ranges_base, &base));
    dwarf_view_begin(view, true);
    for (Dwarf_CU *cu = NULL; dwarf_get_units(view->dwarf, cu, &cu, NULL, NULL, NULL, NULL) == 0;) {
        uint8_t type;
        uint64_t id;
        if (dwarf_cu_info(cu, NULL, &type, &quest->found->root, NULL, &id, NULL, NULL) == 0 &&
            type == DW_UT_split_compile && id == quest->id)
            return true;
    }
    dwarf_view_close(view);
    return false;
}

static bool is_unit_file(void *context, const struct elf_image *file)
{
    struct quest *quest = context;
    dwarf_view_load(&quest->found->view, file, true);
    return open_unit(quest);
}

/* A package's index: a header, a hash table of ids and row numbers, a row of section codes, then a row of
 * offsets for each unit and a row of sizes for each. */
struct package_row {
    struct bytes sections, offsets, sizes;
};

static struct package_row find_row(const struct elf_image *package, uint64_t id)
{
    const struct elf_section *section = elf_image_section(package, ".debug_cu_index");
    struct bytes index = section ? bytes_from(section->stored, 4) : (struct bytes){0};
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

static bool is_package(void *context, const struct elf_image *file)
{
    return find_row(file, ((struct quest *)context)->id).sizes.size > 0;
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

static bool find_in_package(struct quest *quest)
{
    struct split_files *files = quest->files;
    struct split_file *package = &files->package;
    if (!files->sought_package) {
        files->sought_package = true;
        SCOPED(free_memory) char *path = text_format("%s.dwp", files->finder->module_path);
        if ((package->file = find_split_file(files->finder, path, is_package, quest)))
            dwarf_view_load(&package->view, package->file, true);
        dwarf_view_await_info(&package->view);
    }
    struct package_row row = package->file ? find_row(package->file, quest->id) : (struct package_row){0};
    if (row.sizes.size == 0)
        return false;
    struct bytes *sections = quest->found->view.sections;
    sections[DEBUG_STR] = package->view.sections[DEBUG_STR];
    while (row.sizes.size > 0) {
        enum debug_section section = section_from_code(bytes_unsigned(&row.sections, 4));
        uint64_t offset = bytes_unsigned(&row.offsets, 4), size = bytes_unsigned(&row.sizes, 4);
        if (section != DEBUG_SECTION_COUNT)
            sections[section] = bytes_slice(package->view.sections[section], offset, size);
    }
    return open_unit(quest);
}

static bool find_in_own_file(struct quest *quest, const char *build_folder)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(either_attribute(&quest->skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return false;
    SCOPED(free_memory)
    char *path = text_format("%s/%s", name[0] != '/' && build_folder ? build_folder : "", name);
    quest->found->file = find_split_file(quest->files->finder, path, is_unit_file, quest);
    return quest->found->file != NULL;
}

void split_files_complete(struct split_files *files, struct unit *unit)
{
    struct quest quest = {.files = files, .skeleton = unit->root};
    uint8_t type;
    if (dwarf_cu_info(unit->root.cu, NULL, &type, NULL, NULL, &quest.id, NULL, NULL) != 0 ||
        type != DW_UT_skeleton)
        return;
    quest.found = NEW(struct split_file);
    if (!find_in_package(&quest) && !find_in_own_file(&quest, unit->header.build_folder)) {
        free(quest.found);
        return;
    }
    *APPEND(files->units, files->unit_count) = quest.found;
    dwarf_lowpc(&quest.skeleton, &unit->split_base);
    unit->root = quest.found->root;
    unit->language = dwarf_srclang(&unit->root);
}
