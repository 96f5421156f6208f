/* Walks goroutines' stacks in the front. It has an unwinder of its own, since they may pass through a plugin
 * that no thread was in. As in the sampler, files are parsed by a worker process. */
#pragma once

#include "diagnose/context.h"
#include "runtime/go/goroutines.h"
#include "unwind/unwind.h"

/* Adds the modules that it meets to the diagnosis's last Go program. Keeps `process`. */
struct go_walker *go_walker_create(struct dump_context *context, const struct go_process *process);
void go_walker_destroy(struct go_walker *walker);

/* Each takes a goroutine that is at rest. The frames last until the walker's next use. */

/* Uses only `stack`, a copy from the goroutine's sp on. */
struct walk go_walk_copy(struct go_walker *walker, const struct goroutine *goroutine, struct bytes stack);
/* Reads the process as it goes, so the caller must check that the goroutine has not moved. */
struct walk go_walk_in_place(struct go_walker *walker, const struct goroutine *goroutine);

/* The frame for an address in Go's code. */
bool go_walker_locate(struct go_walker *walker, uint64_t address, struct frame *frame);
