/* A core's ELF header and program headers. libelf would allocate for each of gdb's sections, and refuses the
 * headers of a large core whose end is missing. */
#include "target/core/core.h"

#include "base/memory.h"

#include <inttypes.h>

/* A sparse file can claim billions at no cost. The kernel's usual limit is a sixty-fourth of this. */
enum { MAX_SEGMENTS = 1 << 22, HEADERS_PER_READ = 256 };

static bool read_exactly(const struct core *core, uint64_t offset, void *buffer, size_t size)
{
    return pread(core->fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

static bool read_elf_header(const struct core *core, Elf64_Ehdr *header, const char *name, struct error *err)
{
    if (core->facts.size == 0) {
        fail(err, "%s is empty", name);
        return fail_hint(err,
                         "a full disk, or a file system that a virtual machine shares, can leave a core so");
    }
    if (!read_exactly(core, 0, header, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return fail(err, "%s is not a core file", name);
    if (header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_type != ET_CORE) {
        fail(err, "%s is a program or a library, not a core file", name);
        return fail_hint(err, "a core names its program itself; to launch one: stakeout dump -d 5s -- %s",
                         name);
    }
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != ELF_MACHINE)
        return fail(err, "%s is the core of a 32-bit program, or from another kind of processor", name);
    return header->e_phentsize == sizeof(Elf64_Phdr) ||
           fail(err, "%s is damaged: its ELF header is wrong", name);
}

/* A number that is too large for e_phnum stands in the first section's header, at the end of the file.
 * Without that, the kernel's notes show it: they come first, and lie right behind the program headers. */
static uint64_t count_segments(const struct core *core, const Elf64_Ehdr *header)
{
    Elf64_Shdr section;
    Elf64_Phdr notes;
    if (header->e_phnum != PN_XNUM)
        return header->e_phnum;
    if (read_exactly(core, header->e_shoff, &section, sizeof section))
        return section.sh_info;
    return read_exactly(core, header->e_phoff, &notes, sizeof notes)
               ? MIN((notes.p_offset - header->e_phoff) / sizeof notes, MAX_SEGMENTS)
               : PN_XNUM;
}

static bool add_segment(struct core *core, const Elf64_Phdr *header, Elf64_Phdr *notes)
{
    if (header->p_type != PT_LOAD && header->p_type != PT_NOTE)
        return true;
    if (header->p_offset > INT64_MAX || header->p_filesz > INT64_MAX - header->p_offset)
        return false;
    if (header->p_filesz > 0)
        core->facts.whole_size = MAX(core->facts.whole_size, header->p_offset + header->p_filesz);
    if (header->p_type == PT_NOTE) {
        *notes = notes->p_type == PT_NOTE ? *notes : *header;
        return true;
    }
    if (header->p_memsz > 0)
        *APPEND(core->segments, core->segment_count) =
            (struct core_segment){header->p_vaddr, header->p_vaddr + header->p_memsz, header->p_offset,
                                  header->p_filesz, header->p_flags};
    return header->p_filesz <= header->p_memsz && header->p_memsz <= UINT64_MAX - header->p_vaddr;
}

static bool read_segments(struct core *core, const Elf64_Ehdr *header, Elf64_Phdr *notes, const char *name,
                          struct error *err)
{
    uint64_t count = count_segments(core, header);
    if (count > MAX_SEGMENTS)
        return fail(err, "%s is damaged: it claims %" PRIu64 " segments", name, count);
    Elf64_Phdr some[HEADERS_PER_READ];
    for (uint64_t i = 0; i < count; i++) {
        if (i % HEADERS_PER_READ == 0 && !read_exactly(core, header->e_phoff + i * sizeof *some, some,
                                                       MIN(count - i, HEADERS_PER_READ) * sizeof *some))
            return fail(err, "%s is truncated in its headers, and holds nothing to show", name);
        if (!add_segment(core, &some[i % HEADERS_PER_READ], notes))
            return fail(err, "%s is damaged: segment %" PRIu64 " has an impossible size", name, i);
    }
    return true;
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct core_segment *)a)->start, ((const struct core_segment *)b)->start);
}

static bool fail_without_threads(const struct core *core, const Elf64_Phdr *notes, const char *name,
                                 struct error *err)
{
    if (notes->p_offset + notes->p_filesz <= core->facts.size)
        return fail(err, "%s is damaged, or is no core of a Linux process: it lists no threads", name);
    fail(err, "%s is truncated before its list of threads: it has %" PRIu64 " of %" PRIu64 " bytes", name,
         core->facts.size, core->facts.whole_size);
    return fail_hint(err, "gcore writes that list last, so its cores are of use only if they are whole");
}

bool core_read_headers(struct core *core, const char *name, struct error *err)
{
    Elf64_Ehdr header = {0};
    Elf64_Phdr notes = {0};
    core->facts.whole_size = core->facts.size;
    if (!read_elf_header(core, &header, name, err) || !read_segments(core, &header, &notes, name, err))
        return false;
    /* kernel.core_sort_vma orders them by size. */
    sort(core->segments, core->segment_count, sizeof *core->segments, by_start);
    for (size_t i = 1; i < core->segment_count; i++)
        if (core->segments[i].start < core->segments[i - 1].end)
            return fail(err, "%s is damaged: two segments hold address 0x%" PRIx64, name,
                        core->segments[i].start);
    return core_read_notes(core, &notes, name, err) &&
           (core->thread_count > 0 || fail_without_threads(core, &notes, name, err));
}
