/* Finds the module for a mapping, and decides how long it stays open.
 *
 * A module that no mapping refers to is idle. It stays open for a while, since the same program is often
 * started again. Once closed it keeps its id, which the same file gets again if it comes back. For a host
 * that may run for days, closed modules are forgotten once they are many. */
#pragma once

#include "base/intern.h"
#include "unwind/modules/module.h"

struct known_inode {
    struct module *module; /* the latest; or NULL */
    bool is_generated_code;
};

struct module_table {
    const struct unwind_host *host;
    struct cursor *cursor;
    struct intern_table inodes;
    struct known_inode *by_inode;
    size_t inode_count;
    TAILQ_HEAD(, module) idle; /* the oldest first */
    size_t idle_count;
    uint32_t next_id;
    uint32_t *free_ids; /* of forgotten modules */
    size_t free_id_count;
    uint64_t forgotten_count;
    size_t kept_inode_count; /* when closed modules were last forgotten */
    struct module *vdso;
};

void module_table_init(struct module_table *table, const struct unwind_host *host, struct cursor *cursor);
/* No mapping may be left. */
void module_table_clear(struct module_table *table);

enum module_lookup {
    MODULE_FOUND,
    MODULE_GENERATED_CODE,
    /* The module must be read from memory, which `entry` may no longer describe; or the mmap lock is held. */
    MODULE_NEEDS_FRESH_MAPS,
};

/* Opens and announces the mapping's module unless it is open. The caller gets a reference. */
enum module_lookup module_table_find(struct module_table *table, struct target_process *process,
                                     const struct map_entry *entry, bool entry_is_fresh,
                                     struct module **module);
/* These accept NULL. Neither closes anything. */
void module_ref(struct module *module);
void module_unref(struct module *module);
/* Closes the modules that have been idle for long, and the oldest where many are. */
void module_table_close_idle(struct module_table *table);

/* Announces a module without a file, as for one process's generated code, and gives its id. */
uint32_t module_table_add_fileless(struct module_table *table, struct target_process *process,
                                   enum module_kind kind, const char *path);
/* Accepts NO_ID. */
void module_table_remove_generated(struct module_table *table, uint32_t id);
