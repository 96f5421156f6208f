/* Waits in poll, select and epoll: the descriptors that they watch. */
#pragma once

#include "diagnose/context.h"

void examine_poll(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
