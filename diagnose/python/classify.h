/* What a wait is to Python, from the system call and the stack alone. */
#pragma once

#include "diagnose/classify_wait.h"

/* Corrects what was judged from the C library's frames. Does nothing outside Python. */
void python_classify(const struct session *session, const struct session_thread *thread,
                     struct wait_class *class);
