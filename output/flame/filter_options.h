/* What a picture says of the filters that it was written with. It travels without its command line. */
#pragma once

#include "output/format.h"

/* Each as a shell takes it, such as "--focus 'parse|send'". */
struct filter_options {
    char **texts;
    size_t count;
};

struct filter_options filter_options_of(const struct filters *filters);
void filter_options_clear(struct filter_options *options);

/* Those options and how much of the run they keep, in words; "" without any. The caller frees it. */
char *filter_note(const struct report *report);
