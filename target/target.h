/* Everything that unwind/ and diagnose/ may ask of the processes that they look at. target/live/ answers for
 * those that run on this machine, and target/core/ for the one in a core file. No operation stops or wakes a
 * thread, and each that needs its mmap lock has a timeout. */
#pragma once

#include "target/core_facts.h"
#include "target/open_file.h"
#include "target/process.h"
#include "target/thread.h"

struct target {
    /* NULL for live processes. In a core, nothing moves, and no read can block on the process. */
    const struct core_facts *core;

    /* --- Memory. `tid` is any live thread of the process. Reads return the number of bytes copied. --- */

    /* Ends at the first unreadable page. For a module's contents: pages are faulted in. */
    size_t (*read_memory)(struct target *, pid_t pid, pid_t tid, uint64_t address, void *buffer, size_t size);
    /* The same for many small pieces at once. */
    void (*read_pieces)(struct target *, pid_t pid, pid_t tid, struct memory_piece *pieces, size_t count);
    /* Ends at the first page that is not resident, so that no fault can wait for the program itself. Without
     * a buffer, it only tells how much that would be. */
    size_t (*read_resident)(struct target *, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                            size_t size);
    /* The same for many small pieces at once: one with a page that is not resident is left unread. They are
     * read in the order given, so that one piece can tell whether another was stable. */
    void (*read_resident_pieces)(struct target *, pid_t pid, pid_t tid, struct memory_piece *pieces,
                                 size_t count);
    /* Whether the memory at that address is shared with thread `other_tid`, which may be 0. */
    enum memory_sharing (*memory_sharing)(struct target *, pid_t pid, pid_t tid, uint64_t address,
                                          pid_t other_tid);

    /* --- Mappings, and the files behind them. --- */

    /* Reads nothing yet. */
    struct target_process *(*open_process)(struct target *, pid_t pid);
    void (*close_process)(struct target_process *);
    /* Visits the executable mappings in order of address, and brings the process's fields up to date. */
    enum target_outcome (*read_mappings)(struct target_process *, map_visitor *visit, void *context);
    /* The same for the `maps` that a snapshot of this target has brought. */
    void (*decode_mappings)(const char *maps, map_visitor *visit, void *context);
    /* Asks about one address, cheaply. Gives neither path nor header. */
    enum map_answer (*query_mapping)(struct target_process *, uint64_t address, struct map_entry *entry);
    /* The program's file, with the bounds of its code, even if it is no longer mapped. The caller frees the
     * path. */
    bool (*find_program)(struct target_process *, struct map_entry *entry);
    /* Whether the process has called exec since it was forked. */
    bool (*has_executed)(struct target_process *);
    /* Whether exactly that range now has another path, or cannot be asked about at the moment. */
    bool (*mapping_path_differs)(struct target_process *, const struct map_entry *entry);
    /* The very file that is mapped, open for reading. */
    enum target_outcome (*open_mapped_file)(struct target_process *, const struct map_entry *entry, int *fd);
    /* Why that gave TARGET_GONE. */
    enum file_obstacle (*file_obstacle)(struct target_process *, const struct map_entry *entry);
    /* These two give a descriptor that the caller closes, or -1. */
    int (*open_vdso)(struct target_process *);
    int (*open_root)(struct target_process *);

    /* --- Processes and threads. `pid` may be the id of any thread of the process. --- */

    /* Sorted; the caller frees them. The kernel's own threads may be left out. */
    pid_t *(*list_processes)(struct target *, size_t *count);
    pid_t *(*list_threads)(struct target *, pid_t pid, size_t *count);
    /* A short cut: NULL where it would be no faster than asking every process for its parent. A target may
     * lack this operation. */
    pid_t *(*list_children)(struct target *, pid_t pid, size_t *count);
    /* These three fail for a thread that is gone. The first then leaves all zeros. */
    bool (*thread_status)(struct target *, pid_t pid, pid_t tid, struct thread_status *status);
    bool (*thread_stat)(struct target *, pid_t pid, pid_t tid, struct thread_stat *stat);
    bool (*thread_times)(struct target *, pid_t pid, pid_t tid, struct sched_times *times);
    enum call_answer (*thread_call)(struct target *, pid_t pid, pid_t tid, struct blocked_at *blocked);
    /* "futex_wait < do_futex", or NULL. The caller frees it. */
    char *(*kernel_stack)(struct target *, pid_t pid, pid_t tid);
    /* Whether a cgroup has frozen the process, whose status this is. */
    bool (*is_frozen)(struct target *, const struct thread_status *process);
    /* The namespace's number, or 0. */
    uint64_t (*namespace_of)(struct target *, pid_t tid, enum namespace_kind kind);

    /* --- Descriptors and file locks. A target that knows none fails, or lists nothing. --- */

    /* False if `fd` is not open. */
    bool (*identify_descriptor)(struct target *, pid_t pid, pid_t tid, int fd, struct open_file *file);
    /* Leaves all zeros on failure. */
    bool (*descriptor_info)(struct target *, pid_t tid, int fd, struct descriptor_info *info);
    /* False if the deadline, by the monotonic clock, came first. Our own processes show none. */
    bool (*visit_descriptors)(struct target *, pid_t pid, uint64_t deadline_ns, descriptor_visitor *visit,
                              void *context);
    /* Whether we lack the right to see the process's descriptors. */
    bool (*hides_descriptors)(struct target *, pid_t pid);
    /* All of that protocol in the thread's network namespace. */
    void (*visit_sockets)(struct target *, pid_t tid, enum socket_protocol protocol, socket_visitor *visit,
                          void *context);
    /* The device by which file locks name that mount of the thread's; or 0. */
    uint64_t (*mount_device)(struct target *, pid_t tid, uint64_t mount_id);
    /* Of the whole machine; the caller frees them. Each request follows the lock that blocks it. */
    struct file_lock *(*list_file_locks)(struct target *, size_t *count);
};
