/* Waits that a JVM's memory explains. */
#pragma once

#include "diagnose/context.h"

/* For a thread in a futex call. False, with `wait` unchanged, if that is no wait of Java's. */
bool examine_java_wait(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
