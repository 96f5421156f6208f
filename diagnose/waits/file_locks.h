/* Waits for a lock on a file: flock, POSIX and open file description locks. */
#pragma once

#include "diagnose/context.h"

void examine_file_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
