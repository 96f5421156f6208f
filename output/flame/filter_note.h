/* What a picture says of the filters that it was written with. It travels without its command line. The
 * caller frees each result. */
#pragma once

#include "output/format.h"

/* A line for each, as a shell takes it: "--focus 'parse|send'\n". */
char *filter_options(const struct report *report);
/* Those options and how much of the run they keep, in words; "" without any. */
char *filter_note(const struct report *report);
