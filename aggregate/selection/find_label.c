/* From a name as the user typed it to a label. */
#include "aggregate/sums.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spelling.h"
#include "base/text.h"
#include "runtime/python/python.h"

#include <string.h>

/* Best first. The best match is accepted if it is unique, and AS_LAST_PART or better. Others are
 * suggested. */
enum likeness { EXACT, AS_FULL_NAME, AS_SHORT_NAME, AS_LAST_PART, MISTYPED, CONTAINED, UNLIKE };

enum { MOST_SUGGESTIONS = 8 };

struct match {
    enum likeness likeness;
    uint64_t wall_ns;
    uint32_t label;
};

static bool is_mistyped(const char *typed, const char *name)
{
    struct spelling guess = {.typed = typed};
    spelling_offer(&guess, name);
    return guess.best && guess.distance * 3 <= strlen(name);
}

/* "push_back" or "vector::push_back" for "std::vector::push_back", "Serve" for "net/http.Serve". */
static bool is_last_part(const char *typed, const char *name)
{
    size_t length = strlen(name), typed_length = strlen(typed);
    return length > typed_length && text_ends_with(name, typed) &&
           strchr(":./#", name[length - typed_length - 1]);
}

static enum likeness likeness_of(const char *typed, const char *shown,
                                 const struct profile_function *function)
{
    const char *colon = strrchr(function->name, ':');
    SCOPED(free_memory)
    char *bare = text_format("%.*s", (int)python_name_length(function->name, function->file), function->name);
    if (strcmp(typed, shown) == 0)
        return EXACT;
    if (strcmp(typed, function->full_name) == 0)
        return AS_FULL_NAME;
    if (strcmp(typed, function->name) == 0 || strcmp(typed, bare) == 0)
        return AS_SHORT_NAME;
    if (is_last_part(typed, bare))
        return AS_LAST_PART;
    if (is_mistyped(typed, bare) || is_mistyped(typed, shown) || (colon && is_mistyped(typed, colon + 1)))
        return MISTYPED;
    return strcasestr(shown, typed) ? CONTAINED : UNLIKE;
}

static int compare_matches(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    if (a->likeness != b->likeness)
        return COMPARE(a->likeness, b->likeness);
    return a->wall_ns != b->wall_ns ? COMPARE(b->wall_ns, a->wall_ns) : COMPARE(a->label, b->label);
}

static struct match *list_matches(const struct selection *selection, const char *typed, size_t *count)
{
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    struct match *matches = allocate(selection->label_count, sizeof *matches);
    for (uint32_t id = 0; id < selection->label_count; id++) {
        const struct label *label = &selection->labels[id];
        enum likeness likeness = strcmp(typed, label->name) == 0 && !*label->module ? EXACT : UNLIKE;
        if (label->function != NO_ID)
            likeness = likeness_of(typed, label->name, &selection->profile->functions[label->function]);
        if (likeness != UNLIKE)
            matches[(*count)++] = (struct match){likeness, sums[id].inclusive.wall_ns, id};
    }
    sort(matches, *count, sizeof *matches, compare_matches);
    return matches;
}

static bool suggest(const struct selection *selection, const char *opening, const struct match *matches,
                    size_t count, struct error *err)
{
    char list[sizeof err->hint - 64] = "";
    size_t listed = 0, length = 0;
    for (; listed < MIN(count, MOST_SUGGESTIONS); listed++) {
        const char *name = selection->labels[matches[listed].label].name;
        if (length + strlen(name) + sizeof ", ''" > sizeof list)
            break;
        length += (size_t)snprintf(list + length, sizeof list - length, "%s'%s'", listed ? ", " : "", name);
    }
    if (listed == 0)
        return fail_hint(err, "--view functions --limit 0 lists those that were");
    if (listed < count)
        return fail_hint(err, "%s %s and %zu more", opening, list, count - listed);
    return fail_hint(err, "%s %s", opening, list);
}

bool selection_find_label(const struct selection *selection, const char *name, uint32_t *label,
                          struct error *err)
{
    size_t count = 0, best = 0;
    SCOPED(free_memory) struct match *matches = list_matches(selection, name, &count);
    while (best < count && matches[best].likeness == matches[0].likeness &&
           matches[0].likeness <= AS_LAST_PART)
        best++;
    if (best == 1) {
        *label = matches[0].label;
        return true;
    }
    if (best > 1) {
        fail_usage(err, "%zu functions are called '%s'", best, name);
        return suggest(selection, "name one of", matches, best, err);
    }
    fail_usage(err, "no function called '%s' was sampled", name);
    return suggest(selection, "near matches:", matches, count, err);
}
