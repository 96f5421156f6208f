/* Finds the programs and libraries that a core's process had mapped. The first page of each is in the core,
 * and tells its build. No other kind of file is read, since nothing would show that it is still the same. */
#include "target/core/core.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

/* Whether a loader would have mapped those pages of the file there. It may fill the gaps between segments. */
static bool fits_a_segment(const struct elf_file *file, uint64_t bias, const struct listed_mapping *mapping,
                           uint64_t page_size)
{
    const struct map_entry *entry = &mapping->entry;
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->header.e_phnum;
         segment++) {
        uint64_t start = bias + segment->p_vaddr, end = start + segment->p_filesz;
        if (segment->p_type != PT_LOAD || entry->start - entry->file_offset != start - segment->p_offset)
            continue;
        if (!mapping->executable ||
            (entry->start == start - start % page_size && entry->end == roundup(end, page_size)))
            return true;
    }
    return false;
}

static bool has_layout(const struct core *core, const struct file_source *source, const struct elf_file *file)
{
    const struct map_entry *first = &core->mappings.items[source->first_mapping].entry;
    const Elf64_Phdr *segment = elf_file_segment(file, PT_LOAD);
    if (!segment || first->file_offset != 0 || source->first_mapping == source->last_mapping)
        return false;
    for (size_t i = source->first_mapping; i <= source->last_mapping; i++) {
        struct listed_mapping mapping = core->mappings.items[i];
        /* Otherwise that is only a guess. */
        mapping.executable &= core_segment_at(core, mapping.entry.start) != NULL;
        if (mapping.entry.inode == first->inode &&
            !fits_a_segment(file, first->start - (segment->p_vaddr - segment->p_offset), &mapping,
                            core->page_size))
            return false;
    }
    return true;
}

/* The first page is lost where a core is truncated. What is left to go by is that the file has not changed
 * since before the core was written, and that its segments lie where the mappings do. */
static void match_by_layout(const struct core *core, struct file_source *source,
                            struct core_mapped_file *file)
{
    SCOPED(close_elf_file)
    struct elf_file *elf = elf_file_open(file_open_regular(core->search.root_fd, file->path));
    struct stat status;
    file->match = elf ? FILE_IN_DOUBT : FILE_MISSING;
    if (!elf)
        return;
    file->found_at = text_copy(file->path);
    if (!core->mappings.items[source->first_mapping].entry.deleted && fstat(elf->fd, &status) == 0 &&
        core_is_no_older_than(&core->facts, timespec_to_ns(status.st_ctim)) &&
        has_layout(core, source, elf)) {
        file->match = FILE_MATCHES_LAYOUT;
        source->elf = TAKE(elf);
    }
}

/* Nothing tells the kernel's mark for a deleted file from a name that ends so. */
static int find(const struct core *core, const struct file_source *source, struct bytes start,
                struct core_mapped_file *file)
{
    int fd = core->search.find(core->search.context, file->path, start, &file->found_at);
    if (fd >= 0 || file->found_at || !core->mappings.items[source->first_mapping].entry.deleted)
        return fd;
    SCOPED(free_memory) char *marked = text_format("%s" DELETED_MARK, file->path);
    return core->search.find(core->search.context, marked, start, &file->found_at);
}

static void match(struct core *core, size_t index)
{
    struct file_source *source = &core->sources[index];
    struct core_mapped_file *file = &core->facts.files[index];
    if (file->match != FILE_NOT_SOUGHT)
        return;
    unsigned char buffer[MAX_SIGNATURE_BYTES];
    uint64_t header_address = core->mappings.items[source->first_mapping].entry.header_address;
    struct bytes start = core_read_elf_start(core, header_address, buffer);
    if (start.size == 0) {
        file->match = FILE_MISSING;
        /* A first page that is there, and is not ELF, belongs to no program. */
        if (core_read_stored(core, header_address, buffer, sizeof buffer) < sizeof buffer)
            match_by_layout(core, source, file);
        return;
    }
    struct bytes build_id = elf_start_build_id(start);
    file->build_id = build_id.size > 0 ? build_id_to_hex(build_id) : NULL;
    source->elf = elf_file_open(find(core, source, start, file));
    if (source->elf)
        file->match = elf_start_has_id(start) ? FILE_MATCHES_BUILD_ID : FILE_MATCHES_FIRST_PAGE;
    else
        file->match = file->found_at ? FILE_OF_OTHER_BUILD : FILE_MISSING;
}

const struct elf_file *core_file_behind(struct core *core, const struct map_entry *entry)
{
    if (!entry->inode)
        return NULL;
    match(core, entry->inode - 1);
    return core->sources[entry->inode - 1].elf;
}

static bool has_code(const struct core *core, size_t index)
{
    for (size_t i = core->sources[index].first_mapping; i <= core->sources[index].last_mapping; i++)
        if (core->mappings.items[i].entry.inode == index + 1 && core->mappings.items[i].executable)
            return true;
    return false;
}

void core_target_need_file(struct target *target, const char *path)
{
    struct core *core = (struct core *)target;
    for (size_t i = 0; i < core->facts.file_count; i++)
        if (strcmp(core->facts.files[i].path, path) == 0 && has_code(core, i)) {
            core->facts.files[i].is_needed = true;
            match(core, i);
        }
}
