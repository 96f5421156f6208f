/* Python's own waits. The first two are like those of diagnose/waits/examine.h, for a wait on a futex, and
 * return false where it is not theirs. */
#pragma once

#include "diagnose/context.h"

bool examine_gil(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
bool examine_python_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);

/* For every wait, after it has been examined: adds the library's call, and who else could end it. */
void complete_python_wait(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
/* Sets the wait's `signal`. This takes many reads, so it is only for a wait that a proof would rest on. */
void find_python_handler(struct dump_context *context, struct dump_thread *thread);
