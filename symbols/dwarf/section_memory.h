/* The memory from which libdw reads a file's sections: room for the inflated ones, then the file itself. */
#pragma once

#include "elf/compression.h"

#include <pthread.h>

size_t round_up_to_pages(size_t size);

/* `room` bytes of zeros, in whole pages, then the mapped file, then a page of zeros, so that every string
 * ends. Empty where the memory cannot be had. */
struct bytes section_memory_map(const struct elf_file *file, size_t room);
void section_memory_unmap(struct bytes memory);
/* Lets go of the whole pages within `part`. A file's are read again if needed; others become zeros. */
void evict_pages(struct bytes part);

/* Inflates into untouched pages of that room. Gives the contents, which are empty for a damaged section. */
struct bytes inflate_section(struct compressed_section section, const void *destination);

/* The same on a second thread, where that pays. The struct must not move until its end. */
struct inflation {
    struct compressed_section section;
    struct bytes result;
    pthread_t thread;
    bool has_thread;
};

void inflation_start(struct inflation *inflation, struct compressed_section section, const void *destination);
struct bytes inflation_end(struct inflation *inflation);
