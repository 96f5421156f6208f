/* Finds the very file that a live process has mapped, also if it was deleted, or lies in a container. */
#pragma once

#include "target/process.h"

enum target_outcome live_open_mapped_file(struct target_process *process, const struct map_entry *entry,
                                          int *fd);
enum file_obstacle live_file_obstacle(struct target_process *process, const struct map_entry *entry);
int live_open_vdso(struct target_process *process);
