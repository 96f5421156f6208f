/* The proof behind a verdict. Threads are looked at one after another and their locks later still, so a cycle
 * in what was read may never have existed. It did if, while the locks were read again, none of its threads
 * ran. */
#pragma once

#include "diagnose/context.h"

/* `threads` has a flag for each of the diagnosis's. Of those that are set, clears the ones that did not stay
 * in the wait that was found, on the same holder or peers, throughout one stretch of at least `hold_ns`. */
void confirm_waits(struct dump_context *context, bool *threads, uint64_t hold_ns);

/* Sets `moved` for a thread that was seen waiting, and has run since for another reason than a stop of ours.
 */
void check_for_movement(struct dump_thread *thread);
