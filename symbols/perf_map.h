/* Names for a JIT's code from /tmp/perf-PID.map, whose lines are "START SIZE NAME". The file may appear late,
 * grow or be written anew; a later line overrides an earlier one. */
#pragma once

#include "base/intern.h"
#include "symbols/places.h"

/* Text goes into `texts`. */
struct perf_map *perf_map_create(const struct module_file *file, struct intern_table *texts);
void perf_map_destroy(struct perf_map *map);

/* Adds one place, or none. */
void perf_map_lookup(struct perf_map *map, uint64_t address, struct places *places);
const char *perf_map_advice(struct perf_map *map);
