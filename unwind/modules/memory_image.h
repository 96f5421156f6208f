/* Rebuilds an ELF file from a process's memory, where the file itself cannot be opened. */
#pragma once

#include "target/process.h"

/* A file in memory with the read-only segments of the image whose header is at that address; or -1. */
int memory_image_create(const struct target_process *process, uint64_t header_address);
