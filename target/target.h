/* Everything that unwind/ and diagnose/ may ask of the processes that they look at. target/live/ answers for
 * those that run on this machine. No operation stops or wakes a thread, or waits for long. */
#pragma once

#include "target/process.h"

struct target {
    /* --- Memory. `tid` is any live thread of the process. Both return the number of bytes copied. --- */

    /* Ends at the first unreadable page. For a module's contents: pages are faulted in. */
    size_t (*read_memory)(struct target *, pid_t pid, pid_t tid, uint64_t address, void *buffer, size_t size);
    /* Ends at the first page that is not resident, so that no fault can wait for the program itself. Without
     * a buffer, it only tells how much that would be. */
    size_t (*read_resident)(struct target *, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                            size_t size);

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
    /* Whether the process has called exec since it was forked. */
    bool (*has_executed)(struct target_process *);
    /* Whether exactly that range now has another path, or cannot be asked about at the moment. */
    bool (*mapping_path_differs)(struct target_process *, const struct map_entry *entry);
    /* The very file that is mapped, open for reading. */
    enum target_outcome (*open_mapped_file)(struct target_process *, const struct map_entry *entry, int *fd);
    /* These two give a descriptor that the caller closes, or -1. */
    int (*open_vdso)(struct target_process *);
    int (*open_root)(struct target_process *);
};
