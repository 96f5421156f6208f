#include "unwind/modules/module.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>

enum { PAGE_BYTES = 4096, GO_BUILD_ID_NOTE = 4, JUST_WRITTEN_S = 10, MAX_COPY_BYTES = 8 << 20 };

void module_table_clear(struct module_table *table)
{
    for (size_t i = 0; i < table->module_count; i++) {
        struct module *module = table->modules[i];
        site_table_destroy(module->sites);
        elf_file_close(module->file);
        close_fd(&module->fd);
        free(module->signature);
        free(module);
    }
    free(table->modules);
    free(table->by_inode);
    intern_clear(&table->inodes);
}

/* Where the build-id ends in the first bytes of the file, or 0. */
static size_t build_id_end(const struct elf_file *file, const unsigned char *first_bytes, size_t size)
{
    for (size_t i = 0; i < file->header.e_phnum; i++) {
        if (file->segments[i].p_type != PT_NOTE)
            continue;
        struct bytes rest = {.at = first_bytes, .size = size};
        bytes_take(&rest, file->segments[i].p_offset);
        for (struct bytes notes = bytes_take(&rest, file->segments[i].p_filesz); notes.size > 0;) {
            uint64_t name_size = bytes_unsigned(&notes, 4), id_size = bytes_unsigned(&notes, 4);
            uint64_t type = bytes_unsigned(&notes, 4);
            struct bytes note = bytes_take(&notes, roundup(name_size, 4) + roundup(id_size, 4));
            if (!note.failed && name_size == 4 && id_size >= 8 &&
                memcmp(note.at,
                       type == NT_GNU_BUILD_ID    ? "GNU"
                       : type == GO_BUILD_ID_NOTE ? "Go\0"
                                                  : "---",
                       4) == 0)
                return (size_t)(notes.at - first_bytes);
        }
    }
    return 0;
}

static void take_signature(struct module *module, const struct process_view *view,
                           const struct map_entry *entry)
{
    unsigned char bytes[MAX_SIGNATURE_BYTES];
    ssize_t got = module->rebuilt ? (ssize_t)view->host->read_memory(view->tid, entry->header_address, bytes,
                                                                     sizeof bytes)
                                  : pread(module->fd, bytes, sizeof bytes, 0);
    size_t size = got < 0 ? 0 : (size_t)got, end = build_id_end(module->file, bytes, size);
    module->has_build_id = end > 0;
    module->signature_size = end ? end : size;
    module->signature = duplicate(bytes, module->signature_size);
}

static uint32_t announce(struct module_table *table, const struct process_view *view, enum module_kind kind,
                         const char *path, int fd)
{
    struct module_file file = {.kind = kind,
                               .path = path,
                               .fd = fd,
                               .root_fd = view->root_fd,
                               .inner_pid = view->inner_pid,
                               .uid = view->uid};
    table->host->module_found(table->host->context, table->next_id, &file);
    return table->next_id++;
}

uint32_t module_table_add_generated(struct module_table *table, const struct process_view *view)
{
    return announce(table, view, MODULE_ANONYMOUS, "[jit]", -1);
}

/* Names are read later, and a library that was written a moment ago may be written again by then. */
static int copy_if_just_written(const struct module *module)
{
    off_t size = module->status.st_size;
    if (time(NULL) - module->status.st_mtime > JUST_WRITTEN_S || size > MAX_COPY_BYTES)
        return -1;
    SCOPED(close_fd) int copy = memfd_create("library", MFD_CLOEXEC);
    return copy >= 0 && sendfile(copy, module->fd, &(off_t){0}, (size_t)size) == size ? take_fd(&copy) : -1;
}

/* Takes over `file` and its descriptor. */
static struct module *add_module(struct module_table *table, const struct process_view *view,
                                 const char *path, enum module_kind kind, struct elf_file *file)
{
    struct module *module = *APPEND(table->modules, table->module_count) = NEW(struct module);
    module->file = file;
    module->fd = file ? file->fd : -1;
    module->rebuilt = kind == MODULE_IMAGE;
    if (file) {
        module->sites = site_table_create(file, table->stepper);
        module->may_be_overwritten =
            kind == MODULE_FILE && file->header.e_type != ET_EXEC && !elf_file_segment(file, PT_INTERP);
        fstat(module->fd, &module->status);
    }
    SCOPED(close_fd) int copy = module->may_be_overwritten ? copy_if_just_written(module) : -1;
    module->id = announce(table, view, file ? kind : MODULE_UNREADABLE, path, copy >= 0 ? copy : module->fd);
    if (file)
        site_table_use_service(module->sites, table->host->sites, module->id);
    return module;
}

