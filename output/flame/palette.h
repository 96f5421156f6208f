/* The colours of a flame graph's boxes, as "#rrggbb". They run from blue to orange, which colour-blind
 * readers can tell apart, and all are light enough for dark text. */
#pragma once

#include "aggregate/selection.h"

struct colour {
    char text[8];
};

#define NEUTRAL_COLOUR "#d3d6dc"

/* By the kind of code. The shade follows the name, so that neighbours differ and a function keeps its own. */
struct colour label_colour(const struct selection *selection, uint32_t label);

enum { CHANGE_STEPS = 8 };
/* From -CHANGE_STEPS, the largest loss of time, to CHANGE_STEPS, the largest gain. */
struct colour change_colour(int step);
/* For a real change, as a share of the largest from -1 to 1. Even the least is plainly not grey. */
int change_step(double share);

struct legend_entry {
    const char *name;
    struct colour colour;
};

/* The kernel has an entry only where the profile has its frames. */
unsigned legend_size(const struct profile *profile, bool comparing);
struct legend_entry legend_entry(unsigned index, bool comparing, enum metric metric);

/* False for a library, the vDSO or a JIT's code. */
bool module_is_program(const struct profile_module *module);
