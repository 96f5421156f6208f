#include "unwind/elf_file.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "unwind/elf_layout.h"

#include <sys/stat.h>

enum { MAX_SEGMENTS = 1024, MAX_SECTION_BYTES = 1 << 30 };

static bool read_exactly(int fd, uint64_t offset, void *buffer, size_t size)
{
    return pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

static bool header_is_usable(const Elf64_Ehdr *header)
{
    return elf_is_64_bit_little_endian(header->e_ident) && header->e_phnum <= MAX_SEGMENTS &&
           (header->e_phnum == 0 || header->e_phentsize == sizeof(Elf64_Phdr));
}

struct elf_file *elf_file_open(int fd)
{
    SCOPED(close_elf_file) struct elf_file *file = NEW(struct elf_file);
    struct stat status;
    if (fstat(fd, &status) < 0 || !read_exactly(fd, 0, &file->header, sizeof file->header) ||
        !header_is_usable(&file->header))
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

Elf *elf_file_libelf(struct elf_file *file)
{
    if (!file->sections && elf_version(EV_CURRENT) != EV_NONE)
        file->sections = elf_begin(file->fd, ELF_C_READ, NULL);
    return file->sections;
}

Elf_Scn *elf_file_section(struct elf_file *file, const char *name, GElf_Shdr *header)
{
    Elf *elf = elf_file_libelf(file);
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found = gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && strcmp(found, name) == 0 && header->sh_type != SHT_NOBITS)
            return section;
    }
    return NULL;
}

static bool inflate_section(Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
    GElf_Chdr compression;
    if (header->sh_flags & SHF_COMPRESSED)
        return gelf_getchdr(section, &compression) && compression.ch_size <= MAX_SECTION_BYTES &&
               elf_compress(section, 0, 0) >= 0;
    /* The older form has no flag, and fails harmlessly the second time. */
    if (text_starts_with(name, ".zdebug"))
        elf_compress_gnu(section, 0, 0);
    return true;
}

struct bytes elf_file_section_bytes(struct elf_file *file, const char *name, uint64_t *address)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, name, &header);
    if (!section || header.sh_size > MAX_SECTION_BYTES || !inflate_section(section, &header, name))
        return (struct bytes){0};
    const Elf_Data *data = elf_getdata(section, NULL);
    *address = header.sh_addr;
    return data && data->d_buf ? (struct bytes){.at = data->d_buf, .size = data->d_size} : (struct bytes){0};
}
