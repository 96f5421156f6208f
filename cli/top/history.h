/* A growing profile's last few readings, from which its recent part follows by subtraction. */
#pragma once

#include "aggregate/profile.h"

enum { WINDOW_S = 5, HISTORY_LENGTH = WINDOW_S + 1 };

struct reading {
    uint64_t time_ns;
    struct weight *weights; /* by tally */
    uint32_t tally_count;
};

/* Zeroed, it is empty. */
struct history {
    struct reading readings[HISTORY_LENGTH]; /* the newest first; one a second */
};

void history_add(struct history *history, const struct profile *profile);
/* Replaces what `copy` held. */
void history_copy(struct history *copy, const struct history *history);
void history_clear(struct history *history);

/* A stretch of the run. Its profile has tallies and threads of its own, and borrows all the rest. */
struct stretch {
    struct profile profile;
    uint64_t length_ns;
};

/* What `profile` held at the newest reading: all of it, or what it had gained since the oldest. */
struct stretch history_stretch(const struct history *history, const struct profile *profile, bool whole_run);
void stretch_release(struct stretch *stretch);
