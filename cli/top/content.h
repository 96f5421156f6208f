/* The text that `top` shows: the tables of a report, as a terminal would get them. */
#pragma once

#include "cli/top/controls.h"
#include "cli/top/history.h"

struct top_content {
    char *text; /* lines, with the escape sequences of output/table_print.c for colour */
    size_t line_count;
    size_t fixed_count; /* the lines above the first row, which do not scroll */
    struct function_line {
        size_t line; /* from the first that scrolls */
        char *name;
    } * functions;
    size_t function_count;
};

void top_content_clear(struct top_content *content);
/* The function that a line's row is about, or NULL. */
const char *top_content_function(const struct top_content *content, size_t line);

/* Replaces the content, and moves a cursor that was placed along with its function. Where the report cannot
 * be made, the content says why. `dump` is the text of PAGE_DUMP, or NULL while that is being taken. */
void top_content_compose(struct top_content *content, const struct profile_window *window,
                         struct controls *controls, const char *dump, bool colour, unsigned width);
