#include "unwind/symbols/dwarf/view.h"

#include "base/memory.h"
#include "unwind/symbols/mapping.h"

#include <stdio.h>

enum { NAMES_SECTION = 1, FIRST_DEBUG_SECTION };

static const char *const section_stems[DEBUG_SECTION_COUNT] = {
    [DEBUG_INFO] = "info",
    [DEBUG_ABBREV] = "abbrev",
    [DEBUG_ARANGES] = "aranges",
    [DEBUG_STR] = "str",
    [DEBUG_STR_OFFSETS] = "str_offsets",
    [DEBUG_LINE] = "line",
    [DEBUG_LINE_STR] = "line_str",
    [DEBUG_ADDR] = "addr",
    [DEBUG_RANGES] = "ranges",
    [DEBUG_RNGLISTS] = "rnglists",
};

static const struct elf_section *find_section(const struct elf_image *file, const char *prefix,
                                              enum debug_section section, bool split)
{
    char name[32];
    snprintf(name, sizeof name, "%s%s%s", prefix, section_stems[section], split ? ".dwo" : "");
    return elf_image_section(file, name);
}

void dwarf_view_load(struct dwarf_view *view, const struct elf_image *file, bool split)
{
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++) {
        const struct elf_section *section =
            find_section(file, ".debug_", i, split) ?: find_section(file, ".zdebug_", i, split);
        if (section && !section_is_compressed(section))
            view->sections[i] = section->stored;
        else if (section && i == DEBUG_INFO)
            inflation_start(&view->pending_info, section);
        else if (section)
            view->sections[i] = view->inflated[i] = inflate_section(section);
    }
}

void dwarf_view_await_info(struct dwarf_view *view)
{
    if (view->pending_info.section)
        view->sections[DEBUG_INFO] = view->inflated[DEBUG_INFO] = inflation_end(&view->pending_info);
}

static void draw_outline(struct elf_outline *outline, bool split)
{
    outline->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_shoff = offsetof(struct elf_outline, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = COUNT_OF(outline->sections),
        .e_shstrndx = NAMES_SECTION,
    };
    outline->sections[NAMES_SECTION] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                    .sh_offset = offsetof(struct elf_outline, names),
                                                    .sh_size = sizeof outline->names};
    size_t offset = 1;
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++) {
        outline->sections[FIRST_DEBUG_SECTION + i] = (Elf64_Shdr){.sh_name = offset, .sh_type = SHT_PROGBITS};
        offset += 1 + snprintf(outline->names + offset, sizeof outline->names - offset, ".debug_%s%s",
                               section_stems[i], split ? ".dwo" : "");
    }
}

bool dwarf_view_begin(struct dwarf_view *view, bool split)
{
    dwarf_view_await_info(view);
    draw_outline(&view->outline, split);
    view->elf = elf_memory((char *)&view->outline, sizeof view->outline);
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++) {
        Elf_Data *data = elf_getdata(elf_getscn(view->elf, FIRST_DEBUG_SECTION + i), NULL);
        if (!data)
            return false;
        data->d_buf = (void *)view->sections[i].at;
        data->d_size = view->sections[i].size;
    }
    view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
    return view->dwarf != NULL;
}

void dwarf_view_close(struct dwarf_view *view)
{
    dwarf_view_await_info(view);
    dwarf_end(view->dwarf);
    elf_end(view->elf);
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++)
        mapping_release(view->inflated[i]);
    *view = (struct dwarf_view){0};
}

struct bytes take_dwarf_table(struct bytes *section, size_t *offset_size)
{
    uint64_t length = bytes_unsigned(section, 4);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return bytes_take(section, length == UINT32_MAX ? bytes_unsigned(section, 8) : length);
}
