/* The text that `top` shows: the tables of a report, as a terminal would get them. */
#pragma once

#include "cli/top/controls.h"
#include "cli/top/history.h"

struct top_page {
    char *text; /* lines, with the escape sequences of output/table_print.c for colour */
    size_t line_count;
    size_t fixed_count; /* the lines above the first row, which do not scroll */
};

/* Replaces what the page held. A report that cannot be made gives a page that says why. */
void top_page_compose(struct top_page *page, const struct stretch *stretch, const struct controls *controls,
                      bool colour, unsigned width);
