/* What the naming worker is doing, in memory that it shares with the front. From it the front tells an
 * endless loop from long work, and learns what to leave out after a crash or a hang. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_SYMBOL_BYTES = 16384 };

/* What can be left out of a module's naming. PART_MODULE is all of it. */
enum naming_part { PART_MODULE = 1, PART_DEBUG_FILE = 2, PART_DWARF = 4, PART_DEMANGLING = 8 };

/* The front may read the atomic fields at any time, and the others once the worker has ended. */
struct naming_progress {
    unsigned skipped_parts; /* of this request's module */
    bool is_background;
    atomic_uint addresses_begun, symbols_begun;
    atomic_bool is_demangling, is_downloading;
    _Atomic uint64_t largest_file_bytes;
    enum naming_part part;
    char path[PATH_MAX];               /* the file of that part; empty for PART_MODULE */
    char candidate[PATH_MAX];          /* the file that a search is trying, or empty */
    char symbol[MAX_SYMBOL_BYTES + 1]; /* where `is_demangling` */
};

/* For the front, before it forks a worker: replaces the shared memory. NULL on failure. */
struct naming_progress *naming_share(void);
/* Workers that are forked from now on leave this symbol mangled. */
void naming_skip_symbol(const char *symbol);

/* The rest is for the worker. */
bool naming_is_in_background(void);
void naming_begin_address(void);
/* False, and no change, if that part is to be left out. */
bool naming_begin_part(enum naming_part part, const char *path);
/* False if the symbol is to stay mangled. */
bool naming_begin_demangling(const char *symbol);
void naming_end_demangling(void);
/* Names the file that a search is about to read, or "" once it has. */
void naming_set_candidate(const char *path);
void naming_set_downloading(bool is_downloading);
/* A larger file may take longer. */
void naming_note_file_size(uint64_t size);
