/* A profile as one report sees it: filtered, with inlined calls spread out and names chosen.
 * Every writer reads this, so all formats agree. */
#pragma once

#include "aggregate/profile.h"
#include "aggregate/selection/system_time.h"
#include "base/clock_time.h"
#include "base/scope.h"

enum metric { METRIC_WALL, METRIC_CPU, METRIC_WAIT, METRIC_COUNT /* of filters.counter */ };

/* The filter options, as the user typed them. NULL, 0 and false keep everything. */
struct filters {
    const char *threads, *processes, *states; /* lists */
    const char *focus, *ignore, *hide;        /* regular expressions */
    const char *counter;                      /* whose counts the weights have */
    uint64_t from_ns, to_ns;                  /* to_ns 0: the end */
    struct clock_time from_clock, to_clock;   /* in a selection's copy, those two have been set from these */
    bool no_idle, own_code, native, no_inlines, full_names, by_thread, by_process;
    bool no_kernel; /* as if sampled without --kernel; no option sets it */
};

/* What a table has a row for, and a flame graph a box. Functions with one name are one label. */
struct label {
    const char
        *name; /* unique in the selection, except that a thread or process may have a function's name */
    uint32_t
        function; /* one that has this name, or NO_ID for "[truncated]" and a thread's or process's name */
    const char *module;   /* its module's name, "(several)", "(thread)", "(process)" or "" */
    bool system;          /* from a system header or library: what --own-code leaves out */
    const char *language; /* of `function`, or NULL */
};

struct path_step {
    uint32_t label;
    uint32_t location; /* NO_ID where the label has no function */
    uint32_t place;    /* which of the location's places; all but the last are inlined calls */
};

/* A stack after the filters, root first. It begins with the process and the thread where those were asked
 * for, then "[truncated]" where that applies. Never empty. */
struct path {
    const struct path_step *steps;
    uint32_t depth;
    bool truncated;
    uint32_t stack; /* the profile's, from which it was made */
};

/* A tally, or a sample, that passed the filters. */
struct selection_entry {
    uint32_t thread, path;
    enum state state;
    uint32_t counts; /* an id in the selection's `counts`, plus one; 0 for none */
    struct weight weight;
};

struct selection {
    const struct profile *profile;
    struct label *labels;
    struct path *paths;
    struct selection_entry *entries;
    uint32_t label_count, path_count, entry_count;
    bool borrows_entries; /* from the selection that it was made of */
    bool lacks_idle;      /* it is from selection_without_idle() */
    struct weight total;
    struct counts *counts, count_totals;
    uint32_t counter;          /* the run's index of filters.counter, or NO_ID */
    uint32_t gathered_counter; /* these two: see selection_gathering() */
    bool gathers_samples;
    struct filters filters;          /* its texts are borrowed */
    uint64_t duration_ns;            /* of the run, or of the span that was kept */
    struct estimated_time estimated; /* of the threads that have entries, whatever the other filters */
    struct selection_index *index;
};

/* Checks what can be checked without a profile, so that a typing error is refused before sampling. */
bool filters_check(const struct filters *filters, struct error *err);

/* A span of time needs the profile's samples. */
struct selection *selection_create(const struct profile *profile, const struct filters *filters,
                                   struct error *err);
void selection_destroy(struct selection *selection);

DEFINE_GUARD(destroy_selection, struct selection, selection_destroy)

/* These three share labels and paths with `whole`, so destroy them first. */

/* Without the time of idle threads, even those of the verdict, which --no-idle keeps. Their counts stay: an
 * event is something that a thread did. */
struct selection *selection_without_idle(const struct selection *whole);
/* With another counter's events as each weight's `count`. The entries keep their order. */
struct selection *selection_with_counter(const struct selection *whole, uint32_t counter);
/* With a counter's events, or their samples, as each weight's `gathered`. Nothing is chosen or sorted by
 * that, so whatever is made from `whole` comes out the same, with those sums beside it. */
struct selection *selection_gathering(const struct selection *whole, uint32_t counter, bool samples);

bool selection_keeps_state(const struct selection *selection, enum state state);

/* By the profile's id of a thread or a process. The caller frees the array. */
struct weight *sums_by_thread(const struct selection *selection);
struct weight *sums_by_process(const struct selection *selection);

enum sample_placement {
    PLACED_BY_WEIGHT, /* over the time that it counts for, so that the samples add up to the entries */
    PLACED_BY_TICKS,  /* where the thread was seen */
};

typedef bool entry_visitor(void *context, const struct selection_entry *entry, uint64_t time_ns,
                           uint64_t span_ns);
/* The samples that pass the filters, each thread's in order of time, without those of counters. Needs the
 * profile's samples. */
bool selection_each_sample(const struct selection *selection, enum sample_placement placement,
                           entry_visitor *visit, void *context, struct error *err);

typedef bool count_visitor(void *context, const struct selection_entry *entry, uint64_t time_ns,
                           const struct counts *counts);
/* The same for the samples of counters, which may come a second out of order. */
bool selection_each_count(const struct selection *selection, count_visitor *visit, void *context,
                          struct error *err);

/* The label that a user means by `name`. An unknown or ambiguous name fails with the near matches. */
bool selection_find_label(const struct selection *selection, const char *name, uint32_t *label,
                          struct error *err);

/* Nanoseconds, or for METRIC_COUNT, events. */
static inline uint64_t weight_ns(const struct weight *weight, enum metric metric)
{
    if (metric == METRIC_COUNT)
        return weight->count;
    if (metric == METRIC_CPU)
        return weight->cpu_ns;
    return weight->wall_ns - (metric == METRIC_WAIT ? weight->cpu_ns : 0);
}

/* The state of an entry's time off the CPU: a running thread that gets no CPU is waiting for one. */
static inline enum state entry_wait_state(const struct selection_entry *entry)
{
    return entry->state == STATE_RUNNING ? STATE_RUNNABLE : entry->state;
}

static inline struct weight weight_without_time(const struct weight *weight)
{
    return (struct weight){
        .count = weight->count, .gathered = weight->gathered, .has_any_count = weight->has_any_count};
}

static inline bool weight_is_zero(const struct weight *weight)
{
    return !weight_has_time(weight) && !weight->has_any_count;
}

static inline const struct counts *entry_counts(const struct selection *selection,
                                                const struct selection_entry *entry)
{
    static const struct counts none;
    return entry->counts ? &selection->counts[entry->counts - 1] : &none;
}

/* Never NULL. */
static inline const struct stack_context *entry_context(const struct selection *selection,
                                                        const struct selection_entry *entry)
{
    return context_or_none(selection->profile->stacks[selection->paths[entry->path].stack].context);
}

/* Without a name unless the entry is a wait for a known lock. */
static inline struct lock_id entry_awaited_lock(const struct selection *selection,
                                                const struct selection_entry *entry)
{
    return entry->state == STATE_LOCK ? entry_context(selection, entry)->awaited : (struct lock_id){0};
}

/* The function, file and line of a step; or NULL where its label has no function. */
static inline const struct place *step_place(const struct profile *profile, const struct path_step *step)
{
    return step->location == NO_ID ? NULL : &profile->locations[step->location].places[step->place];
}

static inline bool step_is_inlined_in(const struct path_step *callee, const struct path_step *caller)
{
    return callee->location != NO_ID && callee->location == caller->location && callee->place < caller->place;
}
