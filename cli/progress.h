/* One line on the terminal that shows how a run is going. */
#pragma once

#include "cli/run.h"

struct progress {
    bool wanted, shown;
    uint64_t duration_ns, next_ns;
};

struct progress progress_for(const struct options *options);
void progress_show(struct progress *progress, const struct session *session);
void progress_erase(struct progress *progress);
