/* Finds the files that hold a module's debug information. The paths come from the target, so a file counts
 * only once its build-id or its checksum has matched. Each function gives NULL where there is none. */
#pragma once

#include "elf/elf_file.h"
#include "symbols/symbols.h"

struct debug_finder {
    const struct symbol_search *search;
    int root_fd;           /* the target's root, or -1 */
    char *module_path;     /* in that root */
    char *found_in_folder; /* of the last file found, or NULL */
    bool may_download;

    /* What find_debug_file() has passed over: the first path of each kind, or NULL. */
    char *other_build, *denied;
    int download_error; /* an errno: ENOENT if no server has it; 0 if none was asked */
};

void debug_finder_clear(struct debug_finder *finder);

bool has_debug_info(const struct elf_file *file);

/* The separate debug file of `binary`: one with DWARF if possible, else one with a symbol table. */
struct elf_file *find_debug_file(struct debug_finder *finder, const struct elf_file *binary);
/* The file into which dwz moved what a debug file has in common with others. `link` is .gnu_debugaltlink. */
struct elf_file *find_dwz_file(struct debug_finder *finder, struct bytes link);
/* The module itself, or failing that its debug file. */
struct elf_file *find_binary(struct debug_finder *finder, struct bytes build_id);
/* The module itself, with its code, by elf_starts_match(). Notes the first file of another build. */
struct elf_file *find_binary_by_start(struct debug_finder *finder, struct bytes start);

/* Split DWARF has no build-id, so the caller tells whether a candidate is the right one. */
typedef bool split_file_test(void *context, const struct elf_file *file);
/* A .dwo or .dwp file: at `path`, or under that name where debug files are. */
struct elf_file *find_split_file(struct debug_finder *finder, const char *path, split_file_test *test,
                                 void *context);
