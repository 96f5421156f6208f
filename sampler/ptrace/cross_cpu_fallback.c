#include "sampler/ptrace/cross_cpu_fallback.h"

enum { SERIES_TICKS = 24, MOST_LATE_TICKS = 5, MOST_STOPS_IN_CALLS = 15, LOCAL_SERIES_AFTER_FAILURE = 100 };

static bool is_too_biased(struct cross_cpu_fallback *fallback, bool is_biased, int most_biased)
{
    fallback->biased_ticks += is_biased;
    bool too_biased = fallback->biased_ticks > most_biased;
    if (too_biased || ++fallback->ticks == SERIES_TICKS) {
        fallback->ticks = fallback->biased_ticks = 0;
        fallback->local_series -= fallback->local_series > 0;
    }
    return too_biased;
}

void cross_cpu_fallback_note_local(struct cross_cpu_fallback *fallback, bool was_late)
{
    if (!fallback->is_remote && is_too_biased(fallback, was_late, MOST_LATE_TICKS))
        fallback->is_remote = fallback->local_series == 0;
}

void cross_cpu_fallback_note_remote(struct cross_cpu_fallback *fallback, bool was_in_call)
{
    if (fallback->is_remote && is_too_biased(fallback, was_in_call, MOST_STOPS_IN_CALLS))
        *fallback = (struct cross_cpu_fallback){.local_series = LOCAL_SERIES_AFTER_FAILURE};
}
