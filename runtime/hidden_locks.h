/* The runtimes that have locks of their own, whose holders stakeout cannot see. */
#pragma once

#include "unwind/frame.h"

/* What stands for a runtime that is known only by the code that it generates. */
extern const char unnamed_runtime[];

/* The runtime that a frame belongs to, as "Go", if it is one of those; or NULL. `path` is that of the frame's
 * module. `kinds_seen` has a bit for each kind of frame that the process has. */
const char *runtime_with_hidden_locks(struct frame frame, const char *path, unsigned kinds_seen);
