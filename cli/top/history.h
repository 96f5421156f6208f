/* Copies of a growing profile's tallies from the last few seconds. Subtracting two gives the time between
 * them. */
#pragma once

#include "aggregate/profile.h"

enum { WINDOW_S = 5, HISTORY_LENGTH = WINDOW_S + 1 };

struct tally_reading {
    uint64_t time_ns;
    struct weight *weights; /* by tally */
    uint32_t tally_count;
    struct counts *counts; /* as the profile's */
    uint32_t counts_count;
};

/* Zeroed, it is empty. */
struct history {
    struct tally_reading readings[HISTORY_LENGTH]; /* the newest first; one a second */
};

void history_add(struct history *history, const struct profile *profile);
/* Replaces what `copy` held. */
void history_copy(struct history *copy, const struct history *history);
void history_clear(struct history *history);

/* A window of the run. Its profile has tallies, counts and threads of its own, and borrows all the rest. */
struct profile_window {
    struct profile profile;
    uint64_t length_ns;
};

/* What `profile` held at the newest reading: all of it, or what it had gained since the oldest. */
struct profile_window history_window(const struct history *history, const struct profile *profile,
                                     bool whole_run);
void window_release(struct profile_window *window);
