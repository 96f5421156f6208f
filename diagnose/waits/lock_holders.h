/* From the id in a lock to the thread that it means. */
#pragma once

#include "diagnose/context.h"

/* Sets the wait's holder and owner from an id that was found in the lock at `wait->address`. */
void find_holder(struct dump_context *context, const struct dump_thread *waiter, pid_t inner_tid, bool shared,
                 struct wait *wait);
/* The mutex that a parked thread was refused, and its holder's inner id. False unless only one can be meant.
 */
bool find_refused_mutex(struct dump_context *context, const struct dump_thread *parked, uint64_t *address,
                        pid_t *inner_tid);
