/* Tells apart the waits at one place by their callers. Many programs make every wait through one function, so
 * that its name says nothing of what they wait for. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_CALLERS_NAMED = 4 };

struct wait_callers {
    uint32_t site; /* the same for waits of one kind at one place; the first is 0, and none is left out */
    /* The named functions above that place, innermost first. Equal names are equal pointers. */
    const char **names;
    size_t depth;

    /* The results. These are the callers at which its stack parts from the others of its site, and then the
     * next ones. */
    const char *named[MOST_CALLERS_NAMED];
    size_t named_count;
    bool has_siblings; /* other stacks end at its site */
    /* It is far deeper than those usually are. A thread waits for work near the root of its stack, so this
     * one waits in the middle of it. */
    bool is_unusual;
};

/* Adds the next caller, unless it repeats the last. The caller frees `names`. */
void wait_callers_add(struct wait_callers *wait, const char *name);
void tell_waits_apart(struct wait_callers *waits, size_t count);
/* "WaitLatch < ProcSleep < XactLockTableWait", or "". The caller frees it. */
char *wait_callers_text(const struct wait_callers *wait);
