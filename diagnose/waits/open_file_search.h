/* Which processes have a pipe, a socket or a file open. Those that we may not inspect go unnoticed. */
#pragma once

#include "diagnose/context.h"

/* A pipe or a socket is known by its inode. A file is known by the last part of its path, since the folders
 * before it differ between mount namespaces; so files of one name share a key. */
struct file_key {
    uint64_t inode;
    bool is_socket;
    const char *name;
};

struct file_key file_key_of(struct dump_context *context, const struct open_file *file);

typedef bool descriptor_filter(const struct descriptor_info *info, const void *wanted);

/* The processes that have a descriptor with that key which `filter`, unless NULL, accepts. The list ends with
 * 0, and lasts as long as the diagnosis. `complete` becomes false if time ran out before all were searched.
 */
const pid_t *processes_with_open(struct dump_context *context, struct file_key key, descriptor_filter *filter,
                                 const void *wanted, bool *complete);
