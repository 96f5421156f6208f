#include "symbols/dwarf/dwarf_file.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/read_error.h"

enum { NAMES_SECTION = 1, FIRST_DEBUG_SECTION };

/* A unit in a package's index has an id, a row number, and an offset and a size in two sections at least. */
enum { MIN_INDEX_BYTES_PER_UNIT = 28 };

struct elf_headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[FIRST_DEBUG_SECTION + DEBUG_CU_INDEX];
    char names[256];
};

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
    [DEBUG_CU_INDEX] = "cu_index",
};

void dwarf_file_report(const struct dwarf_file *dwarf_file, const char *cause)
{
    read_error_note(dwarf_file->read_error, "debug information", dwarf_file->path, cause);
}

void dwarf_file_report_missing(const struct dwarf_file *dwarf_file, const char *path)
{
    SCOPED(free_memory)
    char *cause = text_format("part of it is in %s, which is missing or of another build", path);
    dwarf_file_report(dwarf_file, cause);
}

static const struct elf_section *find_section(const struct elf_file *file, const char *prefix,
                                              enum debug_section section, bool split)
{
    char name[32];
    snprintf(name, sizeof name, "%s%s%s", prefix, section_stems[section],
             split && section != DEBUG_CU_INDEX ? ".dwo" : "");
    return elf_file_section(file, name);
}

/* With a zero byte after it, so that its last string ends. */
static size_t room_to_inflate(const struct elf_section *section)
{
    return section_is_compressed(section) ? round_up_to_pages(compressed_section_read(section).size + 1) : 0;
}

static bool report_unless_sound(const struct dwarf_file *dwarf_file, enum debug_section section,
                                bool is_sound)
{
    if (is_sound)
        return true;
    SCOPED(free_memory)
    char *cause = text_format("the compressed data of .debug_%s is damaged", section_stems[section]);
    dwarf_file_report(dwarf_file, cause);
    return false;
}

static void set_inflated(struct dwarf_file *dwarf_file, enum debug_section section, struct bytes contents)
{
    dwarf_file->sections[section] = contents;
    report_unless_sound(dwarf_file, section, contents.at);
}

static struct bytes start_paging(struct dwarf_file *dwarf_file, enum debug_section section,
                                 struct compressed_section compressed, const void *room)
{
    dwarf_file->paged[section] = paged_section_create(compressed, room);
    bool is_usable = section == DEBUG_INFO || paged_section_verify(dwarf_file->paged[section]);
    return is_usable ? (struct bytes){.at = room, .size = compressed.size} : (struct bytes){0};
}

static void place_compressed(struct dwarf_file *dwarf_file, enum debug_section section,
                             struct compressed_section compressed, const void *room,
                             enum dwarf_loading loading)
{
    /* Reads of the other sections are scattered, and each would inflate from a checkpoint. */
    bool is_read_by_unit = section == DEBUG_INFO || section == DEBUG_LINE;
    if (loading == LOAD_PAGED && is_read_by_unit && section_is_worth_paging(compressed)) {
        set_inflated(dwarf_file, section, start_paging(dwarf_file, section, compressed, room));
    } else if (section == DEBUG_INFO) {
        inflation_start(&dwarf_file->pending_info, compressed, room);
        dwarf_file->awaits_info = true;
    } else {
        set_inflated(dwarf_file, section, inflate_section(compressed, room));
    }
}

static void place_sections(struct dwarf_file *dwarf_file, const struct elf_section *const *found,
                           struct bytes mapped_file, enum dwarf_loading loading)
{
    const unsigned char *room = mapped_file.at;
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++) {
        if (!found[i])
            continue;
        /* Our own mapping, since the caller may close the file. */
        struct elf_section section = *found[i];
        section.stored = bytes_slice(mapped_file, section.header.sh_offset, section.stored.size);
        room -= room_to_inflate(&section);
        if (section_is_compressed(&section))
            place_compressed(dwarf_file, i, compressed_section_read(&section), room, loading);
        else
            dwarf_file->sections[i] = section.stored;
    }
}

