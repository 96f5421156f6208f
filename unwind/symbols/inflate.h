/* Undoes the compression of sections. Results are mappings (mapping.h), and empty for damaged input. */
#pragma once

#include "unwind/symbols/elf_image.h"

#include <pthread.h>

/* With zlib or zstd, as SHF_COMPRESSED or as a .zdebug section. */
bool section_is_compressed(const struct elf_section *section);
struct bytes inflate_section(const struct elf_section *section);
struct bytes inflate_xz(struct bytes compressed);

/* The same as inflate_section(), on a second thread where that pays. It must not move until it has ended. */
struct inflation {
    const struct elf_section *section;
    struct bytes result;
    pthread_t thread;
    bool has_thread;
};

void inflation_start(struct inflation *inflation, const struct elf_section *section);
struct bytes inflation_end(struct inflation *inflation);
