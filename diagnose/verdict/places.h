/* Words where in its code a thread is. All text lasts as long as the diagnosis. */
#pragma once

#include "diagnose/context.h"
#include "diagnose/wait_callers.h"

/* "transfer at bank.c:31" */
const char *format_place(struct dump_context *context, const struct symbol_place *place);
/* "in transfer at bank.c:31": the innermost call outside the language's runtime. NULL without frames. */
const char *describe_place(struct dump_context *context, const struct frame *frames, size_t depth);
/* The same for a thread that runs, where no line further out takes the place of the function. */
const char *describe_work(struct dump_context *context, const struct frame *frames, size_t depth);
/* Adds the named callers above the thread's place. */
void list_callers(struct dump_context *context, const struct dump_thread *thread,
                  struct wait_callers *callers);
