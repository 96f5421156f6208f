/* The suspended tasks of asyncio, grouped by where they wait. */
#pragma once

#include "diagnose/context.h"

/* Fills the diagnosis's `tasks`, for each process in which some thread runs an event loop. */
void find_asyncio_tasks(struct dump_context *context);
