/* A file that gets its name only once it is complete, so that a crash or a kill never leaves half of one
 * behind. On a file system without O_TMPFILE, such as NFS, it has a hidden name meanwhile. A failure sets
 * errno. */
#pragma once

#include <stdbool.h>

struct draft_file {
    int fd; /* for reading and writing; or -1 */
    char *hidden_path;
};

#define NO_DRAFT_FILE ((struct draft_file){.fd = -1})

/* In the folder that holds `path`, and readable by its owner only. */
bool draft_file_create(struct draft_file *draft, const char *path);
/* Without `replace`, fails with EEXIST where the name is taken. The descriptor stays open. */
bool draft_file_publish(struct draft_file *draft, const char *path, bool replace);
/* A draft that was not published is gone after this. Keeps errno. */
void draft_file_close(struct draft_file *draft);
