/* What the VM's own thread is doing. The VM publishes neither that, nor whether it is at a safepoint. But
 * while an operation lasts, the line for its log of events lies on that thread's stack. */
#pragma once

#include "base/bytes.h"

/* The name of the operation that needs a safepoint, as "G1CollectFull"; or NULL. `stack` begins at the
 * thread's sp. The caller frees it. */
char *hotspot_operation_on_stack(struct bytes stack);
