/* What a thread of a JVM waits for, judged from its Java frames. */
#pragma once

#include "diagnose/classify_wait.h"

/* Refines `class`, which the call and the native frames have given. */
void java_classify(const struct session *session, const struct session_thread *thread,
                   struct wait_class *class);
