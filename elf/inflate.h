/* Undoes the compression of a mapped file's sections. */
#pragma once

#include "elf/compressed_section.h"
#include "elf/elf_image.h"

#include <pthread.h>

/* Fails if the compressed ones of these sections claim more than a file may inflate to. Any may be NULL. */
bool inflation_is_allowed(const struct elf_image *file, const struct elf_section *const *sections,
                          size_t count, struct error *err);

/* A mapping (mapping.h) of what .gnu_debugdata holds; empty on failure. */
struct bytes inflate_xz(struct bytes compressed, struct error *err);

/* Fills untouched pages of a mapping, on a second thread where that pays. It must not move until its end. */
struct inflation {
    struct compressed_section section;
    struct bytes result;
    pthread_t thread;
    bool has_thread;
};

/* Each of these gives the contents, which are empty for a damaged section. */
struct bytes inflate_section(struct compressed_section section, const void *destination);
void inflation_start(struct inflation *inflation, struct compressed_section section, const void *destination);
struct bytes inflation_end(struct inflation *inflation);
