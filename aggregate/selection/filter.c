#include "aggregate/selection/filter.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <regex.h>
#include <string.h>

enum { KERNEL_NAME_LENGTH = 15, EXPRESSION_COUNT = 3 };

struct id_range {
    unsigned long first, last;
};

/* Threads or processes. An empty list means all. */
struct id_or_name_list {
    struct id_range *ranges;
    char **patterns;
    size_t range_count, pattern_count;
};

struct filter {
    struct id_or_name_list threads, processes;
    unsigned states;            /* a bit per state; 0: all */
    unsigned compiled, literal; /* MATCH_ bits */
    const char *typed[EXPRESSION_COUNT];
    regex_t expressions[EXPRESSION_COUNT];
};

DEFINE_GUARD(destroy_filter, struct filter, filter_destroy)

static bool parse_range(const char *word, struct id_range *range)
{
    char *end;
    if (!isdigit((unsigned char)*word))
        return false;
    range->first = range->last = strtoul(word, &end, 10);
    const char *last = end + (*end == '-') + (text_starts_with(end, "..") ? 2 : 0);
    if (last != end && isdigit((unsigned char)*last))
        range->last = strtoul(last, &end, 10);
    return *end == '\0';
}

static char *trim(char *text)
{
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

/* Spaces separate ids, but belong to a name: "C2 CompilerThread". */
static bool add_items(struct id_or_name_list *list, char *item, const char *option, struct error *err)
{
    const char *separators = item[strspn(item, "0123456789-. \t")] ? "" : " \t";
    for (char *rest, *word = strtok_r(item, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest)) {
        struct id_range range;
        if (!parse_range(word, &range))
            *APPEND(list->patterns, list->pattern_count) = text_copy(word);
        else if (range.first <= range.last)
            *APPEND(list->ranges, list->range_count) = range;
        else
            return fail_usage(err, "%s: the range '%s' runs backwards", option, word);
    }
    return true;
}

static bool parse_list(struct id_or_name_list *list, const char *typed, const char *option, struct error *err)
{
    if (!typed)
        return true;
    SCOPED(free_memory) char *text = text_copy(typed);
    for (char *rest, *item = strtok_r(text, ",\n", &rest); item; item = strtok_r(NULL, ",\n", &rest))
        if (!add_items(list, trim(item), option, err))
            return false;
    return list->range_count + list->pattern_count > 0 || fail_usage(err, "%s: the list is empty", option);
}

static bool refuse_state(const char *word, struct error *err)
{
    char names[256] = "", *end = names;
    for (enum state state = 0; state < STATE_COUNT; state++)
        end = stpcpy(stpcpy(end, state ? ", " : ""), state_name(state));
    fail_usage(err, "--state: there is no state '%s'", word);
    return fail_hint(err, "the states are %s", names);
}

static bool parse_states(unsigned *states, const char *typed, struct error *err)
{
    if (!typed)
        return true;
    SCOPED(free_memory) char *text = text_copy(typed);
    for (char *rest, *word = strtok_r(text, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        enum state state = 0;
        while (state < STATE_COUNT && strcasecmp(word, state_name(state)) != 0)
            state++;
        if (state == STATE_COUNT)
            return refuse_state(word, err);
        *states |= 1U << state;
    }
    return *states || refuse_state(typed, err);
}

/* The signs in a function's name that make it no regular expression: main::{lambda}, main.(*T).f, operator[],
 * +[Shape make]. */
static bool may_be_name(const char *typed)
{
    const char *brace = strchr(typed, '{');
    if (*typed == '^' || strchr(typed, '|'))
        return false;
    return (brace && (isalpha((unsigned char)brace[1]) || brace[1] == '{')) || strstr(typed, ".(*") ||
           strstr(typed, "(*)") || strstr(typed, "[]") || text_starts_with(typed, "+[");
}

static bool compile_expressions(struct filter *filter, const struct filters *filters, struct error *err)
{
    /* In the order of the MATCH_ bits. */
    const char *options[] = {"--focus", "--ignore", "--hide"};
    const char *typed[] = {filters->focus, filters->ignore, filters->hide};
    for (unsigned i = 0; i < EXPRESSION_COUNT; i++) {
        if (!typed[i])
            continue;
        int fault = regcomp(&filter->expressions[i], typed[i], REG_EXTENDED | REG_NOSUB);
        filter->typed[i] = typed[i];
        if (fault && may_be_name(typed[i])) {
            filter->literal |= 1U << i;
            continue;
        }
        if (fault) {
            char cause[128];
            regerror(fault, &filter->expressions[i], cause, sizeof cause);
            return fail_usage(err, "%s: '%s' is not a regular expression: %s", options[i], typed[i], cause);
        }
        filter->compiled |= 1U << i;
    }
    return true;
}

struct filter *filter_create(const struct filters *filters, struct error *err)
{
    SCOPED(destroy_filter) struct filter *filter = NEW(struct filter);
    if (filters->to_ns && filters->to_ns <= filters->from_ns) {
        fail_usage(err, "--time: the span must end after it begins");
        return NULL;
    }
    if (parse_list(&filter->threads, filters->threads, "--thread", err) &&
        parse_list(&filter->processes, filters->processes, "--process", err) &&
        parse_states(&filter->states, filters->states, err) && compile_expressions(filter, filters, err))
        return TAKE(filter);
    return NULL;
}

static void clear_list(struct id_or_name_list *list)
{
    for (size_t i = 0; i < list->pattern_count; i++)
        free(list->patterns[i]);
    free((void *)list->patterns);
    free(list->ranges);
}

void filter_destroy(struct filter *filter)
{
    clear_list(&filter->threads);
    clear_list(&filter->processes);
    for (unsigned i = 0; i < EXPRESSION_COUNT; i++)
        if (filter->compiled & 1U << i)
            regfree(&filter->expressions[i]);
    free(filter);
}

bool filters_check(const struct filters *filters, struct error *err)
{
    SCOPED(destroy_filter) struct filter *filter = filter_create(filters, err);
    return filter != NULL;
}

static bool matches_pattern(const char *pattern, const char *text)
{
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

static bool name_matches(const char *pattern, const char *name)
{
    /* Users type the name that their program set, of which the kernel keeps only the start. */
    bool was_cut = strlen(name) == KERNEL_NAME_LENGTH && text_starts_with(pattern, name);
    return was_cut || matches_pattern(pattern, name);
}

static bool is_listed(const struct id_or_name_list *list, pid_t id, const char *name)
{
    for (size_t i = 0; i < list->range_count; i++)
        if ((unsigned long)id >= list->ranges[i].first && (unsigned long)id <= list->ranges[i].last)
            return true;
    for (size_t i = 0; i < list->pattern_count; i++)
        if (name_matches(list->patterns[i], name))
            return true;
    return list->range_count + list->pattern_count == 0;
}

bool filter_keeps_thread(const struct filter *filter, const struct profile *profile, uint32_t id)
{
    const struct profile_thread *thread = &profile->threads[id];
    return is_listed(&filter->threads, thread->tid, thread->name);
}

bool filter_keeps_process(const struct filter *filter, const struct profile_process *process)
{
    return is_listed(&filter->processes, process->pid, process->name);
}

bool filter_keeps_title(const struct filter *filter, const char *title)
{
    for (size_t i = 0; title && i < filter->processes.pattern_count; i++)
        if (matches_pattern(filter->processes.patterns[i], title))
            return true;
    return false;
}

bool filter_keeps_state(const struct filter *filter, enum state state)
{
    return !filter->states || filter->states & 1U << state;
}

void filter_note_name(struct filter *filter, const char *name)
{
    for (unsigned i = 0; i < EXPRESSION_COUNT; i++)
        if (filter->typed[i] && strcmp(filter->typed[i], name) == 0)
            filter->literal |= 1U << i;
}

unsigned filter_match(const struct filter *filter, const char *name)
{
    unsigned matches = 0;
    for (unsigned i = 0; i < EXPRESSION_COUNT; i++) {
        if (!filter->typed[i])
            continue;
        bool is_match = filter->literal & 1U << i ? strstr(name, filter->typed[i]) != NULL
                                                  : regexec(&filter->expressions[i], name, 0, NULL, 0) == 0;
        matches |= (unsigned)is_match << i;
    }
    return matches;
}
