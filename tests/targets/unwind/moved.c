/* moved WHAT MEMORY [late]: copies part of itself to other memory at the same address, as servers do to get
 * huge pages, and works in run > outer > leaf. With `late`, it first works in run > before > leaf until a
 * line of input. As a library, it does that from its constructor.
 *
 * WHAT:   text, part (leaf's page), header (and text), all (every segment, each on its own),
 *         gap (text, with generated code right behind it), reused (text, with generated code in an unused
 * page) MEMORY: anonymous, memfd, shared, or the path of a file to make */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096ul
#define FUNCTION static __attribute__((noipa, aligned(PAGE)))

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
static volatile unsigned long sink;
/* A test moves the program headers here. */
const char room[PAGE] __attribute__((aligned(8))) = {1};

FUNCTION void leaf(void)
{
    for (int i = 0; i < 100000; i++)
        sink += i;
}

FUNCTION void unused(void)
{
    sink = 0;
}

FUNCTION void outer(void)
{
    leaf();
    sink++;
}

FUNCTION void before(void)
{
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 0)
        leaf();
}

/* A function with a frame pointer, which counts down from 100,000. */
#ifdef __aarch64__
static const unsigned generated[] = {0xa9bf7bfd, 0x910003fd, 0x5290d400, 0x72a00020,
                                     0x71000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
static const unsigned char generated[] = {0x55, 0x48, 0x89, 0xe5, 0xb8, 0xa0, 0x86, 0x01,
                                          0x00, 0xff, 0xc8, 0x75, 0xfc, 0x5d, 0xc3};
#endif

struct range {
    char *start, *end;
};

/* `generated` is put at `extra`, unless that is NULL. */
static void move(struct range range, int protection, const char *memory, char *extra)
{
    size_t filled = (size_t)(range.end - range.start), size = filled + (extra == range.end ? PAGE : 0);
    int fd = -1, flags = strcmp(memory, "shared") ? MAP_PRIVATE : MAP_SHARED;
    if (!strcmp(memory, "memfd"))
        fd = (int)syscall(SYS_memfd_create, "text", 0);
    if (memory[0] == '/')
        fd = open(memory, O_RDWR | O_CREAT, 0700);
    if (fd >= 0 && ftruncate(fd, (off_t)size) < 0)
        err(1, "ftruncate");
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, fd < 0 ? flags | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    memcpy(copy, range.start, filled);
    if (extra)
        memcpy(copy + (extra - range.start), generated, sizeof generated);
    if (mprotect(copy, size, protection) < 0 ||
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, range.start) == MAP_FAILED)
        err(1, "cannot move");
}

/* Gives the generated code's address, or NULL. */
static char *move_segments(const char *what, const char *memory)
{
    char *header = (char *)&__ehdr_start, *bias = NULL, *extra = NULL;
    const ElfW(Phdr) *segments = (const void *)(header + __ehdr_start.e_phoff);
    for (int i = 0, loads = 0; i < __ehdr_start.e_phnum; i++) {
        const ElfW(Phdr) *segment = &segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (loads++ == 0)
            bias = header - segment->p_vaddr;
        struct range range = {bias + (segment->p_vaddr & -PAGE),
                              bias + ((segment->p_vaddr + segment->p_memsz + PAGE - 1) & -PAGE)};
        if (!(segment->p_flags & PF_X)) {
            if (!strcmp(what, "all"))
                move(range, PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0), memory, NULL);
            continue;
        }
        if (!strcmp(what, "part"))
            range = (struct range){(char *)leaf, (char *)leaf + PAGE};
        if (!strcmp(what, "header"))
            range.start = header;
        extra = !strcmp(what, "gap") ? range.end : !strcmp(what, "reused") ? (char *)unused : NULL;
        move(range, PROT_READ | PROT_EXEC, memory, extra);
    }
    return extra;
}

FUNCTION void run(int argc, char **argv)
{
    if (argc > 3) {
        sink = (unsigned long)write(1, "ready\n", 6);
        before();
    }
    void (*call_generated)(void) = (void (*)(void))move_segments(argv[1], argv[2]);
    for (sink = (unsigned long)write(1, "ready\n", 6);; outer())
        if (call_generated)
            call_generated();
}

#ifdef LIBRARY
static __attribute__((constructor)) int at_load(int argc, char **argv)
#else
int main(int argc, char **argv)
#endif
{
    run(argc, argv);
    return (int)sink;
}