/* Closes `fd` on failure. */
static struct elf_file *adopt(int fd)
{
    struct elf_file *file = fd < 0 ? NULL : elf_file_open(fd);
    if (!file)
        close_fd(&fd);
    return file;
}

/* Runtimes that never map code writable and executable at once keep it in a memfd or in shared memory. */
static bool is_memory(const struct map_entry *entry)
{
    return entry->deleted &&
           (text_starts_with(entry->path, "/memfd:") || text_starts_with(entry->path, "/dev/") ||
            text_starts_with(entry->path, "/SYSV"));
}

static enum module_lookup open_module(struct module_table *table, const struct process_view *view,
                                      const struct map_entry *entry, bool entry_is_fresh,
                                      struct known_inode *known)
{
    struct elf_file *file = adopt(locate_mapped_file(view, entry));
    enum module_kind kind = file ? MODULE_FILE : MODULE_IMAGE;
    if (!file && !entry_is_fresh)
        return MODULE_NEEDS_FRESH_MAPS;
    if (!file)
        file = adopt(rebuild_image(view, entry->header_address));
    known->is_generated_code = !file && is_memory(entry);
    if (known->is_generated_code)
        return MODULE_GENERATED_CODE;
    if (file || !known->module || known->module->file)
        known->module = add_module(table, view, process_view_path(view, entry->path), kind, file);
    if (file)
        take_signature(known->module, view, entry);
    return MODULE_FOUND;
}

/* A descriptor keeps its inode from being reused, but not its contents from being replaced. */
static bool still_describes(const struct module *module, const struct process_view *view,
                            const struct map_entry *entry)
{
    if (module->rebuilt)
        return !entry->header_address || module_is_mapped_at(module, view, entry->header_address);
    return !module_was_overwritten(module);
}

enum module_lookup module_table_find(struct module_table *table, const struct process_view *view,
                                     const struct map_entry *entry, bool entry_is_fresh,
                                     struct module **module)
{
    *module = NULL;
    if (!entry->inode && strcmp(entry->path, "[vdso]") != 0)
        return MODULE_GENERATED_CODE;
    if (!entry->inode) {
        if (!table->vdso)
            table->vdso = add_module(table, view, entry->path, MODULE_IMAGE, adopt(copy_vdso()));
        *module = table->vdso;
        return MODULE_FOUND;
    }
    bool added;
    uint32_t id =
        intern(&table->inodes, (uint64_t[]){entry->device, entry->inode}, 2 * sizeof(uint64_t), &added);
    if (added)
        *APPEND(table->by_inode, table->inode_count) = (struct known_inode){0};
    struct known_inode *known = &table->by_inode[id];
    if (known->is_generated_code && is_memory(entry))
        return MODULE_GENERATED_CODE;
    /* A file that could not be had through one process may be had through the next. */
    bool usable = known->module && known->module->file && still_describes(known->module, view, entry);
    enum module_lookup outcome =
        usable ? MODULE_FOUND : open_module(table, view, entry, entry_is_fresh, known);
    if (outcome == MODULE_FOUND)
        *module = known->module;
    return outcome;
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
            if (segment->p_flags & PF_X && segment->p_offset / PAGE_BYTES == entry->file_offset / PAGE_BYTES)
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

bool module_is_mapped_at(const struct module *module, const struct process_view *view,
                         uint64_t header_address)
{
    unsigned char bytes[MAX_SIGNATURE_BYTES];
    size_t size = module->signature_size;
    return size == 0 || (view->host->read_memory(view->tid, header_address, bytes, size) == size &&
                         memcmp(bytes, module->signature, size) == 0);
}

bool module_was_overwritten(const struct module *module)
{
    struct stat now;
    const struct stat *then = &module->status;
    return module->fd >= 0 && fstat(module->fd, &now) == 0 &&
           (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}
