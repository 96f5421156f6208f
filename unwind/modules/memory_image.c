#include "unwind/modules/memory_image.h"

#include "base/memory.h"
#include "base/scope.h"
#include "elf/elf_file.h"

#include <sys/mman.h>

enum { HEADER_BYTES = 4096, COPY_BYTES = 1 << 16, MAX_IMAGE_BYTES = 1 << 30 };

static bool copy_memory(const struct target_process *process, uint64_t address, int fd, uint64_t offset,
                        uint64_t size)
{
    SCOPED(free_memory) unsigned char *buffer = reallocate(NULL, COPY_BYTES, 1);
    if (offset > MAX_IMAGE_BYTES || size > MAX_IMAGE_BYTES - offset)
        return false;
    for (uint64_t done = 0; done < size; done += COPY_BYTES) {
        size_t wanted = MIN(COPY_BYTES, size - done);
        if (target_read_memory(process, address + done, buffer, wanted) != wanted ||
            pwrite(fd, buffer, wanted, (off_t)(offset + done)) != (ssize_t)wanted)
            return false;
    }
    return true;
}

/* glibc's loader has added the bias to the addresses in the dynamic segment. */
static bool restore_dynamic_segment(const struct elf_file *image, uint64_t bias)
{
    const Elf64_Phdr *segment = elf_file_segment(image, PT_DYNAMIC);
    Elf64_Dyn item;
    for (uint64_t at = 0; segment && at < MIN(segment->p_filesz, COPY_BYTES); at += sizeof item) {
        off_t offset = (off_t)(segment->p_offset + at);
        if (pread(image->fd, &item, sizeof item, offset) != sizeof item)
            return false;
        if (elf_file_segment_at(image, item.d_un.d_ptr) ||
            !elf_file_segment_at(image, item.d_un.d_ptr - bias))
            continue;
        item.d_un.d_ptr -= bias;
        if (pwrite(image->fd, &item, sizeof item, offset) != sizeof item)
            return false;
    }
    return true;
}

static bool copy_segments(const struct target_process *process, const struct elf_file *image,
                          uint64_t header_address)
{
    const Elf64_Phdr *first = elf_file_segment(image, PT_LOAD);
    if (!first)
        return false;
    uint64_t bias = header_address - (first->p_vaddr - first->p_offset), total = 0;
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        bool wanted =
            segment->p_type == PT_DYNAMIC || (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W));
        if (wanted &&
            ((total += segment->p_filesz) > MAX_IMAGE_BYTES ||
             !copy_memory(process, bias + segment->p_vaddr, image->fd, segment->p_offset, segment->p_filesz)))
            return false;
    }
    return restore_dynamic_segment(image, bias);
}

int memory_image_create(const struct target_process *process, uint64_t header_address)
{
    SCOPED(close_fd) int fd = memfd_create("image", MFD_CLOEXEC);
    if (fd < 0 || !header_address || !copy_memory(process, header_address, fd, 0, HEADER_BYTES))
        return -1;
    SCOPED(close_elf_file) struct elf_file *image = elf_file_open(take_fd(&fd));
    if (!image || !copy_segments(process, image, header_address))
        return -1;
    /* Section headers are not loaded. */
    Elf64_Ehdr header = image->header;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return pwrite(image->fd, &header, sizeof header, 0) == sizeof header ? take_fd(&image->fd) : -1;
}
