/* A core does not say which signals had handlers, and Python's verdicts depend on that. */
#pragma once

#include "diagnose/context.h"

/* For a core, once its threads have been added: takes them from the interpreter's own table. */
void recall_python_handlers(struct dump_context *context);
