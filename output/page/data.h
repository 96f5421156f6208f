/* What the page's script gets: a line of JSON that describes the profile, then its paths and samples as a run
 * of numbers. profile.js reads it, and names the fields. */
#pragma once

#include "aggregate/comparison.h"
#include "output/format.h"

#include <jansson.h>

/* A browser holds the whole of the data in one string, and these end at 512 MiB. */
enum { PAGE_SAMPLE_LIMIT = 20 * 1000 * 1000 };

bool page_write_data(FILE *out, const struct report *report, struct error *err);

/* The JSON, but for the fields that tell how to read the numbers. `comparison` may be NULL. `sites` holds the
 * distinct steps of the paths; in a comparison, their labels are pairs and they have no locations. */
json_t *page_describe(const struct report *report, const struct comparison *comparison,
                      const struct intern_table *sites, struct error *err);
/* Gives the hottest of the JSON's labels their source and disassembly. */
void page_add_listings(json_t *labels, const struct report *report, const struct intern_table *sites);
