/* Downloads from the servers in DEBUGINFOD_URLS, through libdebuginfod and its cache. */
#pragma once

#include "base/bytes.h"

enum debuginfod_kind { DEBUGINFOD_DEBUG_FILE, DEBUGINFOD_EXECUTABLE };

/* A descriptor of what a server claims to be that file, or a negative errno. Blocks until the download has
 * ended. */
int debuginfod_fetch(enum debuginfod_kind kind, struct bytes build_id);
