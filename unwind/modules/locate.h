/* Gets hold of the very file that a process has mapped, or of a likeness rebuilt from its memory. */
#pragma once

#include "unwind/modules/maps.h"
#include "unwind/unwind.h"

/* A process, as far as finding its files takes. It may have ended. */
struct process_view {
    const struct unwind_host *host;
    pid_t tid;
    int root_fd;     /* -1 if it was never seen, or descriptors are scarce */
    char *root_path; /* how the kernel shows that folder to us; "" for our own */
    pid_t inner_pid;
    uid_t uid;
};

/* Looks at the process's root, ids and user again. What cannot be read stays as it was. */
void process_view_update(struct process_view *view);
void process_view_clear(struct process_view *view);
/* A borrowing copy that has a root if the process lives. Sets `opened_fd` if that is the caller's to close.
 */
struct process_view process_view_with_root(const struct process_view *view, int *opened_fd);
/* A mapping's path as the process itself would write it. */
const char *process_view_path(const struct process_view *view, const char *path);

/* Whether the process has called exec since it was forked. */
bool process_has_executed(pid_t pid);

/* Whether the kernel now shows another path for exactly that range. */
bool mapped_path_differs(const struct process_view *view, const struct map_entry *entry);

/* A regular file with the mapping's inode, open for reading; or -1. */
int locate_mapped_file(const struct process_view *view, const struct map_entry *entry);
/* A file in memory with the segments of the ELF image whose header is mapped at that address; or -1. */
int rebuild_image(const struct process_view *view, uint64_t header_address);
/* A copy of the vDSO, which is the same in all 64-bit processes; or -1. */
int copy_vdso(void);
