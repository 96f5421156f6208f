/* What the fuzzers share. The parsers read files, so each input is written to one. They are called
 * directly, since libFuzzer sees nothing of a worker process. */
#pragma once

#include "base/memory.h"
#include "base/scope.h"
#include "elf/elf_file.h"
#include "runtime/runtime.h"
#include "symbols/binary.h"

#include <fcntl.h>
#include <sys/stat.h>

/* libFuzzer calls this for each input. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The target's root, in the current folder. Paths in an input cannot lead out of it. */
#define ROOT "root"

static inline void require(bool condition)
{
    if (!condition)
        abort();
}

/* Returns a descriptor of the file. */
static inline int write_input(const char *path, const uint8_t *data, size_t size)
{
    mkdir(ROOT, 0700);
    mkdir(ROOT "/tmp", 0700);
    /* With O_TRUNC, ext4 would write each input to the disk. */
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    require(write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    return fd;
}

/* `fd` as the target's /app, or without one its generated code. */
static inline struct module_file module_in_root(int fd)
{
    static int root_fd = -1;
    if (root_fd < 0)
        root_fd = open(ROOT, O_PATH | O_CLOEXEC);
    return (struct module_file){.kind = fd < 0 ? MODULE_ANONYMOUS : MODULE_FILE,
                                .path = "/app",
                                .fd = fd,
                                .root_fd = root_fd,
                                .inner_pid = 1,
                                .uid = geteuid()};
}

DEFINE_GUARD(destroy_binary, struct binary, binary_destroy)

/* NULL unless `fd` is ELF. */
static inline struct binary *binary_in_root(int fd, struct intern_table *texts)
{
    static const struct symbol_search usual_places = {.open_source = runtime_open_names};
    struct module_file file = module_in_root(fd);
    return binary_create(&file, file.path, &usual_places, texts);
}

/* Holds an answer to what symbols.h promises. */
static inline void check_places(const struct place_list *places, uint64_t address)
{
    require(places->start == places->end || address - places->start < places->end - places->start);
    for (size_t i = 0; i < places->count; i++) {
        const struct symbol_function *function = &places->items[i].function;
        require(function->named ? *function->name && *function->full_name : i + 1 == places->count);
    }
}

static inline void check_lookup(struct binary *binary, enum symbol_query query, uint64_t address)
{
    SCOPED(place_list_clear) struct place_list places = {0};
    binary_lookup(binary, query, address, &places);
    check_places(&places, address);
    for (size_t i = 0; i < places.count; i++)
        if (places.items[i].file)
            binary_source_md5(binary, places.items[i].file);
}

/* The linker puts this in place of naming_begin_demangling(). libiberty can take years over Rust's counts
 * of lifetimes and over a C++ parameter pack, and here there is no front to end that. */
bool may_demangle(const char *symbol) __asm__("__wrap_progress_begin_demangling");
bool may_demangle(const char *symbol)
{
    enum { HARMLESS_CXX_BYTES = 128 };
    if (symbol[1] == 'R')
        return !strchr(symbol, 'G');
    return strlen(symbol) <= HARMLESS_CXX_BYTES ||
           !(strstr(symbol, "Dp") || strstr(symbol, "sp") || strstr(symbol, "sZ"));
}

enum { ADDRESS_COUNT = 64 };

/* Spreads addresses over the first segment that has `flag`. Where there is none, they are small numbers. */
static inline void pick_addresses(int fd, uint32_t flag, uint64_t addresses[ADDRESS_COUNT])
{
    SCOPED(close_elf_file) struct elf_file *file = elf_file_open(dup(fd));
    Elf64_Phdr segment = {.p_memsz = ADDRESS_COUNT};
    for (size_t i = file ? file->header.e_phnum : 0; i-- > 0;)
        if (file->segments[i].p_type == PT_LOAD && file->segments[i].p_flags & flag)
            segment = file->segments[i];
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        addresses[i] = segment.p_vaddr + segment.p_memsz * i / ADDRESS_COUNT;
}
