#include "elf/elf_image.h"

#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "elf/elf_layout.h"
#include "elf/mapping.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_HOLE_BYTES = 256 << 20, MAX_DISK_COMPRESSION = 32 };

static void read_sections(struct elf_image *file)
{
    size_t count, names;
    if (elf_getshdrnum(file->elf, &count) < 0)
        return;
    file->sections = allocate(count, sizeof *file->sections);
    file->section_count = count;
    for (size_t i = 0; i < count; i++) {
        struct elf_section *section = &file->sections[i];
        if (gelf_getshdr(elf_getscn(file->elf, i), &section->header) && section->header.sh_type != SHT_NOBITS)
            section->stored = bytes_slice(file->contents, section->header.sh_offset, section->header.sh_size);
        file->is_debug_only |=
            section->header.sh_type == SHT_NOBITS && section->header.sh_flags & SHF_EXECINSTR;
    }
    bool has_names = elf_getshdrstrndx(file->elf, &names) == 0 && names < count;
    struct bytes texts = has_names ? file->sections[names].stored : (struct bytes){0};
    for (size_t i = 0; i < count; i++)
        file->sections[i].name = bytes_string_at(texts, file->sections[i].header.sh_name) ?: "";
}

static void read_segments(struct elf_image *file)
{
    size_t count;
    const void *segments = elf64_getphdr(file->elf);
    if (!segments || elf_getphdrnum(file->elf, &count) < 0)
        return;
    /* In the file they need not be aligned. */
    file->segments = duplicate(segments, count * sizeof *file->segments);
    file->segment_count = count;
}

/* libelf may copy each run of notes, and thousands of headers can name the same one. */
static bool notes_fit_in_file(const struct elf_image *file)
{
    uint64_t in_sections = 0, in_segments = 0, size = file->contents.size;
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].header.sh_type == SHT_NOTE)
            in_sections += MIN(file->sections[i].header.sh_size, size);
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_NOTE)
            in_segments += MIN(file->segments[i].p_filesz, size);
    return in_sections <= size && in_segments <= size;
}

static void read_build_id(struct elf_image *file)
{
    const void *id;
    ssize_t size = notes_fit_in_file(file) ? dwelf_elf_gnu_build_id(file->elf, &id) : 0;
    if (size > 1 && size <= MAX_BUILD_ID_BYTES)
        file->build_id = (struct bytes){.at = id, .size = size};
}

static bool is_usable(struct bytes image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image.at;
    if (image.size < sizeof *header || !elf_header_is_usable(header))
        return false;
    uint64_t offset = elf_long_section_count_offset(header);
    return !offset || bytes_number_at(image, offset, sizeof(uint64_t)) <= MAX_SECTIONS;
}

struct elf_image *elf_image_adopt(struct bytes image, const char *path)
{
    struct elf_image *file = NEW(struct elf_image);
    *file = (struct elf_image){.fd = -1, .path = text_copy(path), .contents = image};
    elf_version(EV_CURRENT);
    if (is_usable(image))
        file->elf = elf_memory((char *)image.at, image.size);
    if (!file->elf) {
        elf_image_close(file);
        return NULL;
    }
    read_sections(file);
    read_segments(file);
    read_build_id(file);
    return file;
}

/* A sparse file can be of any length at no cost, and reading through its tables would take days. */
static bool is_mostly_holes(int fd, const struct stat *status)
{
    return status->st_size - MAX_HOLE_BYTES > status->st_blocks * S_BLKSIZE * MAX_DISK_COMPRESSION &&
           lseek(fd, 0, SEEK_HOLE) < status->st_size;
}

struct elf_image *elf_image_open(int fd, const char *path)
{
    SCOPED(close_fd) int owned = fd;
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || is_mostly_holes(fd, &status))
        return NULL;
    struct elf_image *file = elf_image_adopt(mapping_of_file(fd, status.st_size, 0), path);
    if (file)
        file->fd = take_fd(&owned);
    return file;
}

void elf_image_close(struct elf_image *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    mapping_release(file->contents);
    close_fd(&file->fd);
    free(file->path);
    free(file->segments);
    free(file->sections);
    free(file);
}

const struct elf_section *elf_image_section(const struct elf_image *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].stored.size > 0 && strcmp(file->sections[i].name, name) == 0)
            return &file->sections[i];
    return NULL;
}

const struct elf_section *elf_image_section_of_type(const struct elf_image *file, uint32_t type)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].stored.size > 0 && file->sections[i].header.sh_type == type)
            return &file->sections[i];
    return NULL;
}

struct bytes elf_image_linked_bytes(const struct elf_image *file, const struct elf_section *section)
{
    uint32_t link = section->header.sh_link;
    return link < file->section_count ? file->sections[link].stored : (struct bytes){0};
}

struct bytes elf_image_bytes_at(const struct elf_image *file, uint64_t address)
{
    const Elf64_Phdr *segment = elf_segment_at(file->segments, file->segment_count, address);
    if (!segment || file->is_debug_only)
        return (struct bytes){0};
    struct bytes stored = bytes_from(file->contents, segment->p_offset);
    stored.size = MIN(stored.size, segment->p_filesz);
    return bytes_from(stored, address - segment->p_vaddr);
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
