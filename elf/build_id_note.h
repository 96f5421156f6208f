/* The first bytes of an ELF file, which tell it from other builds when they are compared with memory. */
#pragma once

#include "base/bytes.h"

#include <elf.h>

enum { MAX_SIGNATURE_BYTES = 4096 };

/* Where the build-id ends in those bytes, or 0. What follows it may be code, which a debugger can patch. */
size_t elf_build_id_end(const unsigned char *first_bytes, size_t size);
/* The GNU build-id in them; empty if there is none. */
struct bytes elf_start_build_id(struct bytes start);
/* By the build-id, which is Go's own where there is no other; without one, by all that `wanted` has. */
bool elf_starts_match(struct bytes wanted, struct bytes candidate);
/* Whether elf_starts_match() has a build-id to go by. */
bool elf_start_has_id(struct bytes start);

/* False past the last program header that the bytes hold. */
bool elf_start_segment(struct bytes start, size_t index, Elf64_Phdr *segment);
