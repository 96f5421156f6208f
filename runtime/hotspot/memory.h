/* A JVM's memory, read a page at a time and kept until its user moves on. */
#pragma once

#include "target/process.h"

/* Keeps `process`, and reads through whichever thread that names at the time. */
struct hotspot_memory *hotspot_memory_create(const struct target_process *process);
void hotspot_memory_destroy(struct hotspot_memory *memory);
/* What is read from now on is newer than this call. */
void hotspot_memory_refresh(struct hotspot_memory *memory);

/* Copies up to the first byte that cannot be read, and gives the count. A code_reader. */
size_t hotspot_read_some(const void *memory, uint64_t address, void *buffer, size_t size);
bool hotspot_read(struct hotspot_memory *memory, uint64_t address, void *buffer, size_t size);
/* An unsigned number of up to 8 bytes; 0 if it cannot be read. */
uint64_t hotspot_number(struct hotspot_memory *memory, uint64_t address, size_t size);
uint64_t hotspot_word(struct hotspot_memory *memory, uint64_t address);
/* A C string. False, with "", unless it ends within `size` bytes. */
bool hotspot_text(struct hotspot_memory *memory, uint64_t address, char *text, size_t size);
