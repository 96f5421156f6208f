/* Python's own waits. The first two are like those of diagnose/waits/examine.h, for a wait on a futex, and
 * return false where it is not theirs. */
#pragma once

#include "diagnose/context.h"

bool examine_gil(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
bool examine_python_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);

/* Whether the thread's process has an interpreter that we know. */
bool runs_python(struct dump_context *context, const struct dump_thread *thread);
/* Sets the wait's `signal`. Only for a wait that a proof would rest on. */
void find_python_handler(struct dump_context *context, struct dump_thread *thread);
/* Any signal that the thread's process handles, or 0. Python's default for Ctrl-C does not count. This takes
 * many reads. */
int python_handled_signal(struct dump_context *context, const struct dump_thread *thread);
/* Likewise, one that would make the process run a function of the program's. */
int python_signal_with_function(struct dump_context *context, const struct dump_thread *thread);
