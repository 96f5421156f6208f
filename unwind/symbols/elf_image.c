#include "unwind/symbols/elf_image.h"

#include "base/compat.h"
#include "base/memory.h"
#include "unwind/elf_layout.h"
#include "unwind/symbols/mapping.h"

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
    if (elf_getshdrnum(file->elf, &count) < 0 || elf_getshdrstrndx(file->elf, &names) < 0 || names >= count)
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
    for (size_t i = 0; i < count; i++) {
        const char *name = bytes_string_at(file->sections[names].stored, file->sections[i].header.sh_name);
        file->sections[i].name = name ?: "";
    }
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

static void read_build_id(struct elf_image *file)
{
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
    if (size > 1 && size <= MAX_BUILD_ID_BYTES)
        file->build_id = (struct bytes){.at = id, .size = size};
}

struct elf_image *elf_image_adopt(struct bytes image)
{
    struct elf_image *file = NEW(struct elf_image);
    file->contents = image;
    elf_version(EV_CURRENT);
    if (image.size >= sizeof(Elf64_Ehdr) && elf_is_64_bit_little_endian(image.at))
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

struct elf_image *elf_image_open(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || is_mostly_holes(fd, &status))
        return NULL;
    return elf_image_adopt(mapping_of_file(fd, status.st_size));
}

void elf_image_close(struct elf_image *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    mapping_release(file->contents);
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
