/* The signals whose handlers could end a wait. */
#pragma once

#include "diagnose/context.h"
#include "runtime/python/signals.h"

/* Those that the process handles, less the faults, which no waiting thread has, and the C library's own. */
uint64_t handled_signals(struct dump_context *context, pid_t pid);
/* Of those, the ones that this thread has not blocked. A handler blocks its own signal while it runs. */
uint64_t signals_handled_by(struct dump_context *context, const struct dump_thread *thread);
/* The one of a set to name, or 0. */
int pick_signal(uint64_t signals);
/* For a wait without a holder, outside Python: a signal whose handler could end it, or 0. */
int native_releasing_signal(struct dump_context *context, const struct dump_thread *thread);
