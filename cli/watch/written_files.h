/* The files that this run has written: hands each to --exec, and holds them to --max-size. */
#pragma once

#include "cli/watch/exec_command.h"

/* Set the first two, and zero the rest. */
struct written_files {
    struct exec_command command;
    uint64_t most_bytes;

    struct written_file *files; /* oldest first */
    size_t count;
    size_t started_count; /* the files after these wait for the command */
    size_t running_count;
    size_t unchecked_count; /* added since we last looked which are still there */
    uint64_t bytes;
};

/* Leaves the files, and the commands that still run. */
void written_files_clear(struct written_files *written);
/* Takes over the file's path. */
void written_files_add(struct written_files *written, struct watch_file file);
/* Reaps and starts commands, and waits for none. Returns whether one has ended. */
bool written_files_serve(struct written_files *written);
/* At the end: waits for the commands for as long as they get on, and tells of those that are left. */
void written_files_finish(struct written_files *written);
