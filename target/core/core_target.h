/* The process in a core file, of the kernel or of gdb, as a target. It knows no descriptors and no other
 * process, and of its threads' names only the main thread's. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/snapshot.h"
#include "target/target.h"

/* How programs and libraries are found. */
struct core_file_search {
    /* A descriptor of a file whose start matches `start`, by elf_starts_match(); or -1. `found_at` becomes
     * its path, or that of a file of another build, or NULL. The caller frees it. */
    int (*find)(const void *context, const char *path, struct bytes start, char **found_at);
    const void *context;
    int root_fd; /* for a file whose start the core lacks, as in file_open_regular() */
};

/* The file may be compressed, or a pipe. A forked child can use its own copy of the target. */
struct target *core_target_open(const char *path, struct core_file_search search, struct error *err);
void core_target_close(struct target *target);

/* For a thread of list_threads(). */
struct registers core_target_registers(struct target *target, pid_t tid);
/* Marks the mapped files of that path as needed, and completes what the core's facts say of them. */
void core_target_need_file(struct target *target, const char *path);
/* Sets the signal's `is_leaving_raise`. That may search for a file, so it is not done at the opening. */
void core_target_examine_raise(struct target *target);
