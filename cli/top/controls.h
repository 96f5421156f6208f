/* What the keys of `top` have chosen. */
#pragma once

#include "output/format.h"

enum { TYPED_SIZE = 256 };

enum prompt { PROMPT_NONE, PROMPT_FILTER, PROMPT_RECORDING };

struct controls {
    struct report_options report;
    const struct run *run; /* for its counters */
    const char *view;      /* as --view spells it */
    bool whole_run, paused, showing_keys;
    enum prompt prompt;
    char filter[TYPED_SIZE], recording_path[TYPED_SIZE];
    size_t scroll; /* in lines; screen_draw() keeps it within the content */
};

/* What a key leaves for the caller to do. */
enum key_action { ACTION_DRAW, ACTION_COMPOSE, ACTION_PAUSE, ACTION_SAVE, ACTION_QUIT };

struct controls controls_from(const struct report_options *report, const struct run *run);
/* `key` is getch()'s. */
enum key_action controls_press(struct controls *controls, int key, size_t page_lines);

/* The text of the key "?". */
extern const char controls_keys[];
