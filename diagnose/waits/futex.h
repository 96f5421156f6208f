/* Waits on a futex: which lock it belongs to, and what that says of its holder. */
#pragma once

#include "diagnose/context.h"

void examine_futex(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
