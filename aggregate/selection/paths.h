/* Turns a profile's stacks into a selection's paths and labels. */
#pragma once

#include "aggregate/selection/filter.h"

/* Owns the labels and paths that it adds to `selection`, whose profile and filters are set. */
struct path_maker *path_maker_create(struct selection *selection, struct filter *filter);
void path_maker_destroy(struct path_maker *maker);

/* The path of this thread's stack, made on first use; or NO_ID where --focus or --ignore drop it. */
uint32_t path_make(struct path_maker *maker, uint32_t thread, uint32_t stack);
