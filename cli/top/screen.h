/* The terminal, while `top` has it. */
#pragma once

#include "cli/top/content.h"

/* Fails without a terminal, or with one that cannot place its cursor. Changes nothing. */
bool screen_check(struct error *err);
/* From here until screen_close(), a signal that ends the run or the program restores the terminal first. */
bool screen_open(struct error *err);
void screen_close(void);

unsigned screen_width(void);
/* How many of the content's lines scroll past at a time. */
size_t screen_page_lines(const struct top_content *content);

/* The next key as getch() has it, or -1. Does not wait. */
int screen_key(void);

/* `notice`, unless NULL, takes the place of the keys at the bottom. Keeps `controls->scroll` within the
 * content. */
void screen_draw(const struct top_content *content, struct controls *controls, const char *notice);
