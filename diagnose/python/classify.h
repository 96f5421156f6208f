/* What a wait is to Python, from the system call and the stack alone. */
#pragma once

#include "diagnose/classify_wait.h"

/* Corrects what was judged from the C library's frames. Does nothing outside Python. */
void python_classify(const struct session *session, const struct session_thread *thread,
                     struct wait_class *class);
/* The module that has the process's interpreter, or NO_ID. */
uint32_t python_interpreter_module(const struct session_process *process);
