/* A stack, leaf first, as a report or a dump keeps it. */
#pragma once

#include "unwind/frame.h"

struct shown_stack {
    size_t depth;
    struct shown_module {
        uint32_t id;
        enum module_kind kind;
        const char *path;
    } (*module_at)(const void *context, size_t level);
    const char *(*function_at)(const void *context, size_t level); /* or NULL. Is seldom asked */
    const void *context;
};

/* Hides the frames from `outer` on, where all that are still shown are the C library's: they only start the
 * thread. */
void hide_thread_start(const struct shown_stack *stack, size_t outer, bool *hidden);
