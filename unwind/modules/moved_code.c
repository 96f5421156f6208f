#include "unwind/modules/moved_code.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

/* Too long for other code to equal it by chance. Short, so that a patch costs little of the code around it.
 */
enum { BLOCK_BYTES = 256 };

enum { MAX_SEGMENTS = 64 };

/* Where an ELF header in memory says that its module lies. */
struct placement {
    uint64_t header_address, bias, end;
};

/* A child of fork has none of a file's pages until it touches them. An anonymous page that is missing is not
 * faulted in, since that could wait for the program itself. */
static size_t read_from(const struct target_process *process, bool is_in_file, uint64_t address, void *buffer,
                        size_t size)
{
    return (is_in_file ? target_read_memory : target_read_resident)(process, address, buffer, size);
}

/* False unless `holder` begins with a header, or its file does, and some of that module's code belongs where
 * `copy` is. */
static bool place_by_header(const struct target_process *process, const struct map_entry *holder,
                            const struct map_entry *copy, struct placement *placement)
{
    uint64_t address = holder->header_address ?: holder->start;
    bool is_in_file = holder->header_address;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!address || read_from(process, is_in_file, address, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS)
        return false;
    /* BOLT and patchelf move these far from the header, but as far in memory as in the file. */
    size_t count = read_from(process, is_in_file, address + header.e_phoff, segments,
                             header.e_phnum * sizeof *segments) /
                   sizeof *segments;
    bool has_bias = false, overlaps = false;
    *placement = (struct placement){.header_address = address};
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (!has_bias)
            placement->bias = address - (segment->p_vaddr - segment->p_offset);
        has_bias = true;
        uint64_t start = placement->bias + segment->p_vaddr, end = start + segment->p_filesz;
        placement->end = MAX(placement->end, end);
        overlaps |= segment->p_flags & PF_X && start < copy->end && end > copy->start;
    }
    return overlaps;
}

/* The header was copied with the code, or on its own, or is still the file's. */
static bool find_placement(const struct target_process *process, const struct map_entry *copy,
                           const struct map_neighbours *neighbours, struct placement *placement)
{
    return place_by_header(process, copy, copy, placement) ||
           place_by_header(process, &neighbours->previous, copy, placement) ||
           place_by_header(process, &neighbours->below, copy, placement);
}

enum module_lookup moved_code_find(struct module_table *table, struct target_process *process,
                                   const struct map_entry *copy, const struct map_neighbours *neighbours,
                                   bool maps_are_fresh, struct module **module, struct moved_code **moved)
{
    struct placement placement;
    if (strcmp(copy->path, "[vdso]") == 0 || !find_placement(process, copy, neighbours, &placement))
        return MODULE_GENERATED_CODE;
    /* Where the data was moved too, no mapping of the file is left. */
    struct map_entry program = {0};
    process->target->find_program(process, &program);
    SCOPED(free_memory) char *program_path = (char *)program.path;
    struct map_entry origins[] = {neighbours->above, neighbours->below, program};
    for (struct map_entry *origin = origins; origin < origins + COUNT_OF(origins); origin++) {
        if (!origin->inode || origin->start < placement.header_address || origin->start >= placement.end ||
            strcmp(origin->path, copy->path) == 0)
            continue;
        origin->header_address = placement.header_address;
        origin->is_from_snapshot = copy->is_from_snapshot;
        enum module_lookup found = module_table_find(table, process, origin, maps_are_fresh, module);
        if (found == MODULE_NEEDS_FRESH_MAPS)
            return found;
        if (*module && (*module)->file &&
            module_match_at(*module, process, origin->header_address) == MATCH_SAME) {
            *moved = NEW(struct moved_code);
            **moved = (struct moved_code){*origin, placement.bias, .is_in_file = copy->inode};
            (*moved)->origin.path = text_copy(origin->path);
            return MODULE_FOUND;
        }
        module_unref(*module);
    }
    return MODULE_GENERATED_CODE;
}

void moved_code_destroy(struct moved_code *moved)
{
    if (!moved)
        return;
    free((char *)moved->origin.path);
    intern_clear(&moved->equal_blocks);
    free(moved);
}

/* In the module's own addresses. */
struct block {
    uint64_t start, end;
};

/* False for an address outside the module's code. */
static bool block_at(const struct module *module, uint64_t address, struct block *block)
{
    const Elf64_Phdr *segment = elf_file_segment_at(module->file, address);
    if (!segment || !(segment->p_flags & PF_X))
        return false;
    uint64_t start = address - address % BLOCK_BYTES;
    *block = (struct block){MAX(start, segment->p_vaddr),
                            MIN(start + BLOCK_BYTES, segment->p_vaddr + segment->p_filesz)};
    return block->end > block->start;
}

bool moved_code_is_known(const struct moved_code *moved, const struct module *module, uint64_t address)
{
    struct block block;
    return block_at(module, address - moved->bias, &block) &&
           intern_find(&moved->equal_blocks, &block.start, sizeof block.start) != NO_ID;
}

bool moved_code_holds(struct moved_code *moved, const struct module *module,
                      const struct target_process *process, uint64_t address)
{
    struct block block;
    if (moved_code_is_known(moved, module, address))
        return true;
    if (!block_at(module, address - moved->bias, &block))
        return false;
    unsigned char mapped[BLOCK_BYTES], stored[BLOCK_BYTES];
    size_t size = block.end - block.start;
    /* The process has ended, or the page is in swap: the rest of the copy speaks for it. */
    if (read_from(process, moved->is_in_file, moved->bias + block.start, mapped, size) != size)
        return moved->equal_blocks.count > 0;
    if (elf_file_read(module->file, block.start, stored, size) != size || memcmp(mapped, stored, size) != 0)
        return false;
    intern(&moved->equal_blocks, &block.start, sizeof block.start, NULL);
    return true;
}
