/* Gives locations their functions, files and lines. */
#pragma once

#include "aggregate/profile.h"
#include "symbols/symbols.h"

/* For a loaded recording. Names what a crash left unnamed; and where `search` has a folder or a server, takes
 * better names, found by build-id, for every module. A location never loses what it had. */
void profile_improve_names(struct profile *profile, const struct symbol_search *search);

/* Names the locations of a growing profile a few at a time, so that little is left to do after the run. Set
 * the first three, and zero the rest. */
struct naming_queue {
    struct profile *profile;
    struct symbols *(*symbols_of)(void *context, uint32_t module); /* NULL once it is closed */
    void *context;

    uint32_t named_count;
    /* For each module, a list of the locations that came since naming_queue_finish_module(). */
    uint32_t *latest_location;  /* by module; or NO_ID */
    uint32_t *earlier_location; /* by location; or NO_ID */
    uint32_t module_count, listed_count;
    uint64_t next_retry_ns;
};

/* Names new locations, until the deadline on the monotonic clock. */
void naming_queue_run(struct naming_queue *queue, uint64_t deadline_ns);
/* Names all of a module's locations that have no name yet. Call it before the module's file is closed. */
void naming_queue_finish_module(struct naming_queue *queue, uint32_t module);
/* Names JIT code again, since its perf map may have been written meanwhile. During the run, it does so only
 * as often as is cheap. */
void naming_queue_retry_jit(struct naming_queue *queue, bool run_ended);
/* It can be used again, as it must be once the ids of the profile have changed. */
void naming_queue_clear(struct naming_queue *queue);
