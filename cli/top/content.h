/* The text that `top` shows: the tables of a report, as a terminal would get them. */
#pragma once

#include "cli/top/controls.h"
#include "cli/top/history.h"

struct top_content {
    char *text; /* lines, with the escape sequences of output/table_print.c for colour */
    size_t line_count;
    size_t fixed_count; /* the lines above the first row, which do not scroll */
};

/* Replaces the content. Where the report cannot be made, the content says why. */
void top_content_compose(struct top_content *content, const struct profile_window *window,
                         const struct controls *controls, bool colour, unsigned width);
