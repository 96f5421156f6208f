/* The VM frees code and classes, and reuses their addresses. So all that is cached of one has an identity:
 * some words that another would not have. Those that a walk has used are read again afterwards, all at once.
 */
#pragma once

#include "runtime/hotspot/vm.h"

struct hotspot_identity {
    struct identity_word {
        uint64_t address, value;
        size_t size;
    } * words;
    size_t word_count;
    uint64_t read_ns, checked_ns; /* it was so at both times */
    /* A class that is loaded again may look the same, and another may have been there in between. */
    bool can_recur;
    uint32_t collections, survivals; /* the count at its last check, and how many checks found a new one */
    bool is_due;                     /* for a check, after this walk */
    bool is_fresh;                   /* this walk has read it, or more of it */
    bool has_changed;                /* so its owner must read it again */
};

/* Zeroed at first, but for `vm`. */
struct hotspot_checks {
    const struct hotspot_vm *vm;
    uint64_t replaced_ns, unloaded_ns; /* when anything, and when a class, was last found replaced; or 0 */
    uint64_t refreshed_ns;             /* of the memory */
    uint32_t collections;
    uint64_t collections_ns; /* since when their count is known to have been that */

    /* Of the walk under way. */
    uint64_t taken_ns, failures;
    bool may_have_moved, is_outdated;
    bool met_newer; /* something that was first read after the snapshot */
    bool met_young; /* something that can recur, and has not outlived many collections */
    struct hotspot_identity **due;
    size_t due_count;
};

/* As in struct vm_walker. What is read of the VM's memory after the first is newer than `taken_ns`. */
void hotspot_checks_begin(struct hotspot_checks *checks, uint64_t taken_ns, bool may_have_moved);
enum vm_verdict hotspot_checks_end(struct hotspot_checks *checks);
void hotspot_checks_clear(struct hotspot_checks *checks);

/* Adds those bytes, as they are now. */
void hotspot_identity_add(struct hotspot_checks *checks, struct hotspot_identity *identity, uint64_t address,
                          size_t size);
/* Does that for a field, and gives its value. */
uint64_t hotspot_identity_get(struct hotspot_checks *checks, struct hotspot_identity *identity, uint64_t base,
                              enum hotspot_fact field);
/* The walk has read more of its owner. */
void hotspot_identity_extend(struct hotspot_checks *checks, struct hotspot_identity *identity);
/* What the walk has read builds on it, so it must still be there afterwards. */
void hotspot_identity_use(struct hotspot_checks *checks, struct hotspot_identity *identity);
/* The snapshot itself refers to it, so it must have been there at that time. Any check since will do. */
void hotspot_identity_meet(struct hotspot_checks *checks, struct hotspot_identity *identity);
/* Something else has been found in its place. */
void hotspot_identity_note_replaced(struct hotspot_checks *checks, const struct hotspot_identity *identity);
/* Leaves it zeroed. */
void hotspot_identity_clear(struct hotspot_checks *checks, struct hotspot_identity *identity);
