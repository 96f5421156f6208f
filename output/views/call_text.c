#include "output/views/call_text.h"

#include "aggregate/selection/kernel_frames.h"
#include "base/text.h"

enum { CALLERS_SHOWN = 3 };

static const struct label *label_at(const struct selection *selection, const struct path *path,
                                    uint32_t level)
{
    return &selection->labels[path->steps[level].label];
}

/* The level at which the program called into the library that it waits in: pthread_cond_wait, rather than the
 * futex helpers under it. */
static uint32_t find_call(const struct selection *selection, const struct path *path)
{
    uint32_t leaf = path->depth - 1, level = leaf;
    const struct label *innermost = label_at(selection, path, leaf);
    while (innermost->system && level > 0 && label_at(selection, path, level - 1)->system &&
           label_at(selection, path, level - 1)->module == innermost->module)
        level--;
    return level > 0 ? level : leaf;
}

static bool is_own(const struct label *label)
{
    return !label->system && label->function != NO_ID;
}

const char *describe_calls(struct table *table, const struct selection *selection, const struct path *whole)
{
    const struct path user = path_user_part(selection, whole), *path = &user;
    const char *cause = path_kernel_wait(selection, whole);
    uint32_t level = find_call(selection, path), shown = 0;
    bool has_own_caller = false;
    for (uint32_t i = 0; i < level; i++)
        has_own_caller |= is_own(label_at(selection, path, i));

    SCOPED(free_memory)
    char *text = cause ? text_format("%s [%s]", label_at(selection, path, level)->name, cause)
                       : text_copy(label_at(selection, path, level)->name);
    while (level-- > 0 && shown < CALLERS_SHOWN) {
        const struct label *label = label_at(selection, path, level);
        const struct place *place = step_place(selection->profile, &path->steps[level]);
        if (has_own_caller && !is_own(label))
            continue;
        SCOPED(free_memory) char *start = text;
        if (shown++ == 0 && place && place->line)
            text =
                text_format("%s < %s (%s:%u)", start, label->name, path_base_name(place->file), place->line);
        else
            text = text_format("%s < %s", start, label->name);
    }
    return table_text(table, "%s", text);
}
