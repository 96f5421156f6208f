/* What the page's script gets: a line of JSON that describes the profile, then its paths and samples as a run
 * of numbers. profile.js reads it, and names the fields. */
#pragma once

#include "aggregate/comparison.h"
#include "output/format.h"

#include <jansson.h>

/* A browser holds the whole of the data in one string, and a string holds 512 MiB at most. */
enum { PAGE_SAMPLE_LIMIT = 20 * 1000 * 1000 };

bool page_write_data(FILE *out, const struct report *report, struct error *err);

struct page_comparison {
    struct comparison *all;
    /* The same, but its `is_idle` is what the page can leave out: also the idle threads whose waits `all`
     * counts, and no thread that a verdict is about. */
    struct comparison active;
    bool needs_idle; /* leaving that out would hide a change, or everything */
    bool is_no_idle; /* it is just what --no-idle leaves out */
};

struct page_comparison *page_comparison_create(const struct report *report);
void page_comparison_destroy(struct page_comparison *page);
json_t *page_describe_changes(struct page_comparison *page);

/* The JSON, without the listings and the fields that tell how to read the numbers. `comparison` may be
 * NULL. */
json_t *page_describe(const struct report *report, struct page_comparison *comparison, struct error *err);
/* By label: the source and disassembly of the hottest, as the items of a JSON array; NULL for the others.
 * `sites` holds the distinct steps of the paths. The caller frees the array and its texts. */
char **page_listings(const struct report *report, const struct intern_table *sites);

/* The counters that a page offers, by their index in each run. A comparison has those that both runs have. */
struct page_counters {
    uint32_t ids[SIDE_COUNT][MAX_COUNTERS];
    size_t count;
};

struct page_counters page_counters_of(const struct report *report);
