/* Turns a thread's registers and stack into frames. One thread at a time may use an unwinder. */
#pragma once

#include "base/snapshot.h"
#include "target/target.h"
#include "unwind/frame.h"

#include <stdbool.h>

enum { MAX_STACK_DEPTH = 16384 };

/* What the unwinder needs from its user, and the callbacks that announce a module before its first frame. */
struct unwind_host {
    struct target *target;
    /* Once per distinct file, however many processes map it. `file` is borrowed for the call. */
    void (*module_found)(void *context, uint32_t module, const struct module_file *file);
    /* Once per address at which a module is loaded. `process` is what address_space_create() was given. */
    void (*module_loaded)(void *context, uint32_t process, const struct module_load *load);
    void *context;
    /* Parses the modules' files. Where it is NULL, the unwinder does so itself, and asks no runtime. */
    struct rule_service *rules;
    /* No later frame is in that module, unless module_found() announces it again. May be NULL. */
    void (*module_closed)(void *context, uint32_t module);
    /* A closed module will not come back, and another may get its id. Where it is NULL, that never happens.
     */
    void (*module_forgotten)(void *context, uint32_t module);
};

enum walk_source {
    /* The thread has resumed, so only the copy of its stack can be read. */
    WALK_SNAPSHOT,
    /* The thread is blocked, and the caller checks afterwards that it has not run: beyond the copy, which may
     * be empty, the stack is read through the target's read_resident(). */
    WALK_RESTING,
    /* The calling thread holds it in a ptrace stop: registers and stack are read in place, through
     * libunwind-ptrace. The snapshot gives only pc and sp. */
    WALK_IN_PLACE,
};

enum walk_end {
    WALK_ROOT,           /* whole: the only end that is not marked as truncated */
    WALK_LEFT_COPY,      /* needs stack beyond the snapshot's */
    WALK_NEEDS_MAPS,     /* is at an address where libraries change, and the snapshot has no maps */
    WALK_NOT_CACHED,     /* the next frame needs more than unwind_cached(), or one walk, may do */
    WALK_NEEDS_REGISTER, /* needs a register that is not known and could not be derived */
    WALK_NO_RULE,        /* unwind information ran out, or the stack is corrupt */
    WALK_TOO_DEEP,
    WALK_STALE, /* the code was unmapped or replaced after the snapshot was taken: there are no frames */
};

/* A cached walk has assumed that `module` is mapped at `address`. */
struct code_visit {
    uint64_t address, bias;
    uint32_t module;
};

struct walk {
    const struct frame *frames; /* leaf first; borrowed until the unwinder's next walk */
    const uint64_t *frame_sps;  /* sp in each, by which an interpreter's frames can be placed among them */
    size_t depth;
    enum walk_end end;
    uint64_t stack_low, stack_top;   /* the lowest and highest sp on its outermost stack */
    uint64_t largest_stack_size;     /* the largest such span on any of its stacks */
    bool vm_may_have_changed;        /* why it is WALK_STALE. A thread that still rests can be walked again */
    bool met_unsettled_code;         /* an address where libraries have lately changed */
    const struct code_visit *visits; /* of unwind_cached(); borrowed likewise */
    size_t visit_count;
};

struct unwinder *unwinder_create(const struct unwind_host *host);
/* Destroy its address spaces first. */
void unwinder_destroy(struct unwinder *unwinder);
/* An id that no module of the unwinder will have, for one that the caller announces at once. */
uint32_t unwinder_take_module_id(struct unwinder *unwinder);
/* Call it often, and only once the last walk's frames have been used. */
void unwinder_close_idle_modules(struct unwinder *unwinder);

/* Announces a module without a file, whose frames its caller makes, and gives its id. */
uint32_t unwinder_add_listed_module(struct unwinder *unwinder, struct target_process *process,
                                    enum module_kind kind, const char *path);
void unwinder_remove_listed_module(struct unwinder *unwinder, uint32_t module);

/* One process's code. It notices dlopen, dlclose and exec by itself. Creating one reads nothing. */
struct address_space *address_space_create(struct unwinder *unwinder, pid_t pid, uint32_t process);
void address_space_destroy(struct address_space *space);

/* Reads the mappings now, through the live thread `tid`, so that a later walk finds them ready. */
void address_space_prepare(struct address_space *space, pid_t tid);

struct target_process *address_space_process(const struct address_space *space);
/* The module of the process's generated code, or NO_ID before its first frame. */
uint32_t address_space_generated_module(const struct address_space *space);
/* The module whose code lies at `address`, or NO_ID. It then counts as one that the last walk has passed. */
uint32_t address_space_module_at(struct address_space *space, pid_t tid, uint64_t address);
/* For a module that the last walk has passed through: its descriptor, borrowed, and where it lies. -1 if it
 * has no ELF file. */
int address_space_module_file(const struct address_space *space, uint32_t module, struct module_load *load);
/* A JIT has listed new code, which may have taken the place of code whose rules are cached. */
void address_space_note_new_code(struct address_space *space);
/* Whether a walk has since found generated code replaced by some that unwinds differently. */
bool address_space_met_new_code(const struct address_space *space, uint64_t since_ns);
/* How many execs the walks so far have noticed. */
uint32_t address_space_exec_count(const struct address_space *space);

/* The mappings of code that dlclose may take away, in order of address; and when they were last listed. */
void address_space_visit_libraries(const struct address_space *space,
                                   void (*visit)(void *context, const struct map_entry *entry),
                                   void *context);
uint64_t address_space_listed_ns(const struct address_space *space);

/* `tid` is the thread that is walked; the target is asked through it, since the main thread may have exited.
 * A snapshot can outlive its thread and its process, and is then walked with what is already known. */
struct walk unwind_stack(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                         enum walk_source source);

/* For a thread that is held: uses only the mappings and rules that are cached, opens and reads no
 * file, and checks no mapping. Its frames are true only if unwind_confirm() says so, soon afterwards. */
struct walk unwind_cached(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                          enum walk_source source);
bool unwind_confirm(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                    const struct code_visit *visits, size_t visit_count);
