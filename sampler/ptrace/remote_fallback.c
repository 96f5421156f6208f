#include "sampler/ptrace/remote_fallback.h"

enum { TRIAL_LOOKS = 24, MOST_LATE_LOOKS = 5, MOST_STOPS_IN_CALLS = 15, BARRED_TRIALS = 100 };

/* Whether this look is one bad one too many for the present trial. */
static bool fails_trial(struct detour *detour, bool bad, int most_bad)
{
    detour->bad_looks += bad;
    bool fails = detour->bad_looks > most_bad;
    if (fails || ++detour->looks == TRIAL_LOOKS) {
        detour->looks = detour->bad_looks = 0;
        detour->barred_for -= detour->barred_for > 0;
    }
    return fails;
}

void detour_note_local_look(struct detour *detour, bool late)
{
    if (!detour->taken && fails_trial(detour, late, MOST_LATE_LOOKS))
        detour->taken = detour->barred_for == 0;
}

void detour_note_remote_stop(struct detour *detour, bool in_call)
{
    if (detour->taken && fails_trial(detour, in_call, MOST_STOPS_IN_CALLS))
        *detour = (struct detour){.barred_for = BARRED_TRIALS};
}
