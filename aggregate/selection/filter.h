/* The filters, parsed: which threads, states and names they mean. */
#pragma once

#include "aggregate/selection.h"

enum { MATCH_FOCUS = 1, MATCH_IGNORE = 2, MATCH_HIDE = 4 };

struct filter *filter_create(const struct filters *filters, struct error *err);
void filter_destroy(struct filter *filter);

bool filter_keeps_thread(const struct filter *filter, const struct profile *profile, uint32_t thread);
/* A sample is kept for its process's id or name, or else for the title that it had then, which may be NULL.
 */
bool filter_keeps_process(const struct filter *filter, const struct profile_process *process);
bool filter_keeps_title(const struct filter *filter, const char *title);
bool filter_keeps_state(const struct filter *filter, enum state state);
/* An expression that is a function's very name is plain text from then on. Call it before filter_match(). */
void filter_note_name(struct filter *filter, const char *name);
/* The MATCH_ bits of the expressions that match. */
unsigned filter_match(const struct filter *filter, const char *name);
