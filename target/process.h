/* A process's mappings, and what it takes to find the files behind them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct map_entry {
    uint64_t start, end, file_offset;
    uint64_t device, inode;  /* 0 for anonymous memory only: a target that knows none makes them up */
    uint64_t header_address; /* where the file's first page is mapped, or 0 */
    const char *path;        /* untrusted; from our root, not the process's */
    bool deleted, shared;
    bool is_from_snapshot; /* so the process may have another file there by now */
};

/* What lies around a mapping that may be a copy of a file's code, put in the place of the original. */
struct map_neighbours {
    struct map_entry below, above; /* the nearest of a file that it may have been part of; or inode 0 */
    struct map_entry previous; /* the mapping before it, if that may be a copy too; or zeros. Without path */
};

/* All is borrowed for the call. `neighbours` is NULL for a mapping that is no copy. */
typedef void map_visitor(void *context, const struct map_entry *entry,
                         const struct map_neighbours *neighbours);

/* One of several reads that are made together. */
struct memory_piece {
    uint64_t address;
    void *buffer;
    size_t size;
    bool is_read; /* all of it */
};

enum map_answer { MAP_UNANSWERED, MAP_ABSENT, MAP_DATA, MAP_CODE };

enum memory_sharing {
    SHARING_UNKNOWN, /* the mappings cannot be read */
    SHARING_PRIVATE,
    SHARING_NOT_WITH_OTHER, /* shared memory, which the other process does not map */
    SHARING_WITH_OTHER,     /* also if the other hides its mappings */
};

enum target_outcome {
    TARGET_DONE,
    TARGET_GONE,     /* the process has ended, or the file is not to be had */
    TARGET_BLOCKED,  /* the process's mmap lock is held: ask again later */
    TARGET_SLOW_FILE /* the file's file system does not answer */
};

/* Why a mapped file is not to be had. */
enum file_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_DELETED,     /* or replaced by a rename, as an upgrade does */
    OBSTACLE_OVERWRITTEN, /* its path has the same inode, with other contents */
    OBSTACLE_MEMFD,       /* it never had a path, and no descriptor of it is to be had */
    OBSTACLE_DENIED,
    OBSTACLE_HIDDEN,   /* it still has a path, but not in the process's mount namespace or ours */
    OBSTACLE_NO_MATCH, /* no file is of the build that a core names */
};

/* From the target's open_process(). The process may have ended. */
struct target_process {
    struct target *target;
    pid_t pid;
    pid_t tid; /* a live thread to ask through, since the main thread may have exited. The user sets it */

    /* As of the last read_mappings(). */
    pid_t inner_pid; /* its id in its own PID namespace */
    uid_t uid;
    uint64_t program_code; /* an address in it, or 0 */
    char *root_path;       /* how the paths of its mappings spell its root folder; NULL if that is ours */
    bool answers_queries;  /* query_mapping() works */
    /* A child of vfork leaves its address space to the parent at exec, and queries go on finding that one. */
    bool may_share_memory;
};

/* A mapping's path as the process itself would write it. */
const char *target_inner_path(const struct target_process *process, const char *path);

/* On an overlay, a write makes a new file with the same ids, while a process goes on running the old one.
 * Only a comparison with memory shows that. But a snapshot's mapping may have been replaced since, and would
 * then fail it; so that is compared only if its file may have changed since the process mapped it. */
bool target_may_run_older_file(const struct target_process *process, const struct map_entry *entry,
                               const struct stat *file);

/* The target's operations of the same names, through the process's `tid`. */
size_t target_read_memory(const struct target_process *process, uint64_t address, void *buffer, size_t size);
size_t target_read_resident(const struct target_process *process, uint64_t address, void *buffer,
                            size_t size);
