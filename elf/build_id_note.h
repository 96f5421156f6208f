/* The first bytes of an ELF file, which tell it from other builds when they are compared with memory. */
#pragma once

#include <stddef.h>

enum { MAX_SIGNATURE_BYTES = 4096 };

/* Where the build-id ends in those bytes, or 0. What follows it may be code, which a debugger can patch. */
size_t elf_build_id_end(const unsigned char *first_bytes, size_t size);
