/* The executable mappings of one process, with what has been learnt about each. */
#pragma once

#include "unwind/modules/moved_code.h"

/* A stretch of code. */
struct region {
    uint64_t start, end, bias;
    uint32_t module;
    struct rule_cache *rules; /* NULL where there is no ELF file */
    bool is_generated;
};

struct mapping {
    struct map_entry entry;            /* owns its path */
    struct region region;              /* once bound */
    struct module *module;             /* a counted reference; NULL for generated code */
    struct map_neighbours *neighbours; /* with their paths; NULL unless it may be a copy */
    struct moved_code *moved;          /* NULL unless it is a copy of the module's code */
    uint64_t checks;                   /* while it has counted as generated code */
    bool bound;
    bool permanent;      /* only exec takes it away */
    bool patched;        /* its first page differs from the file's */
    unsigned mismatches; /* checks in a row at which memory differed, though the maps showed the same file */
    uint64_t met_in_walk, checked_in_walk;
    uint64_t listed_ns;    /* when it was first listed; 0 if that was with the program */
    uint64_t confirmed_ns; /* it was still there after that time */
};

struct mapping_list {
    struct mapping *items; /* by address */
    size_t count;
};

/* A map_visitor, whose context is the list. Mappings must come in order of address. */
void mapping_list_append(void *context, const struct map_entry *entry,
                         const struct map_neighbours *neighbours);
void mapping_list_clear(struct mapping_list *list);

/* Results hold until the list changes. */
struct mapping *mapping_list_find(const struct mapping_list *list, uint64_t address);
/* Adds as much of `entry` as fits into the gap at `address`. */
struct mapping *mapping_list_insert(struct mapping_list *list, struct map_entry entry, uint64_t address);
