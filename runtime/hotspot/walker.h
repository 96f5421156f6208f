/* Takes a walk across HotSpot's generated code. */
#pragma once

#include "runtime/vm.h"

/* As runtime_open_walker(). */
struct vm_walker *hotspot_walker_open(const struct vm_host *host, const struct vm_exports *exports,
                                      uint64_t bias);
