/* What stops have shown about a thread. It outlasts each seizure. */
#pragma once

#include "target/live/proc.h"

struct short_read {
    int fd;
    int64_t size; /* 0 for none */
};

enum { KNOWN_SHORT_READS = 8 };

/* After a cut, a thread is interrupted only while it is followed, or at a moment that is known to be safe. */
enum caution {
    CAUTION_NONE,
    CAUTION_SPARED, /* not cut, but a stop would cut it sooner or later, and a perf event does as well */
    CAUTION_CUT,    /* it was cut once, and repaired */
    CAUTION_STRICT, /* it was cut again, or beyond repair */
};

struct stop_history {
    enum caution caution;
    bool is_fragile;          /* it has been seen in a wait that a stop would cut */
    bool blocks_in_transfers; /* which that would leave half done */
    bool had_userfault;       /* in the last wait that it was seen in */
    bool is_32_bit;           /* we cannot repair its calls, so it is not stopped again */
    bool lingers;             /* it has been seen blocked in close() */
    bool must_not_follow; /* it gets signals that it ignores, and those reach only a traced thread; or the run
                             ends */
    /* By descriptor, modulo their number: a size that it has read with no stop near, and which is therefore
     * not below a low-water mark. */
    struct short_read harmless[KNOWN_SHORT_READS];
};

static inline bool stop_history_prefers_perf(const struct stop_history *history)
{
    return history->caution || history->is_fragile;
}

/* For a thread that is seen blocked in `call`, with that state letter. */
void stop_history_note_wait(struct stop_history *history, pid_t pid, pid_t tid,
                            const struct syscall_entry *call, char state);
