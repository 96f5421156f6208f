#include "unwind/modules/module.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "elf/build_id_note.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>

enum { JUST_WRITTEN_S = 10, MAX_COPY_BYTES = 8 << 20 };

struct module *module_create(struct elf_file *file, bool rebuilt)
{
    struct module *module = NEW(struct module);
    *module = (struct module){.file = file, .fd = file ? file->fd : -1, .rebuilt = rebuilt};
    if (file) {
        module->may_be_overwritten =
            !rebuilt && file->header.e_type != ET_EXEC && !elf_file_segment(file, PT_INTERP);
        fstat(module->fd, &module->status);
        module->inode_is_ambiguous = !rebuilt && file_is_on_overlay(module->fd, &module->status);
    }
    return module;
}

void module_close(struct module *module)
{
    rule_cache_destroy(TAKE(module->rules));
    elf_file_close(TAKE(module->file));
    module->fd = -1;
    module->closed = true;
}

void module_destroy(struct module *module)
{
    if (!module)
        return;
    module_close(module);
    free(module->signature);
    free(module);
}

void module_take_signature(struct module *module, const struct target_process *process,
                           const struct map_entry *entry)
{
    unsigned char bytes[MAX_SIGNATURE_BYTES];
    ssize_t got = module->rebuilt
                      ? (ssize_t)target_read_memory(process, entry->header_address, bytes, sizeof bytes)
                      : pread(module->fd, bytes, sizeof bytes, 0);
    size_t size = got < 0 ? 0 : (size_t)got, end = elf_build_id_end(bytes, size);
    module->has_build_id = end > 0;
    module->signature_size = end ? end : size;
    module->signature = duplicate(bytes, module->signature_size);
}

bool module_is_same_file(const struct module *a, const struct module *b)
{
    if (a->rebuilt != b->rebuilt || a->signature_size == 0 || a->signature_size != b->signature_size ||
        memcmp(a->signature, b->signature, a->signature_size) != 0)
        return false;
    if (a->rebuilt)
        return a->has_build_id;
    return a->status.st_size == b->status.st_size &&
           timespec_to_ns(a->status.st_mtim) == timespec_to_ns(b->status.st_mtim) &&
           (a->has_build_id || timespec_to_ns(a->status.st_ctim) == timespec_to_ns(b->status.st_ctim));
}

int module_copy_if_just_written(const struct module *module)
{
    off_t size = module->status.st_size;
    if (!module->may_be_overwritten || time(NULL) - module->status.st_mtime > JUST_WRITTEN_S ||
        size > MAX_COPY_BYTES)
        return -1;
    SCOPED(close_fd) int copy = memfd_create("library", MFD_CLOEXEC);
    return copy >= 0 && sendfile(copy, module->fd, &(off_t){0}, (size_t)size) == size ? take_fd(&copy) : -1;
}

uint64_t module_bias(const struct module *module, const struct map_entry *entry)
{
    uint64_t file_start = entry->start - entry->file_offset, bias = file_start;
    bool found = false;
    for (size_t i = 0; module->file && i < module->file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &module->file->segments[i];
        bool overlaps = segment->p_offset < entry->file_offset + (entry->end - entry->start) &&
                        segment->p_offset + segment->p_filesz > entry->file_offset;
        /* With lld and mold, segments share pages of the file: only the flags tell which one is mapped. */
        if (segment->p_type == PT_LOAD && overlaps && (!found || segment->p_flags & PF_X)) {
            bias = file_start - (segment->p_vaddr - segment->p_offset);
            found = true;
            /* The first that begins in the mapping. A core may come from a machine with other pages. */
            if (segment->p_flags & PF_X && segment->p_offset >= entry->file_offset)
                break;
        }
    }
    return bias;
}

struct module_load module_load_at(const struct module *module, uint64_t bias)
{
    struct module_load load = {.module = module->id, .bias = bias, .start = UINT64_MAX};
    for (size_t i = 0; i < module->file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &module->file->segments[i];
        if (segment->p_type == PT_LOAD) {
            load.start = MIN(load.start, bias + segment->p_vaddr);
            load.end = MAX(load.end, bias + segment->p_vaddr + segment->p_memsz);
        }
    }
    return load;
}

enum module_match module_match_at(const struct module *module, const struct target_process *process,
                                  uint64_t header_address)
{
    unsigned char bytes[MAX_SIGNATURE_BYTES];
    size_t size = module->signature_size;
    if (target_read_memory(process, header_address, bytes, size) != size)
        return MATCH_UNREADABLE;
    return size == 0 || memcmp(bytes, module->signature, size) == 0 ? MATCH_SAME : MATCH_OTHER;
}

bool module_was_overwritten(const struct module *module)
{
    return module->fd >= 0 && file_change_since(module->fd, &module->status) != FILE_UNCHANGED;
}
