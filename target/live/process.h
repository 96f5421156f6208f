/* The live target's operations on one process's mappings; target/target.h has their contracts. Whatever takes
 * the process's mmap lock runs as a timed task. */
#pragma once

#include "target/target.h"

struct target_process *live_open_process(struct target *target, pid_t pid);
void live_close_process(struct target_process *process);
enum target_outcome live_read_mappings(struct target_process *process, map_visitor *visit, void *context);
enum map_answer live_query_mapping(struct target_process *process, uint64_t address, struct map_entry *entry);
bool live_find_program(struct target_process *process, struct map_entry *entry);
bool live_has_executed(struct target_process *process);
bool live_mapping_path_differs(struct target_process *process, const struct map_entry *entry);
int live_open_root(struct target_process *process);

/* Sets `fd` to an O_PATH descriptor of the mapping's file, or to -1: only a privileged user gets one. False
 * if the mmap lock is held. */
bool live_follow_map_file(const struct target_process *process, const struct map_entry *entry, int *fd);
