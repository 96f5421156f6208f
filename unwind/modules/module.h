/* The distinct files of code, shared by all processes that map them. */
#pragma once

#include "base/intern.h"
#include "unwind/modules/locate.h"
#include "unwind/site.h"

#include <sys/stat.h>

enum { MAX_SIGNATURE_BYTES = 4096 };

struct module {
    uint32_t id;
    int fd;
    struct elf_file *file;    /* NULL if it is not to be had, or not ELF */
    struct site_table *sites; /* likewise */
    struct stat status;       /* when it was opened */
    /* How the file begins, and so its first mapping. With a build-id in it, it tells all files apart. */
    unsigned char *signature;
    size_t signature_size;
    bool has_build_id;
    bool may_be_overwritten; /* between a dlclose and a dlopen, which a program's file never sees */
    bool rebuilt;            /* from memory, so the file's inode may have been reused since */
};

struct known_inode {
    struct module *module; /* the latest */
    bool is_generated_code;
};

struct module_table {
    const struct unwind_host *host;
    struct stepper *stepper;
    struct intern_table inodes;
    struct known_inode *by_inode;
    struct module **modules;
    size_t inode_count, module_count;
    uint32_t next_id;
    struct module *vdso;
};

void module_table_clear(struct module_table *table);

enum module_lookup {
    MODULE_FOUND,
    MODULE_GENERATED_CODE,
    MODULE_NEEDS_FRESH_MAPS, /* only memory can tell, and `entry` may no longer describe that */
};

/* Opens and announces the mapping's module on first sight. */
enum module_lookup module_table_find(struct module_table *table, const struct process_view *view,
                                     const struct map_entry *entry, bool entry_is_fresh,
                                     struct module **module);
/* Announces a module for one process's generated code, and gives its id. */
uint32_t module_table_add_generated(struct module_table *table, const struct process_view *view);

/* runtime address - module address, for a mapping of this module. */
uint64_t module_bias(const struct module *module, const struct map_entry *entry);
struct module_load module_load_at(const struct module *module, uint64_t bias);
/* Whether the process has this module's first bytes at that address. */
bool module_is_mapped_at(const struct module *module, const struct process_view *view,
                         uint64_t header_address);
/* Whether the file has been written to since it was opened. */
bool module_was_overwritten(const struct module *module);
