#include "elf/elf_file.h"

#include "base/compat.h"
#include "base/memory.h"
#include "base/text.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sys/stat.h>

/* libelf allocates for every segment and section, and a sparse file can have billions at no cost. */
enum { MAX_SEGMENTS = 1024, MAX_SECTIONS = 1 << 18 };
enum { MAX_HOLE_BYTES = 256 << 20, MAX_DISK_COMPRESSION = 32 };

static bool read_exactly(int fd, uint64_t offset, void *buffer, size_t size)
{
    return pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

static bool is_usable(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_phnum <= MAX_SEGMENTS &&
           (header->e_phnum == 0 || header->e_phentsize == sizeof(Elf64_Phdr));
}

struct elf_file *elf_file_open(int fd)
{
    SCOPED(close_elf_file) struct elf_file *file = NEW(struct elf_file);
    file->fd = fd;
    struct stat status;
    /* A core can name any path. Files of /proc have no size, and a read of /proc/kmsg takes away its text. */
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_size == 0 ||
        !read_exactly(fd, 0, &file->header, sizeof file->header) || !is_usable(&file->header))
        return NULL;
    file->segments = allocate(file->header.e_phnum, sizeof *file->segments);
    if (!read_exactly(fd, file->header.e_phoff, file->segments, file->header.e_phnum * sizeof(Elf64_Phdr)))
        return NULL;
    return TAKE(file);
}

/* A number that is too large for e_shnum stands in the first section's header. */
static bool has_too_many_sections(const struct elf_file *file)
{
    Elf64_Shdr first;
    return file->header.e_shnum == 0 && file->header.e_shoff &&
           read_exactly(file->fd, file->header.e_shoff, &first, sizeof first) && first.sh_size > MAX_SECTIONS;
}

static void read_sections(struct elf_file *file)
{
    size_t count, names;
    bool has_code = false, lacks_code = false;
    if (elf_getshdrnum(file->elf, &count) < 0)
        return;
    file->sections = allocate(count, sizeof *file->sections);
    file->section_count = count;
    for (size_t i = 0; i < count; i++) {
        struct elf_section *section = &file->sections[i];
        if (gelf_getshdr(elf_getscn(file->elf, i), &section->header) && section->header.sh_type != SHT_NOBITS)
            section->stored = bytes_slice(file->contents, section->header.sh_offset, section->header.sh_size);
        if (section->header.sh_flags & SHF_EXECINSTR)
            *(section->header.sh_type == SHT_NOBITS ? &lacks_code : &has_code) = true;
    }
    file->is_debug_only = lacks_code && !has_code;
    /* elf_strptr() would inflate compressed names, to any size. */
    bool has_names = elf_getshdrstrndx(file->elf, &names) == 0 && names < count;
    struct bytes texts = has_names ? file->sections[names].stored : (struct bytes){0};
    for (size_t i = 0; i < count; i++)
        file->sections[i].name = bytes_string_at(texts, file->sections[i].header.sh_name) ?: "";
}

/* libelf may copy each run of notes, and thousands of headers can name the same one. */
static bool notes_fit_in_file(const struct elf_file *file)
{
    uint64_t in_sections = 0, in_segments = 0, size = file->contents.size;
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].header.sh_type == SHT_NOTE)
            in_sections += MIN(file->sections[i].header.sh_size, size);
    for (size_t i = 0; i < file->header.e_phnum; i++)
        if (file->segments[i].p_type == PT_NOTE)
            in_segments += MIN(file->segments[i].p_filesz, size);
    return in_sections <= size && in_segments <= size;
}

static void read_build_id(struct elf_file *file)
{
    const void *id;
    ssize_t size = notes_fit_in_file(file) ? dwelf_elf_gnu_build_id(file->elf, &id) : 0;
    if (size > 1 && size <= MAX_BUILD_ID_BYTES)
        file->build_id = (struct bytes){.at = id, .size = size};
}

bool elf_file_map(struct elf_file *file)
{
    if (file->elf || has_too_many_sections(file))
        return file->contents.at;
    elf_version(EV_CURRENT);
    file->elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    size_t size;
    const char *contents = file->elf ? elf_rawfile(file->elf, &size) : NULL;
    if (!contents)
        return false;
    file->contents = (struct bytes){.at = (const unsigned char *)contents, .size = size};
    elf_cntl(file->elf, ELF_C_FDDONE);
    read_sections(file);
    read_build_id(file);
    return true;
}

/* A sparse file can be of any length at no cost, and reading through its tables would take days. */
static bool is_mostly_holes(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 &&
           status.st_size - MAX_HOLE_BYTES > status.st_blocks * S_BLKSIZE * MAX_DISK_COMPRESSION &&
           lseek(fd, 0, SEEK_HOLE) < status.st_size;
}

struct elf_file *elf_file_load(int fd, const char *path)
{
    SCOPED(close_elf_file) struct elf_file *file = elf_file_open(fd);
    if (!file || is_mostly_holes(fd) || !elf_file_map(file))
        return NULL;
    file->path = text_copy(path);
    return TAKE(file);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    close_fd(&file->fd);
    for (size_t i = 0; i < file->section_count; i++)
        free(file->sections[i].inflated);
    free(file->sections);
    free(file->segments);
    free(file->path);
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
    for (size_t i = 0; i < file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && address >= segment->p_vaddr &&
            address - segment->p_vaddr < segment->p_filesz)
            return segment;
    }
    return NULL;
}

size_t elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    const Elf64_Phdr *segment = elf_file_segment_at(file, address);
    if (!segment || file->is_debug_only)
        return 0;
    uint64_t into = address - segment->p_vaddr;
    ssize_t got =
        pread(file->fd, buffer, MIN(size, segment->p_filesz - into), (off_t)(segment->p_offset + into));
    return got < 0 ? 0 : (size_t)got;
}

struct bytes elf_file_bytes_at(const struct elf_file *file, uint64_t address)
{
    const Elf64_Phdr *segment = elf_file_segment_at(file, address);
    if (!segment || file->is_debug_only)
        return (struct bytes){0};
    struct bytes stored = bytes_from(file->contents, segment->p_offset);
    stored.size = MIN(stored.size, segment->p_filesz);
    return bytes_from(stored, address - segment->p_vaddr);
}

const struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].stored.size > 0 && strcmp(file->sections[i].name, name) == 0)
            return &file->sections[i];
    return NULL;
}

const struct elf_section *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].stored.size > 0 && file->sections[i].header.sh_type == type)
            return &file->sections[i];
    return NULL;
}

struct bytes elf_file_linked_bytes(const struct elf_file *file, const struct elf_section *section)
{
    uint32_t link = section->header.sh_link;
    return link < file->section_count ? file->sections[link].stored : (struct bytes){0};
}

char *build_id_to_hex(struct bytes build_id)
{
    char *hex = allocate(2 * build_id.size + 1, 1);
    for (size_t i = 0; i < build_id.size; i++)
        snprintf(hex + 2 * i, 3, "%02x", build_id.at[i]);
    return hex;
}

size_t build_id_from_hex(const char *hex, unsigned char build_id[MAX_BUILD_ID_BYTES])
{
    size_t digits = strspn(hex, "0123456789abcdefABCDEF"), size = digits / 2;
    if (hex[digits] || digits % 2 != 0 || size > MAX_BUILD_ID_BYTES)
        return 0;
    for (size_t i = 0; i < size; i++)
        build_id[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return size;
}
