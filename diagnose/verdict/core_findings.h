/* The findings that only a core has. Each does nothing for a live target. */
#pragma once

#include "diagnose/context.h"

/* If the signal was a thread's own doing, as a fault or an abort is. That explains the core, and gives the
 * thread its role. */
bool find_crash(struct dump_context *context);
/* A signal that came from elsewhere goes to any thread, and explains nothing. So call this after
 * add_summary(). */
void find_sent_signal(struct dump_context *context);
/* What the core lacks, and the files that do not go with it. Call it once the other findings are in order. */
void add_core_gaps(struct dump_context *context);
