/* How each kind of value is read. table.c says which option has which. */
#pragma once

#include "cli/options/table.h"

enum { DEFAULT_RATE_HZ = 100, INSTANT_DUMP_RATE_HZ = 1000, MAX_RATE_HZ = 10000 };

typedef bool option_taker(struct options *options, const struct option_spec *spec, const char *value,
                          struct error *err);

option_taker take_pids, take_duration, take_span, take_rate, take_events, take_limit, take_metric, take_sort;
option_taker take_keep, take_every, take_stall, take_fail_above, take_cpu, take_max_size;
/* These only check. */
option_taker take_choice, take_folder, take_debuginfod;

struct choice format_choice(size_t index);
struct choice view_choice(size_t index);
struct choice metric_choice(size_t index);
struct choice sort_choice(size_t index);
struct choice state_choice(size_t index);

/* Whether it holds only what a list of pids can. */
bool looks_like_pids(const char *text);

/* "30s", "1m30s", "1.5h", or a bare number of seconds. False for anything else; UINT64_MAX when too long. */
bool parse_duration(const char *text, uint64_t *ns);
