/* Undoes the compression of sections. Results are mappings (mapping.h), and empty for damaged input. */
#pragma once

#include "unwind/symbols/elf_image.h"

struct inflation {
    const struct elf_section *section;
    struct bytes result;
};

/* With zlib or zstd, as SHF_COMPRESSED or as a .zdebug section. */
bool section_is_compressed(const struct elf_section *section);
/* Does every job. Put the largest first: a second thread does the others meanwhile. */
void inflate_sections(struct inflation *jobs, size_t count);
struct bytes inflate_xz(struct bytes compressed);
