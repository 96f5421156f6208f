/* What must be done, if anything, so that a call's outcome does not show that its thread was stopped. */
#pragma once

#include "attach/transfer.h"

/* Where it returns REPAIR_FINISH, `transfer` is ready for transfer_next(). */
enum repair repair_needed(const struct call_exit *exit, struct transfer *transfer);

/* Whether the time that the call has already waited is lost by that repair. */
bool repair_restarts_timeout(const struct call_exit *exit, enum repair repair);

/* After REPAIR_RERUN: the result to put in place of the repeated call's. It may ask for another restart. */
int64_t repair_rerun_result(const struct call_exit *exit);
