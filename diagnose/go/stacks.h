/* Takes the stacks of goroutines while they go on running.
 *
 * A stack is copied more than once, with a read of its g before, between and after, all within microseconds.
 * It counts only if the copies are equal and the g shows no movement. Neither would do alone: the g's count
 * of switches has only eight bits, and a system call does not always change it. */
#pragma once

#include "diagnose/go/walker.h"

/* One that kept moving is given as running. `walk` has no frames where the goroutine is not at rest. */
typedef void goroutine_visitor(void *context, const struct goroutine *goroutine, const struct walk *walk);

/* Visits each live goroutine. False if some could not be read, or not before the deadline. */
bool visit_goroutines(const struct go_scheduler *scheduler, struct go_walker *walker, uint64_t deadline_ns,
                      goroutine_visitor *visit, void *context);
