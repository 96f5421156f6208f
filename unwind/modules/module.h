/* One file of code, shared by all processes that map it. */
#pragma once

#include "target/target.h"
#include "unwind/rule_cache.h"
#include "unwind/unwind.h"

#include <sys/queue.h>
#include <sys/stat.h>

struct module {
    uint32_t id;
    int fd;
    struct elf_file *file;    /* NULL if it is not to be had, not ELF, or closed */
    struct rule_cache *rules; /* likewise */
    struct stat status;       /* when it was opened */
    /* The file's first bytes, up to the end of the build-id if they have one. Compared with memory. */
    unsigned char *signature;
    size_t signature_size;
    bool has_build_id;
    bool may_be_overwritten; /* in place, as a library between a dlclose and a dlopen */
    bool inode_is_ambiguous; /* on an overlay, a process may still run what the file held before a write */
    bool rebuilt;            /* from memory, so the file's inode may have been reused since */
    enum module_trouble trouble; /* what kept us from trying to open its file */
    enum file_obstacle obstacle; /* why the try failed */
    bool closed;

    /* The module table's. */
    struct module_table *table;
    size_t references;
    TAILQ_ENTRY(module) idle_link; /* while it is open and has no references */
    uint64_t idle_since_ns;
    bool superseded; /* its inode has a later module */
};

/* Takes over `file`, which may be NULL, and its descriptor. */
struct module *module_create(struct elf_file *file, bool rebuilt);
void module_take_signature(struct module *module, const struct target_process *process,
                           const struct map_entry *entry);
/* Keeps only what module_is_same_file() needs. */
void module_close(struct module *module);
void module_destroy(struct module *module);

/* For two modules with one inode number, which may have been reused. */
bool module_is_same_file(const struct module *a, const struct module *b);
/* Names are read later, and a library that was written a moment ago may be written again by then. Gives a
 * copy in memory for such a one, and otherwise -1. */
int module_copy_if_just_written(const struct module *module);

/* runtime address - module address, for a mapping of this module. */
uint64_t module_bias(const struct module *module, const struct map_entry *entry);
struct module_load module_load_at(const struct module *module, uint64_t bias);

enum module_match { MATCH_SAME, MATCH_OTHER, MATCH_UNREADABLE };

/* Compares the module's first bytes with what the process has at that address. */
enum module_match module_match_at(const struct module *module, const struct target_process *process,
                                  uint64_t header_address);
/* Whether the file has been written to since it was opened. */
bool module_was_overwritten(const struct module *module);
