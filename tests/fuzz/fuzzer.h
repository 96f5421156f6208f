/* What the fuzzers share. The parsers read files, so each input is written to one. */
#pragma once

#include "base/memory.h"
#include "base/scope.h"
#include "elf/elf_file.h"
#include "symbols/symbols.h"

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

/* The symbols of `fd` as the target's /app, or without one those of its perf map. */
static inline struct symbols *symbols_in_root(int fd)
{
    SCOPED(close_fd) int root_fd = open(ROOT, O_PATH | O_CLOEXEC);
    struct module_file file = {.kind = fd < 0 ? MODULE_ANONYMOUS : MODULE_FILE,
                               .path = "/app",
                               .fd = fd,
                               .root_fd = root_fd,
                               .inner_pid = 1,
                               .uid = geteuid()};
    return symbols_create(&file, NULL);
}

/* Looks an address up, and holds the answer to what symbols.h promises. */
static inline void check_lookup(struct symbols *symbols, uint64_t address)
{
    struct symbol_answer answer = symbols_lookup(symbols, address);
    require(answer.place_count > 0 && address - answer.start < answer.end - answer.start);
    for (const struct symbol_place *place = answer.places; place < answer.places + answer.place_count;
         place++) {
        require(*place->function.name && *place->function.full_name);
        if (place->file)
            symbols_source_stamp(symbols, place->file);
    }
}

enum { ADDRESS_COUNT = 64 };

/* Spreads addresses over the first segment that has `flag`. Where there is none, they are small numbers. */
static inline void pick_addresses(int fd, uint32_t flag, uint64_t addresses[ADDRESS_COUNT])
{
    SCOPED(close_elf_file) struct elf_file *file = elf_file_open(fd);
    Elf64_Phdr segment = {.p_memsz = ADDRESS_COUNT};
    for (size_t i = file ? file->header.e_phnum : 0; i-- > 0;)
        if (file->segments[i].p_type == PT_LOAD && file->segments[i].p_flags & flag)
            segment = file->segments[i];
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        addresses[i] = segment.p_vaddr + segment.p_memsz * i / ADDRESS_COUNT;
}
