/* The events that can be counted, by perf's names. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { EVENT_NAME_SIZE = 40 };

struct event_spec {
    char name[EVENT_NAME_SIZE]; /* as it was typed */
    uint32_t type;              /* as in perf_event_attr */
    uint64_t config;
    bool excludes_user, excludes_kernel;
};

/* The clock by which running threads are sampled. */
extern const struct event_spec cpu_clock_event;

/* Takes a name, an alias or a raw code such as "r01c2", and then perhaps ":u" or ":k". */
bool event_spec_parse(struct event_spec *spec, const char *text, struct error *err);
/* Each named event in turn, without its aliases. False past the last. */
bool event_spec_at(size_t index, struct event_spec *spec);
/* Whether it counts nothing for those who may not observe the kernel. */
bool event_needs_kernel(const struct event_spec *spec);
