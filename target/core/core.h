/* What the files of this folder share: one core, as its headers and notes describe it. Its memory stays in
 * the file, and is never mapped. */
#pragma once

#include "arch/registers.h"
#include "base/error.h"
#include "base/intern.h"
#include "elf/build_id_note.h"
#include "elf/elf_file.h"
#include "target/core/core_target.h"
#include "target/mappings.h"

struct core_segment {
    uint64_t start, end;
    uint64_t offset,
        stored_size; /* in the file, which may end before them. The rest was left out on purpose */
    uint32_t flags;  /* PF_ */
};

struct core_thread {
    pid_t tid;
    pid_t inner_tid; /* by which the process knows it; 0 if unknown */
    struct ptrace_registers state;
};

/* A mapping in the note NT_FILE. */
struct file_range {
    uint64_t start, end, file_offset;
    const char *path;
    bool deleted;
};

/* Beside the `core_mapped_file` of the same index, which is 1 less than its mappings' inode. */
struct file_source {
    size_t first_mapping, last_mapping;
    struct elf_file *elf; /* the file that matches, or NULL */
};

struct core {
    struct target operations;
    struct core_facts facts;
    int fd;
    struct core_file_search search;

    struct core_segment *segments; /* by address */
    size_t segment_count;

    struct core_thread *threads; /* in the order of the notes */
    size_t thread_count;
    struct intern_table tids; /* gives their indexes */
    struct thread_stat stat;  /* of the main thread */
    bool has_own_pids;        /* the core was written from outside the process's PID namespace */
    uint64_t entry_point, vdso, page_size;
    struct file_range *ranges; /* by address */
    size_t range_count;
    char *file_note; /* holds their paths */

    struct mapping_table mappings;
    struct file_source *sources;
};

/* headers.c. Fills `segments`, and goes on to the notes. `name` is for messages. */
bool core_read_headers(struct core *core, const char *name, struct error *err);

/* notes.c. Fails for damage, but not where the file ends early. */
bool core_read_notes(struct core *core, const Elf64_Phdr *segment, const char *name, struct error *err);

/* mappings.c. Joins segments and ranges into `mappings`, and lists the files. */
void core_list_mappings(struct core *core);

/* files.c. The file behind a mapping, which is searched for at the first call; or NULL. */
const struct elf_file *core_file_behind(struct core *core, const struct map_entry *entry);

/* memory.c. Each ends at the first byte that is not to be had. */
const struct core_segment *core_segment_at(const struct core *core, uint64_t address);
size_t core_read_stored(const struct core *core, uint64_t address, void *buffer, size_t size);
/* What the core leaves out comes from the mapped files. */
size_t core_read_memory(struct core *core, uint64_t address, void *buffer, size_t size);
/* The first page of the ELF file that is mapped there, in `buffer`; empty if the core has none. */
struct bytes core_read_elf_start(const struct core *core, uint64_t address,
                                 unsigned char buffer[MAX_SIGNATURE_BYTES]);

/* signal.c. Completes `facts.signal`, once the mappings are listed. */
void core_examine_signal(struct core *core);

/* threads.c. The first completes the threads once memory can be read. */
void core_examine_threads(struct core *core);
/* NULL for an id that the core does not have. */
const struct core_thread *core_thread_of(const struct core *core, pid_t tid);
/* Its registers, with what its code tells of its call. */
struct ptrace_registers core_thread_state(struct core *core, const struct core_thread *thread);
/* False for a thread that was running. */
bool core_thread_is_blocked(struct core *core, const struct core_thread *thread, struct blocked_at *blocked);
