/* What the views of source and of machine code share. */
#pragma once

#include "aggregate/annotate/source.h"
#include "output/view.h"

enum { LISTING_MARK }; /* the cell of LISTING_MARK_COLUMN */

#define LISTING_MARK_COLUMN                                                                               \
    {                                                                                                     \
        .key = "mark", .heading = "", .kind = COLUMN_FIGURE, .cell = LISTING_MARK, .audience = FOR_PEOPLE \
    }

/* The function that a listing is about. */
struct listed_function {
    const struct selection *selection;
    uint32_t label;
    struct selection *active; /* owned, or NULL */
};

/* For people, idle threads are left out as in the table of functions, unless only they are in the function.
 * Sets the table's total to match. Clear `function` also after a failure. */
bool listed_function_find(struct listed_function *function, struct table *table,
                          const struct view_request *request, struct error *err);
void listed_function_clear(struct listed_function *function);

struct source_texts listing_sources(const struct view_request *request);
/* For people, a path below the current folder starts from there, as a compiler's messages have it. */
const char *listing_path(struct table *table, const struct view_request *request, const char *path);

/* Tells why a file's text is missing or in doubt, and with `is_titled` names it. Returns its path as shown.
 */
const char *listing_describe_file(struct table *table, const struct view_request *request,
                                  const struct annotated_file *file, bool is_titled);

/* Marks the hottest rows, and leaves rows out: with --limit N all but the N hottest, and else, for people,
 * the middle of each long stretch that was never hit. A heading stays if the row after it does. */
void listing_finish(struct table *table, const struct view_request *request, bool recursive);
