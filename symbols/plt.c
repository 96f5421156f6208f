#include "symbols/plt.h"

#include "arch/plt.h"
#include "base/memory.h"
#include "base/text.h"
#include "elf/dynamic_symbols.h"

#include <stdlib.h>

static void index_sections(struct plt *plt, const struct elf_file *file)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const struct elf_section *section = &file->sections[i];
        if (text_starts_with(section->name, ".plt") || strcmp(section->name, ".iplt") == 0)
            ranges_add(&plt->sections, section->header.sh_addr,
                       section->header.sh_addr + section->stored.size, i);
    }
    ranges_sort(&plt->sections);
}

static const char *target_of(const Elf64_Rela *relocation, const struct symbol_arrays *imports,
                             struct symbol_table *symbols)
{
    enum slot_filler filler = arch_slot_filler(ELF64_R_TYPE(relocation->r_info));
    if (filler != SLOT_SYMBOL)
        return filler == SLOT_RESOLVER ? symbol_table_function(symbols, relocation->r_addend, NULL).name
                                       : NULL;
    uint64_t entry = ELF64_R_SYM(relocation->r_info) * sizeof(Elf64_Sym);
    return bytes_string_at(
        imports->names,
        bytes_number_at(imports->symbols, entry + offsetof(Elf64_Sym, st_name), sizeof(Elf64_Word)));
}

static void index_slots(struct plt *plt, const struct elf_file *file, struct symbol_table *symbols)
{
    struct symbol_arrays imports = dynamic_symbols(file);
    /* A damaged file can have the same relocations in thousands of sections. */
    size_t left = file->contents.size / sizeof(Elf64_Rela);
    for (size_t i = 0; i < file->section_count; i++) {
        const struct elf_section *section = &file->sections[i];
        if (section->header.sh_type != SHT_RELA || !(section->header.sh_flags & SHF_ALLOC))
            continue;
        Elf64_Rela relocation;
        for (struct bytes rest = section->stored; rest.size >= sizeof relocation && left > 0; left--) {
            memcpy(&relocation, bytes_take(&rest, sizeof relocation).at, sizeof relocation);
            const char *target = target_of(&relocation, &imports, symbols);
            if (target && *target) {
                ranges_add(&plt->slots, relocation.r_offset, relocation.r_offset + 1, plt->target_count);
                *APPEND(plt->targets, plt->target_count) = target;
            }
        }
    }
    ranges_sort(&plt->slots);
}

static uint64_t slot_of(const struct elf_section *section, uint64_t stub)
{
    return arch_stub_slot(bytes_from(section->stored, stub - section->header.sh_addr), stub);
}

const char *plt_slot_target(struct plt *plt, const struct elf_file *file, struct symbol_table *symbols,
                            uint64_t address)
{
    if (!plt->has_slots)
        index_slots(plt, file, symbols);
    plt->has_slots = true;
    const struct range *slot = ranges_find(&plt->slots, address);
    return slot ? plt->targets[slot->value] : NULL;
}

struct symbol plt_find(struct plt *plt, const struct elf_file *file, struct symbol_table *symbols,
                       uint64_t address)
{
    if (!plt->has_sections)
        index_sections(plt, file);
    plt->has_sections = true;
    const struct range *within = ranges_find(&plt->sections, address);
    if (!within)
        return (struct symbol){0};

    /* Linkers do not always say how long their stubs are. */
    const struct elf_section *section = &file->sections[within->value];
    uint64_t start = address - (address - within->start) % STUB_ALIGNMENT;
    for (uint64_t size = STUB_ALIGNMENT; size < MAX_STUB_BYTES && !slot_of(section, start);
         size += STUB_ALIGNMENT)
        start -= STUB_ALIGNMENT;
    const char *target = plt_slot_target(plt, file, symbols, slot_of(section, start));
    if (!target || start < within->start)
        return (struct symbol){0};
    uint64_t size = STUB_ALIGNMENT;
    while (size < MAX_STUB_BYTES && !slot_of(section, start + size))
        size += STUB_ALIGNMENT;
    return (struct symbol){target, start, MIN(start + size, within->end)};
}

void plt_clear(struct plt *plt)
{
    ranges_clear(&plt->sections);
    ranges_clear(&plt->slots);
    free(plt->targets);
    *plt = (struct plt){0};
}
