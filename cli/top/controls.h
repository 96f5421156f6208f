/* What the keys of `top` have chosen. */
#pragma once

#include "output/format.h"

enum { TYPED_SIZE = 256 };

enum prompt { PROMPT_NONE, PROMPT_FILTER, PROMPT_RECORDING };

enum page { PAGE_TABLE, PAGE_FUNCTION, PAGE_DUMP };

struct controls {
    struct report_options report;
    const struct run *run; /* for its counters */
    const char *view;      /* as --view spells it */
    enum page page;
    char *function; /* of PAGE_FUNCTION; owned */
    bool whole_run, paused, showing_keys;
    enum prompt prompt;
    char filter[TYPED_SIZE], recording_path[TYPED_SIZE];
    size_t scroll, cursor; /* in lines below the fixed ones; screen_draw() keeps them within the content */
    bool has_cursor;       /* the content has functions, and the arrows choose among its lines */
    bool has_chosen;       /* so the cursor stays with its function as the rows change places */
};

/* What a key leaves for the caller to do. */
enum key_action {
    ACTION_DRAW,
    ACTION_COMPOSE,
    ACTION_PAUSE,
    ACTION_SAVE,
    ACTION_OPEN,
    ACTION_DUMP,
    ACTION_QUIT
};

struct controls controls_from(const struct report_options *report, const struct run *run);
void controls_clear(struct controls *controls);
/* Goes to the page of a function. */
void controls_open(struct controls *controls, const char *function);
/* `key` is getch()'s. */
enum key_action controls_press(struct controls *controls, int key, size_t page_lines);

/* The text of the key "?". */
extern const char controls_keys[];
