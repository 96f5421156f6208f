/* Finds out what one thread waits for, and who could end that wait. The other files here each examine one
 * kind of wait: they fill its `text` and what else they learn, and may correct its kind. */
#pragma once

#include "diagnose/context.h"

/* Of the thread's last observation. */
struct wait wait_examine(struct dump_context *context, const struct dump_thread *thread);
/* Only its kind and its system call, for which the target is not asked. */
struct wait wait_outline(struct dump_context *context, const struct dump_thread *thread);
