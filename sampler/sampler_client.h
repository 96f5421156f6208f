/* The front process's end of a run: starts the sampler process and keeps what it has reported. */
#pragma once

#include "base/error.h"
#include "runtime/python/layout.h"
#include "runtime/vm.h"
#include "sampler/last_stacks.h"
#include "sampler/protocol.h"
#include "symbols/kernel_symbols.h"
#include "symbols/symbols.h"

struct session_process {
    pid_t pid, parent_pid;
    char *name, *command_line;   /* untrusted; as of its last exec; NULL once it has ended */
    uint64_t cpu_ns;             /* of all its threads since the run began, also those never seen */
    uint64_t user_ns, system_ns; /* the same, but rounded down, and may be older */
    struct module_load *loads;   /* of the modules that a stack has passed through */
    size_t load_count;
    struct python_runtime python; /* the last interpreter that a stack has passed through; or all zero */
    struct loaded_vm vm;          /* the last JVM whose frames could be read; or all zero */
    char title[TITLE_SIZE];       /* untrusted; "" for none */
    bool ended;
};

struct session_thread {
    pid_t tid;
    uint32_t process;
    char name[THREAD_NAME_SIZE]; /* untrusted */
    uint64_t start_ns, end_ns;   /* 0 for one that was there from the start; 0 while it lives */
    bool ended;
    struct observation last; /* ACTIVITY_UNKNOWN before the first */
    struct frame *frames;    /* the last stack that was seen, leaf first; freed when the thread has ended */
    size_t depth;
    uint64_t sp;                 /* of that stack */
    struct observation at_stack; /* the last that said what it did there */
    struct frame *kernel_frames; /* on top of those, if the run wants them */
    size_t kernel_depth;
    struct thread_totals account;
};

struct session_module {
    enum module_kind kind;
    char *path;                  /* untrusted */
    struct symbols *symbols;     /* once the module is closed, they name by address only */
    enum module_trouble trouble; /* the latest */
    bool is_closed, is_forgotten;
};

/* Called from session_pump(), after the session's own tables have been updated. Each may be NULL. */
struct session_listener {
    void (*observed)(void *context, uint32_t thread);
    void (*thread_ended)(void *context, uint32_t thread);
    void (*process_began)(void *context, uint32_t process);
    void (*process_ended)(void *context, uint32_t process); /* after its threads */
    /* The last chance to ask its symbols. The same id may be opened again later. */
    void (*module_closing)(void *context, uint32_t module);
    void (*checkpoint)(void *context);
    void *context;
    /* A counter's sample. `thread` is a copy that has it in place of the last observation. */
    void (*counted)(void *context, const struct session_thread *thread);
    /* A new module has got the id of a forgotten one. */
    void (*module_replaced)(void *context, uint32_t module);
    /* A process matches the followed name, and we may not attach to it. */
    void (*refused)(void *context, const struct error *err);
};

/* Read-only for its users. The arrays are indexed by id, and move as they grow. */
struct session {
    struct session_process *processes;
    struct session_thread *threads;
    struct session_module *modules;
    struct kernel_symbols *kernel; /* or NULL */
    struct left_out_child *left_out;
    uint32_t process_count, thread_count, module_count, left_out_count;
    struct checkpoint checkpoint;   /* the latest */
    struct lock_copies lock_copies; /* likewise */
    uint64_t period_ns;
    uint64_t start_monotonic_ns, start_realtime_ns;
    pid_t command_pid;              /* of the launched command, or 0 */
    struct last_stacks last_stacks; /* of that command */
    bool finished;                  /* nothing more will come */
    struct error trouble; /* why the sampler ended early or was given up, if the message is not empty */
    struct session_internals *internals;
};

/* Forks, so call it before starting any thread. Fails if the command cannot be started.
 * `search` must outlive the session. */
struct session *session_start(const struct sampler_config *config, const struct symbol_search *search,
                              const struct session_listener *listener, struct error *err);
/* As it was given to session_start(). */
const struct symbol_search *session_search(const struct session *session);
/* Readable when session_pump() has something to do. Call that at least every 100 ms all the same. */
int session_fd(const struct session *session);
/* Takes in what has arrived, waiting up to `timeout_ms` for the first of it. Sets `finished` at the end of
 * the run, or when a sampler that should have ended is stuck. */
void session_pump(struct session *session, int timeout_ms);
/* Asks the sampler to wind down. Go on pumping until `finished`. */
void session_request_stop(struct session *session);
/* Readable once the launched command has ended. */
int session_command_fd(const struct session *session);
/* Waits for the launched command, and gives its wait status. */
int session_command_status(const struct session *session);
/* The same, but false at once unless the run has seen its end. */
bool session_command_has_ended(const struct session *session, int *status);
/* A sampler that is still running winds down by itself. */
void session_destroy(struct session *session);
