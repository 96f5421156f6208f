#include "unwind/modules/locate.h"

#include "base/descriptors.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "elf/elf_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { PAGE_BYTES = 4096, COPY_BYTES = 1 << 16, MAX_IMAGE_BYTES = 1 << 30, MAX_STATUS_BYTES = 1 << 20 };

/* The last number on the line that starts with `name`. */
static bool last_number(const char *status, const char *name, unsigned long *number)
{
    const char *line = strstr(status, name);
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    if (last)
        *number = strtoul(last, NULL, 10);
    return last;
}

static char *read_proc_file(pid_t tid, const char *name)
{
    SCOPED(free_memory) char *path = text_format("/proc/%d/task/%d/%s", tid, tid, name);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : file_read_all(fd, MAX_STATUS_BYTES, NULL);
}

bool process_has_executed(pid_t pid)
{
    enum { FIELDS_BEFORE_FLAGS = 7, FORKED_WITHOUT_EXEC = 0x40 };
    SCOPED(free_memory) char *stat = read_proc_file(pid, "stat");
    const char *field = stat ? strrchr(stat, ')') : NULL;
    for (int i = 0; field && i < FIELDS_BEFORE_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && !(strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC);
}

static void read_ids(struct process_view *view)
{
    SCOPED(free_memory) char *status = read_proc_file(view->tid, "status");
    unsigned long number;
    if (status && (last_number(status, "\nNStgid:", &number) || last_number(status, "\nTgid:", &number)))
        view->inner_pid = (pid_t)number;
    if (status && last_number(status, "\nUid:", &number))
        view->uid = (uid_t)number;
}

static char *link_to_root(const struct process_view *view)
{
    return text_format("/proc/%d/root", view->tid);
}

static int open_root(const struct process_view *view)
{
    SCOPED(free_memory) char *link = link_to_root(view);
    return open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

struct process_view process_view_with_root(const struct process_view *view, int *opened_fd)
{
    struct process_view rooted = *view;
    if (view->root_fd < 0)
        rooted.root_fd = *opened_fd = open_root(view);
    return rooted;
}

void process_view_update(struct process_view *view)
{
    SCOPED(free_memory) char *link = link_to_root(view);
    SCOPED(close_fd) int root_fd = open_root(view);
    if (root_fd < 0)
        return;
    process_view_clear(view);
    char path[PATH_MAX] = "";
    view->root_fd = descriptor_is_affordable(root_fd) ? take_fd(&root_fd) : -1;
    view->root_path = text_copy(readlink(link, path, sizeof path - 1) > 1 ? path : "");
    read_ids(view);
}

void process_view_clear(struct process_view *view)
{
    close_fd(&view->root_fd);
    free(TAKE(view->root_path));
}

const char *process_view_path(const struct process_view *view, const char *path)
{
    const char *root = view->root_path ? view->root_path : "";
    return text_starts_with(path, root) && path[strlen(root)] == '/' ? path + strlen(root) : path;
}

static bool first_page_matches(const struct process_view *view, const struct map_entry *entry, int fd,
                               bool if_unreadable)
{
    unsigned char mapped[PAGE_BYTES], stored[PAGE_BYTES];
    if (!entry->header_address ||
        view->host->read_memory(view->tid, entry->header_address, mapped, sizeof mapped) != sizeof mapped)
        return if_unreadable;
    ssize_t size = pread(fd, stored, sizeof stored, 0);
    return size > 0 && memcmp(mapped, stored, (size_t)size) == 0;
}

struct probe {
    uint64_t address;
    const struct map_entry *wanted;
    bool matches;
};

static void match_probe(void *context, const struct map_entry *entry)
{
    struct probe *probe = context;
    if (entry->start <= probe->address && probe->address < entry->end)
        probe->matches = entry->device == probe->wanted->device && entry->inode == probe->wanted->inode;
}

/* Before Linux 6.8, maps has the inode of the layer beneath an overlay, which stat() need not give. So we map
 * the file, without touching it, and see how our own maps show it. */
static bool maps_would_show(int fd, const struct map_entry *entry)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    struct probe probe = {.address = (uintptr_t)page, .wanted = entry};
    SCOPED(close_fd) int maps_fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    SCOPED(free_memory) char *maps = maps_read(maps_fd, SIZE_MAX);
    if (maps)
        maps_parse(maps, match_probe, &probe);
    munmap(page, 1);
    return probe.matches;
}

/* Overlays and btrfs show one device in maps and another in stat. An equal inode may then be chance. */
static int open_if_mapped(const struct process_view *view, const struct map_entry *entry, int root_fd,
                          const char *path)
{
    SCOPED(close_fd) int fd = root_fd == -1 ? -1 : file_open_regular(root_fd, path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (status.st_ino == entry->inode && status.st_dev == entry->device)
        return take_fd(&fd);
    bool same_inode = status.st_ino == entry->inode || maps_would_show(fd, entry);
    bool in_its_root = root_fd == view->root_fd;
    return same_inode && first_page_matches(view, entry, fd, in_its_root) ? take_fd(&fd) : -1;
}

static char *link_to_mapping(const struct process_view *view, const struct map_entry *entry)
{
    return text_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, view->tid, entry->start, entry->end);
}

bool mapped_path_differs(const struct process_view *view, const struct map_entry *entry)
{
    SCOPED(free_memory) char *link = link_to_mapping(view, entry);
    char path[PATH_MAX] = "";
    if (readlink(link, path, sizeof path - 1) < 0)
        return false;
    return !text_starts_with(path, entry->path) ||
           strcmp(path + strlen(entry->path), entry->deleted ? " (deleted)" : "") != 0;
}

/* Only a privileged user may follow the links in map_files. */
static int open_through_proc(const struct process_view *view, const struct map_entry *entry)
{
    SCOPED(free_memory)
    char *mapped = link_to_mapping(view, entry);
    SCOPED(free_memory) char *program = text_format("/proc/%d/exe", view->tid);
    int fd = open_if_mapped(view, entry, AT_FDCWD, mapped);
    return fd >= 0 ? fd : open_if_mapped(view, entry, AT_FDCWD, program);
}

/* A program that loads a library from a memfd usually keeps the descriptor. */
static int open_among_descriptors(const struct process_view *view, const struct map_entry *entry)
{
    SCOPED(free_memory) char *folder_path = text_format("/proc/%d/fd", view->tid);
    SCOPED(close_folder) DIR *folder = opendir(folder_path);
    int fd = -1;
    for (const struct dirent *item; fd < 0 && folder && (item = readdir(folder));) {
        char target[PATH_MAX] = "";
        if (readlinkat(dirfd(folder), item->d_name, target, sizeof target - 1) > 0 &&
            text_starts_with(target, entry->path)) {
            SCOPED(free_memory) char *path = text_format("%s/%s", folder_path, item->d_name);
            fd = open_if_mapped(view, entry, AT_FDCWD, path);
        }
    }
    return fd;
}

/* What was loaded before a chroot lies outside it, under the path that we are shown. */
static int open_by_path(const struct process_view *view, const struct map_entry *entry)
{
    int fd = open_if_mapped(view, entry, view->root_fd, process_view_path(view, entry->path));
    if (fd >= 0)
        return fd;
    SCOPED(close_fd) int our_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return open_if_mapped(view, entry, our_root, entry->path);
}

int locate_mapped_file(const struct process_view *view, const struct map_entry *entry)
{
    int fd = entry->deleted ? -1 : open_by_path(view, entry);
    if (fd < 0)
        fd = open_through_proc(view, entry);
    return fd < 0 && entry->deleted ? open_among_descriptors(view, entry) : fd;
}

static bool copy_memory(const struct process_view *view, uint64_t address, int fd, uint64_t offset,
                        uint64_t size)
{
    SCOPED(free_memory) unsigned char *buffer = reallocate(NULL, COPY_BYTES, 1);
    if (offset > MAX_IMAGE_BYTES || size > MAX_IMAGE_BYTES - offset)
        return false;
    for (uint64_t done = 0; done < size; done += COPY_BYTES) {
        size_t wanted = MIN(COPY_BYTES, size - done);
        if (view->host->read_memory(view->tid, address + done, buffer, wanted) != wanted ||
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

static bool copy_segments(const struct process_view *view, const struct elf_file *image,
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
             !copy_memory(view, bias + segment->p_vaddr, image->fd, segment->p_offset, segment->p_filesz)))
            return false;
    }
    return restore_dynamic_segment(image, bias);
}

int rebuild_image(const struct process_view *view, uint64_t header_address)
{
    SCOPED(close_fd) int fd = memfd_create("image", MFD_CLOEXEC);
    if (fd < 0 || !header_address || !copy_memory(view, header_address, fd, 0, PAGE_BYTES))
        return -1;
    SCOPED(close_elf_file) struct elf_file *image = elf_file_open(fd);
    if (!image || !copy_segments(view, image, header_address))
        return -1;
    /* Section headers are not loaded. */
    Elf64_Ehdr header = image->header;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return pwrite(fd, &header, sizeof header, 0) == sizeof header ? take_fd(&fd) : -1;
}

int copy_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    SCOPED(close_fd) int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return -1;
    /* The kernel maps the whole file, which ends with its section headers. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return write(fd, header, size) == (ssize_t)size ? take_fd(&fd) : -1;
}
