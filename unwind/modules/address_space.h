/* Which module an address belongs to, in one process, now. Mappings are remembered, and each walk checks
 * cheaply that those it passes through are still there. */
#pragma once

#include "unwind/generated_rules.h"
#include "unwind/modules/mapping_list.h"

struct unwinder {
    struct unwind_host host;
    struct module_table modules;
    struct cursor *cursor;
    struct frame *frames;      /* MAX_STACK_DEPTH of them */
    uint64_t *frame_sps;       /* likewise */
    struct code_visit *visits; /* of the last cached walk */
};

struct unwinder *address_space_unwinder(const struct address_space *space);
struct generated_rules *address_space_generated_rules(struct address_space *space);

/* `snapshot` is NULL if the thread still stands where it is walked. It is borrowed for the walk. */
void address_space_begin_walk(struct address_space *space, pid_t tid, const struct snapshot *snapshot);
/* False if no code is mapped there. `is_leaf` says that some must be, or must have been. */
bool address_space_find(struct address_space *space, uint64_t address, bool is_leaf, struct region *region);
/* Without reading or checking anything. False also where the code is unsettled. */
bool address_space_find_cached(const struct address_space *space, uint64_t address, struct region *region);
/* After a walk that failed: checks the mapping at `address` even if it is one that never goes away. */
void address_space_recheck(struct address_space *space, uint64_t address);

/* Whether libraries have lately come and gone there, so that nobody can tell which one a snapshot saw. */
bool address_space_is_unsettled(const struct address_space *space, uint64_t address);
/* Whether this walk's snapshot has brought maps that show which library it saw there. */
bool address_space_snapshot_shows(const struct address_space *space, uint64_t address);

/* Whether there is a library that this walk's snapshot was not checked against, or has failed the check.
 * If so, the mappings may have been read again. */
bool address_space_snapshot_doubts(struct address_space *space, uint64_t address);

/* Whether a mapping that this walk met has turned out to be gone. */
bool address_space_was_replaced(const struct address_space *space);
/* Whether a file was found gone after this walk's snapshot was taken, and it has brought no maps. */
bool address_space_changed_after_snapshot(const struct address_space *space);
/* Whether this walk has tried to read the mappings, and found the process gone. */
bool address_space_has_ended(const struct address_space *space);
/* Whether the process lives on without memory at that address. */
bool address_space_lacks(const struct address_space *space, uint64_t address);

/* Reads the process's resident memory through a thread that is alive. */
size_t address_space_read(const void *space, uint64_t address, void *buffer, size_t size);
