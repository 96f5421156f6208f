/* What must be done, if anything, so that a call's outcome does not show that its thread was stopped. */
#pragma once

#include "attach/transfer.h"

enum repair {
    REPAIR_NONE,
    REPAIR_RESTART, /* have the kernel make the call again */
    REPAIR_RERUN,   /* the same, and leave the thread alone until that returns */
    REPAIR_FINISH,  /* make further calls for the remainder: see transfer.h */
    REPAIR_IMPOSSIBLE,
};

/* For REPAIR_FINISH, `transfer` is begun. */
enum repair repair_needed(const struct call_exit *exit, struct transfer *transfer);

/* What the program must get when a call that was run again has returned; may be a code for a restart. */
int64_t repair_rerun_result(const struct call_exit *exit);
