/* What must be done, if anything, so that a call's outcome does not show that its thread was stopped. */
#pragma once

#include "attach/transfer.h"

/* For REPAIR_FINISH, `transfer` is begun. */
enum repair repair_needed(const struct call_exit *exit, struct transfer *transfer);

/* Whether the time that the call has already waited is lost by that repair. */
bool repair_restarts_timeout(const struct call_exit *exit, enum repair repair);

/* What the program must get when a call that was run again has returned; may be a code for a restart. */
int64_t repair_rerun_result(const struct call_exit *exit);
