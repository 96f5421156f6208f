/* What the parts of diagnose/ share while they work: the target, the diagnosis so far, its texts, and a
 * cache. */
#pragma once

#include "diagnose/diagnosis.h"

struct dump_context {
    struct target *target;
    struct diagnosis *diagnosis;
    uint64_t deadline_ns; /* for searches through other processes */

    struct intern_table cache_keys;
    const void **cache_values;
    size_t cache_count;
    struct page_cache *pages; /* of Python's memory; or NULL */

    /* Filled by dump_threads.c. */
    struct dump_process **processes;
    size_t process_count;
    struct intern_table process_ids, thread_ids; /* by pid and by tid */
};

struct dump_process {
    pid_t pid;
    const char *name;
    unsigned namespace_depth; /* how many PID namespaces below ours it lives */
    uint64_t caught_signals;
    uint32_t *threads; /* indexes into the diagnosis's */
    size_t thread_count;

    /* Filled by diagnose/python/, at the first need. */
    const struct python_runtime *python;
    struct java_machine *java; /* likewise by diagnose/java/ */

    bool awaits_signal;   /* only a signal can end any of its waits, and that seems to be intended */
    bool has_free_thread; /* one that is in no wait that a proof could rest on */
    bool frozen;          /* by its cgroup */
    bool listed;          /* all its threads have been added */
};

/* Begins a diagnosis without threads. */
void context_begin(struct dump_context *context, struct target *target, const struct session *session);
/* Leaves the diagnosis to the caller. */
void context_end(struct dump_context *context);

/* Printable text, and a copy of any bytes, that last as long as the diagnosis. Equal ones share an address.
 */
const char *context_format(struct dump_context *context, const char *format, ...) PRINTF_LIKE(2);
const void *context_keep(struct dump_context *context, const void *bytes, size_t size);

/* Whether all `size` bytes were resident and could be read. */
bool context_read_memory(struct dump_context *context, const struct dump_thread *thread, uint64_t address,
                         void *buffer, size_t size);

/* The target's answers are cached, so that a thousand threads in one wait cost what one does. */
struct cache_key {
    const char *topic; /* a string constant, compared by address */
    uint64_t subject, detail;
};

/* NULL if nothing is stored. */
const void *cache_find(const struct dump_context *context, struct cache_key key);
/* Returns the copy that is kept. */
const void *cache_store(struct dump_context *context, struct cache_key key, const void *value, size_t size);
/* Also starts the time for searches again. */
void cache_clear(struct dump_context *context);

/* As the target's list_processes(), but cached. */
const pid_t *context_processes(struct dump_context *context, size_t *count);
