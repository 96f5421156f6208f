/* A large compressed section of which only the parts that are read take memory. Its pages start out
 * inaccessible, and a handler of SIGSEGV inflates them, so libdw needs to know nothing of it. That takes
 * zlib, which can resume a stream, but is three times as slow as libdeflate. Only one thread may read such
 * sections, and no system call.
 */
#pragma once

#include "elf/compression.h"

/* Whether the memory that this saves is worth the time. */
bool section_is_worth_paging(struct compressed_section section);

/* `destination` is as for inflate_section(). It and the stream must outlive the result. */
struct paged_section *paged_section_create(struct compressed_section section, const void *destination);
/* Takes NULL too. */
void paged_section_destroy(struct paged_section *paged);

/* For one pass from front to back: frees what lies before `offset`. It can still be read again. */
void paged_section_drop_before(struct paged_section *paged, size_t offset);
/* Whether the whole stream is sound. Until that is known, nothing that was read may be trusted. */
bool paged_section_verify(struct paged_section *paged);
