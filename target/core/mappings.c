/* The kernel writes a segment for every mapping. gdb leaves out those that a file holds unchanged, and with
 * them the flag that tells code from data. Neither gives inodes, or says whether a mapping is shared. */
#include "target/core/core.h"

#include "base/memory.h"
#include "base/text.h"

/* The same path can stand for two builds, where a library was replaced and loaded again. So each load is a
 * file of its own. One begins at offset 0, which lld's layout maps several times in a row. */
static bool continues_load(const struct map_entry *last, const struct file_range *range)
{
    return last->deleted == range->deleted && (range->file_offset > 0 || last->file_offset == 0);
}

struct path_table {
    struct intern_table paths;
    size_t *last_files; /* by the id of the path */
    size_t count;
};

static void path_table_clear(struct path_table *table)
{
    intern_clear(&table->paths);
    free(table->last_files);
}

/* For the mapping that is added next. */
static uint64_t make_up_inode(struct core *core, struct path_table *known, const struct file_range *range)
{
    bool is_new;
    uint32_t id = intern(&known->paths, range->path, strlen(range->path), &is_new);
    size_t *file = is_new ? APPEND(known->last_files, known->count) : &known->last_files[id];
    if (is_new || !continues_load(&core->mappings.items[core->sources[*file].last_mapping].entry, range)) {
        size_t source_count = *file = core->facts.file_count;
        *APPEND(core->sources, source_count) = (struct file_source){.first_mapping = core->mappings.count};
        *APPEND(core->facts.files, core->facts.file_count) =
            (struct core_mapped_file){.path = text_copy(range->path)};
    }
    core->sources[*file].last_mapping = core->mappings.count;
    return *file + 1;
}

static bool header_places_code_at(struct bytes start, uint64_t header_address, const struct map_entry *entry)
{
    Elf64_Phdr segment;
    bool has_bias = false;
    uint64_t bias = 0;
    for (size_t i = 0; elf_start_segment(start, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        bias = has_bias ? bias : header_address - (segment.p_vaddr - segment.p_offset);
        has_bias = true;
        uint64_t first = bias + segment.p_vaddr;
        if (segment.p_flags & PF_X && first < entry->end && first + segment.p_filesz > entry->start)
            return true;
    }
    return false;
}

/* Without a header, any part of a file that was mapped in pieces may be code. */
static bool is_omitted_code(const struct core *core, const struct listed_mapping *mapping)
{
    unsigned char buffer[MAX_SIGNATURE_BYTES];
    const struct map_entry *entry = &mapping->entry;
    struct bytes start = core_read_elf_start(core, entry->header_address, buffer);
    return start.size > 0 ? header_places_code_at(start, entry->header_address, entry)
                          : mapping->has_sibling && entry->header_address;
}

static void add_file_range(struct core *core, struct path_table *known, const struct file_range *range)
{
    const struct core_segment *segment = core_segment_at(core, range->start);
    struct map_entry entry = {range->start,        range->end,
                              range->file_offset,  .inode = make_up_inode(core, known, range),
                              .path = range->path, .deleted = range->deleted};
    mapping_table_add(&core->mappings, entry, segment && segment->flags & PF_X);
}

void core_list_mappings(struct core *core)
{
    SCOPED(path_table_clear) struct path_table known = {0};
    size_t next = 0;
    for (size_t i = 0; i < core->segment_count; i++) {
        const struct core_segment *segment = &core->segments[i];
        for (; next < core->range_count && core->ranges[next].start < segment->end; next++)
            add_file_range(core, &known, &core->ranges[next]);
        if (next > 0 && core->ranges[next - 1].end > segment->start)
            continue;
        struct map_entry entry = {segment->start, segment->end,
                                  .path = segment->start == core->vdso ? "[vdso]" : ""};
        mapping_table_add(&core->mappings, entry, segment->flags & PF_X);
    }
    for (; next < core->range_count; next++)
        add_file_range(core, &known, &core->ranges[next]);
    for (size_t i = 0; i < core->mappings.count; i++) {
        struct listed_mapping *mapping = &core->mappings.items[i];
        if (!core_segment_at(core, mapping->entry.start))
            mapping->executable = is_omitted_code(core, mapping);
    }
}
