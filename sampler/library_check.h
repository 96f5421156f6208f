/* Checks, while a thread's stack is copied, that the libraries on it are those that the unwinder knows. The
 * walk checks too, but by then a library may have been replaced by another, and have come back. */
#pragma once

#include "base/snapshot.h"

#include <pthread.h>
#include <sys/types.h>

struct address_space;
struct code_visit;

/* As many as fit into a timed task's data. Further ones are checked only by the walk. */
enum { MOST_LISTED_LIBRARIES = 448 };

/* The mapping of a library's code. */
struct known_library {
    uint64_t start, end, inode;
    uint32_t device, path_hash;
};

struct library_list {
    uint64_t listed_ns; /* as address_space_listed_ns() gave it */
    size_t count;
    struct known_library items[MOST_LISTED_LIBRARIES]; /* by address; only `count` of them are allocated */
};

/* A process's list, which the main loop writes and any thread reads. Zeroed at first. */
struct known_libraries {
    pthread_rwlock_t lock;
    struct library_list *list;
};

/* The bytes of a list that are in use. */
size_t library_list_size(const struct library_list *list);

void known_libraries_update(struct known_libraries *known, const struct address_space *space);
void known_libraries_clear(struct known_libraries *known);
/* Waits for no lock. False if the list is being replaced just now. */
bool known_libraries_copy(struct known_libraries *known, struct library_list *copy);

/* Notes in the snapshot where the libraries that its pc and stack point into are no longer mapped. Only the
 * innermost few are checked. For a timed task, since it takes the mmap lock. */
void check_libraries(pid_t pid, pid_t tid, const struct library_list *list, struct snapshot *snapshot);
/* The same check for the libraries that a cached walk has visited, in a timed task of its own. True also if
 * that timed out. */
bool visited_library_has_changed(pid_t pid, pid_t tid, uint64_t timeout_ns, struct known_libraries *known,
                                 const struct code_visit *visits, size_t visit_count);
