/* Finds out, without risk to the caller, whether a mapped file's file system answers. */
#pragma once

#include "unwind/modules/locate.h"

/* True if opening the file and reading its start blocks for most of a second, and from then on at once for
 * as long as it does. `key` tells files apart. */
bool mapped_file_hangs(const struct process_view *view, const struct map_entry *entry, uint32_t key);
