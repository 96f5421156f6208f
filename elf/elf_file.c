#include "elf/elf_file.h"

#include "base/inflation_limit.h"
#include "base/memory.h"
#include "base/scope.h"
#include "elf/compressed_section.h"
#include "elf/elf_layout.h"

#include <sys/stat.h>

enum { MAX_SECTION_BYTES = 1 << 30, MAX_SECTION_NAME_BYTES = 16 << 20 };

static bool read_exactly(int fd, uint64_t offset, void *buffer, size_t size)
{
    return pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

struct elf_file *elf_file_open(int fd)
{
    SCOPED(close_elf_file) struct elf_file *file = NEW(struct elf_file);
    struct stat status;
    if (fstat(fd, &status) < 0 || !read_exactly(fd, 0, &file->header, sizeof file->header) ||
        !elf_header_is_usable(&file->header))
        return NULL;
    file->fd = fd;
    file->size = (uint64_t)status.st_size;
    file->segments = allocate(file->header.e_phnum, sizeof *file->segments);
    if (!read_exactly(fd, file->header.e_phoff, file->segments, file->header.e_phnum * sizeof(Elf64_Phdr)))
        return NULL;
    return TAKE(file);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->sections);
    for (size_t i = 0; i < file->inflated_count; i++)
        free(file->inflated[i]);
    free(file->inflated);
    free(file->segments);
    free(file);
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->header.e_phnum; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address)
{
    return elf_segment_at(file->segments, file->header.e_phnum, address);
}

size_t elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    const Elf64_Phdr *segment = elf_file_segment_at(file, address);
    if (!segment)
        return 0;
    uint64_t into = address - segment->p_vaddr;
    ssize_t got =
        pread(file->fd, buffer, MIN(size, segment->p_filesz - into), (off_t)(segment->p_offset + into));
    return got < 0 ? 0 : (size_t)got;
}

static bool has_too_many_sections(const struct elf_file *file)
{
    uint64_t offset = elf_long_section_count_offset(&file->header), count;
    return offset && read_exactly(file->fd, offset, &count, sizeof count) && count > MAX_SECTIONS;
}

Elf *elf_file_libelf(struct elf_file *file)
{
    if (!file->sections && !has_too_many_sections(file) && elf_version(EV_CURRENT) != EV_NONE)
        file->sections = elf_begin(file->fd, ELF_C_READ, NULL);
    return file->sections;
}

Elf_Scn *elf_file_section(struct elf_file *file, const char *name, GElf_Shdr *header)
{
    Elf *elf = elf_file_libelf(file);
    size_t names;
    /* elf_strptr() would inflate compressed names, to any size. */
    if (!elf || elf_getshdrstrndx(elf, &names) < 0 || !gelf_getshdr(elf_getscn(elf, names), header) ||
        header->sh_flags & SHF_COMPRESSED || header->sh_size > MAX_SECTION_NAME_BYTES)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found = gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && strcmp(found, name) == 0 && header->sh_type != SHT_NOBITS)
            return section;
    }
    return NULL;
}

static struct bytes inflate_section(struct elf_file *file, struct bytes stored, uint64_t flags)
{
    struct compressed_section section = compressed_section_read(stored, flags);
    /* Unlike allocate(), malloc() may fail, and leaves untouched what the stream does not fill. */
    SCOPED(free_memory)
    void *buffer = section.size <= inflation_limit(stored.size) ? malloc(section.size) : NULL;
    if (!buffer || !compressed_section_inflate(&section, buffer))
        return (struct bytes){0};
    *APPEND(file->inflated, file->inflated_count) = buffer;
    return (struct bytes){.at = TAKE(buffer), .size = section.size};
}

struct bytes elf_file_section_bytes(struct elf_file *file, const char *name, uint64_t *address)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, name, &header);
    const Elf_Data *data = section && header.sh_size <= MAX_SECTION_BYTES ? elf_rawdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return (struct bytes){0};
    *address = header.sh_addr;
    struct bytes stored = {.at = data->d_buf, .size = data->d_size};
    return section_is_compressed(name, header.sh_flags) ? inflate_section(file, stored, header.sh_flags)
                                                        : stored;
}
