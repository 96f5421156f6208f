#include "output/flame/palette.h"

#include "aggregate/selection/kernel_frames.h"
#include "aggregate/selection/system_code.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum code_kind { CODE_PROGRAM, CODE_LIBRARY, CODE_SYSTEM, CODE_KERNEL };

static const struct {
    const char *name;
    uint32_t from, to;
} kinds[] = {
    [CODE_PROGRAM] = {"program", 0xf2935c, 0xf9c070},
    [CODE_LIBRARY] = {"library or JIT", 0xe9e48c, 0xf6f0b4},
    [CODE_SYSTEM] = {"system code", 0x86b6ea, 0xaed6f2},
    [CODE_KERNEL] = {"kernel", 0x7ccfa8, 0xb0e6c6},
};

enum { UNCHANGED = 0xdfe1e5, GROWN = 0xf07f3c, SHRUNK = 0x559fe8 };

static struct colour blend(uint32_t from, uint32_t to, double share)
{
    uint32_t mixed = 0;
    for (unsigned shift = 0; shift < 24; shift += 8)
        mixed |= (uint32_t)lround((from >> shift & 0xff) * (1 - share) + (to >> shift & 0xff) * share)
                 << shift;
    struct colour colour;
    snprintf(colour.text, sizeof colour.text, "#%06x", mixed & 0xffffff);
    return colour;
}

static double shade_of(const char *name)
{
    uint32_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = (hash + (unsigned char)*at) * 2654435761U;
    return (double)hash / UINT32_MAX;
}

struct colour label_colour(const struct selection *selection, uint32_t label_id)
{
    const struct profile *profile = selection->profile;
    const struct label *label = &selection->labels[label_id];
    if (label->function == NO_ID || profile->functions[label->function].module == NO_ID)
        return (struct colour){NEUTRAL_COLOUR};
    const struct profile_module *module = &profile->modules[profile->functions[label->function].module];
    enum code_kind kind = module_is_program(module) ? CODE_PROGRAM : CODE_LIBRARY;
    if (label->system)
        kind = module->kind == MODULE_KERNEL ? CODE_KERNEL : CODE_SYSTEM;
    return blend(kinds[kind].from, kinds[kind].to, shade_of(label->name));
}

struct colour change_colour(int step)
{
    return blend(UNCHANGED, step > 0 ? GROWN : SHRUNK, (double)abs(step) / CHANGE_STEPS);
}

int change_step(double share)
{
    enum { LEAST_STEP = 3 };
    return (int)lround(copysign(LEAST_STEP, share) + (CHANGE_STEPS - LEAST_STEP) * share);
}

unsigned legend_size(const struct profile *profile, bool comparing)
{
    return CODE_KERNEL + (!comparing && profile_has_kernel(profile));
}

struct legend_entry legend_entry(unsigned index, bool comparing, enum metric metric)
{
    static const char *const times[] = {"less time", "no real change", "more time"};
    static const char *const events[] = {"fewer", "no real change", "more"};
    const char *const *changes = metric == METRIC_COUNT ? events : times;
    if (comparing)
        return (struct legend_entry){changes[index], change_colour(((int)index - 1) * CHANGE_STEPS)};
    return (struct legend_entry){kinds[index].name, blend(kinds[index].from, kinds[index].to, 0.5)};
}

bool module_is_program(const struct profile_module *module)
{
    return module->kind != MODULE_ANONYMOUS && module->name[0] != '[' && !module_is_library(module);
}