void dwarf_file_load(struct dwarf_file *dwarf_file, const struct elf_file *file, enum dwarf_loading loading,
                     struct error *read_error)
{
    bool split = loading == LOAD_SPLIT;
    *dwarf_file =
        (struct dwarf_file){.path = text_copy(file->path), .read_error = read_error, .split = split};
    const struct elf_section *found[DEBUG_SECTION_COUNT];
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++)
        found[i] = find_section(file, ".debug_", i, split) ?: find_section(file, ".zdebug_", i, split);
    struct error err;
    if (!inflation_is_allowed(file, found, COUNT_OF(found), &err)) {
        dwarf_file_report(dwarf_file, err.message);
        return;
    }
    const struct elf_section *index = found[DEBUG_CU_INDEX];
    size_t index_size = section_is_compressed(index) ? compressed_section_read(index).size
                        : index                      ? index->stored.size
                                                     : 0;
    size_t header_count = 1 + index_size / MIN_INDEX_BYTES_PER_UNIT;
    size_t room = round_up_to_pages(header_count * sizeof(struct elf_headers));
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++)
        room += room_to_inflate(found[i]);
    dwarf_file->memory = section_memory_map(file, room);
    if (!dwarf_file->memory.at) {
        dwarf_file_report(dwarf_file, "there is no memory for it");
        return;
    }
    dwarf_file->free_headers = header_count;
    place_sections(dwarf_file, found, bytes_from(dwarf_file->memory, room), loading);
}

void dwarf_file_await_info(struct dwarf_file *dwarf_file)
{
    if (dwarf_file->awaits_info)
        set_inflated(dwarf_file, DEBUG_INFO, inflation_end(&dwarf_file->pending_info));
    dwarf_file->awaits_info = false;
}

bool dwarf_file_verify_info(const struct dwarf_file *dwarf_file)
{
    struct paged_section *paged = dwarf_file->paged[DEBUG_INFO];
    return report_unless_sound(dwarf_file, DEBUG_INFO, !paged || paged_section_verify(paged));
}

static void write_headers(struct elf_headers *headers, const struct dwarf_file *dwarf_file)
{
    headers->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = offsetof(struct elf_headers, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = COUNT_OF(headers->sections),
        .e_shstrndx = NAMES_SECTION,
    };
    headers->sections[NAMES_SECTION] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                    .sh_offset = offsetof(struct elf_headers, names),
                                                    .sh_size = sizeof headers->names};
    size_t name = 1;
    for (enum debug_section i = 0; i < DEBUG_CU_INDEX; i++) {
        struct bytes contents = dwarf_file->sections[i];
        headers->sections[FIRST_DEBUG_SECTION + i] =
            (Elf64_Shdr){.sh_name = name,
                         .sh_type = SHT_PROGBITS,
                         .sh_offset = contents.size ? contents.at - (unsigned char *)headers : 0,
                         .sh_size = contents.size};
        name += 1 + snprintf(headers->names + name, sizeof headers->names - name, ".debug_%s%s",
                             section_stems[i], dwarf_file->split ? ".dwo" : "");
    }
}

/* The ELF file begins at a free set of headers, and goes on to the end of the owner's memory. */
static bool begin_in(struct dwarf_file *dwarf_file, struct dwarf_file *owner)
{
    if (owner->free_headers == 0)
        return false;
    struct bytes image = bytes_from(owner->memory, --owner->free_headers * sizeof(struct elf_headers));
    write_headers((struct elf_headers *)image.at, dwarf_file);
    dwarf_file->elf = elf_memory((char *)image.at, image.size);
    dwarf_file->dwarf = dwarf_file->elf ? dwarf_begin_elf(dwarf_file->elf, DWARF_C_READ, NULL) : NULL;
    if (!dwarf_file->dwarf)
        dwarf_file_report(dwarf_file, dwarf_file->elf ? dwarf_errmsg(-1) : elf_errmsg(-1));
    return dwarf_file->dwarf != NULL;
}

bool dwarf_file_begin(struct dwarf_file *dwarf_file)
{
    dwarf_file_await_info(dwarf_file);
    return begin_in(dwarf_file, dwarf_file);
}

bool dwarf_file_begin_in_package(struct dwarf_file *dwarf_file, struct dwarf_file *package)
{
    dwarf_file->path = text_copy(package->path);
    dwarf_file->read_error = package->read_error;
    dwarf_file->split = true;
    return begin_in(dwarf_file, package);
}

void dwarf_file_close(struct dwarf_file *dwarf_file)
{
    dwarf_file_await_info(dwarf_file);
    dwarf_end(dwarf_file->dwarf);
    elf_end(dwarf_file->elf);
    for (enum debug_section i = 0; i < DEBUG_SECTION_COUNT; i++)
        paged_section_destroy(dwarf_file->paged[i]);
    section_memory_unmap(dwarf_file->memory);
    free(dwarf_file->path);
    *dwarf_file = (struct dwarf_file){0};
}

struct bytes take_dwarf_table(struct bytes *section, size_t *offset_size)
{
    uint64_t length = bytes_unsigned(section, 4);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return bytes_take(section, length == UINT32_MAX ? bytes_unsigned(section, 8) : length);
}
