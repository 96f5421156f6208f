/* A process's memory, from its core and from the files that the core relies on. */
#include "target/core/core.h"

#include "base/memory.h"

const struct core_segment *core_segment_at(const struct core *core, uint64_t address)
{
    size_t below = COUNT_LEADING(i, core->segment_count, core->segments[i].end <= address);
    return below < core->segment_count && core->segments[below].start <= address ? &core->segments[below]
                                                                                 : NULL;
}

static bool is_stored(const struct core_segment *segment, uint64_t address)
{
    return segment && address - segment->start < segment->stored_size;
}

static size_t read_segment(const struct core *core, const struct core_segment *segment, uint64_t address,
                           void *buffer, size_t size)
{
    uint64_t into = address - segment->start;
    ssize_t got =
        pread(core->fd, buffer, MIN(size, segment->stored_size - into), (off_t)(segment->offset + into));
    return got < 0 ? 0 : (size_t)got;
}

size_t core_read_stored(const struct core *core, uint64_t address, void *buffer, size_t size)
{
    const struct core_segment *segment = core_segment_at(core, address);
    return is_stored(segment, address) ? read_segment(core, segment, address, buffer, size) : 0;
}

struct bytes core_read_elf_start(const struct core *core, uint64_t address,
                                 unsigned char buffer[MAX_SIGNATURE_BYTES])
{
    bool is_there = address &&
                    core_read_stored(core, address, buffer, MAX_SIGNATURE_BYTES) == MAX_SIGNATURE_BYTES &&
                    memcmp(buffer, ELFMAG, SELFMAG) == 0;
    return (struct bytes){.at = buffer, .size = is_there ? MAX_SIGNATURE_BYTES : 0};
}

/* What the process could write may have been left out by its coredump_filter, and be nothing like the file.
 */
static bool is_read_only(const struct elf_file *file, const struct map_entry *entry)
{
    const Elf64_Phdr *first = elf_file_segment(file, PT_LOAD);
    uint64_t bias = first ? entry->header_address - (first->p_vaddr - first->p_offset) : 0;
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->header.e_phnum;
         segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && bias + segment->p_vaddr < entry->end &&
            bias + segment->p_vaddr + segment->p_filesz > entry->start)
            return false;
    return entry->header_address;
}

static size_t read_file(struct core *core, uint64_t address, void *buffer, size_t size)
{
    const struct listed_mapping *mapping = mapping_table_find(&core->mappings, address);
    const struct elf_file *file = mapping ? core_file_behind(core, &mapping->entry) : NULL;
    if (!file || !is_read_only(file, &mapping->entry))
        return 0;
    const struct map_entry *entry = &mapping->entry;
    ssize_t got = pread(file->fd, buffer, MIN(size, entry->end - address),
                        (off_t)(entry->file_offset + (address - entry->start)));
    return got < 0 ? 0 : (size_t)got;
}

size_t core_read_memory(struct core *core, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    address &= ADDRESS_MASK;
    for (size_t got = 1; got > 0 && done < size; done += got) {
        const struct core_segment *segment = core_segment_at(core, address + done);
        got = is_stored(segment, address + done)
                  ? read_segment(core, segment, address + done, (char *)buffer + done, size - done)
                  : read_file(core, address + done, (char *)buffer + done, size - done);
    }
    return done;
}
