#include "output/views/lock_holders.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "output/views/call_text.h"

/* A sample, or the sum of several, of a thread that held the lock. */
struct held_span {
    uint32_t lock, thread, path;
    enum state state;
    uint64_t time_ns, span_ns, wall_ns;
};

struct lock_holders {
    struct table *table;
    const struct profile *profile;
    struct selection *selection; /* NULL where no holder is known */
    bool in_order;
    struct intern_table locks;
    struct held_span *spans; /* by lock, then by time */
    size_t count;
    const char **places; /* by path; each made when it is first needed */
};

static bool knows_holders(const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->contexts.count; id++)
        if (((const struct stack_context *)intern_key(&profile->contexts, id))->held_count > 0)
            return true;
    return false;
}

static bool add_spans(void *data, const struct selection_entry *entry, uint64_t time_ns, uint64_t span_ns)
{
    struct lock_holders *holders = data;
    const struct stack_context *context = entry_context(holders->selection, entry);
    for (size_t i = 0; i < context->held_count && (span_ns || !holders->in_order); i++)
        *APPEND(holders->spans, holders->count) =
            (struct held_span){intern(&holders->locks, &context->held[i], sizeof *context->held, NULL),
                               entry->thread,
                               entry->path,
                               entry->state,
                               time_ns,
                               span_ns,
                               entry->weight.wall_ns};
    return true;
}

static int compare_spans(const void *left, const void *right)
{
    const struct held_span *a = left, *b = right;
    return COMPARE(a->lock, b->lock) ?: COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->thread, b->thread);
}

struct lock_holders *lock_holders_create(struct table *table, const struct selection *selection,
                                         bool in_order, struct error *err)
{
    SCOPED(destroy_lock_holders) struct lock_holders *holders = NEW(struct lock_holders);
    *holders = (struct lock_holders){table, selection->profile, .in_order = in_order};
    if (!knows_holders(selection->profile))
        return TAKE(holders);
    struct filters filters = selection->filters;
    filters.threads = filters.processes = filters.states = filters.focus = filters.ignore = NULL;
    filters.no_idle = filters.by_thread = filters.by_process = false;
    const struct selection *all = holders->selection = selection_create(selection->profile, &filters, err);
    if (!all || (in_order && !selection_each_sample(all, PLACED_BY_TICKS, add_spans, holders, err)))
        return NULL;
    for (uint32_t i = 0; !in_order && i < all->entry_count; i++)
        add_spans(holders, &all->entries[i], 0, 0);
    sort(holders->spans, holders->count, sizeof *holders->spans, compare_spans);
    holders->places = (const char **)allocate(all->path_count, sizeof *holders->places);
    return TAKE(holders);
}

void lock_holders_destroy(struct lock_holders *holders)
{
    selection_destroy(holders->selection);
    intern_clear(&holders->locks);
    free(holders->spans);
    free((void *)holders->places);
    free(holders);
}

struct holding_sums {
    struct holdings holdings;
    struct intern_table places, visits; /* by place and state; by holding and thread */
    uint64_t *visit_ns, *longest_visit_ns;
    size_t visit_count, longest_count;
};

static void add_time(struct lock_holders *holders, struct holding_sums *sums, const struct held_span *span,
                     uint64_t wall_ns)
{
    const char **place = &holders->places[span->path];
    if (!*place)
        *place = describe_calls(holders->table, holders->selection, &holders->selection->paths[span->path]);
    bool added;
    uint32_t id =
        intern(&sums->places, (uintptr_t[]){(uintptr_t)*place, span->state}, 2 * sizeof(uintptr_t), &added);
    if (added) {
        *APPEND(sums->holdings.items, sums->holdings.count) = (struct holding){*place, .state = span->state};
        *APPEND(sums->longest_visit_ns, sums->longest_count) = 0;
    }
    struct holding *holding = &sums->holdings.items[id];
    uint32_t visit = intern(&sums->visits, (uint32_t[]){id, span->thread}, 2 * sizeof(uint32_t), &added);
    if (added)
        *APPEND(sums->visit_ns, sums->visit_count) = 0;
    holding->thread_count += added;
    holding->wall_ns += wall_ns;
    sums->visit_ns[visit] += wall_ns;
    if (sums->visit_ns[visit] > sums->longest_visit_ns[id]) {
        sums->longest_visit_ns[id] = sums->visit_ns[visit];
        holding->thread = span->thread;
    }
}

static int compare_holdings(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;
    return COMPARE(b->wall_ns, a->wall_ns) ?: strcmp(a->place, b->place) ?: COMPARE(a->state, b->state);
}

static bool ends_before(const struct lock_holders *holders, const struct held_span *span, uint32_t lock,
                        uint64_t time_ns)
{
    return span->lock < lock ||
           (span->lock == lock && holders->in_order && span->time_ns + span->span_ns <= time_ns);
}

struct holdings lock_holdings(struct lock_holders *holders, struct lock_id lock, uint32_t waiter,
                              uint64_t from_ns, uint64_t to_ns)
{
    struct holding_sums sums = {0};
    uint32_t id = intern_find(&holders->locks, &lock, sizeof lock);
    for (size_t i = COUNT_LEADING(at, holders->count, ends_before(holders, &holders->spans[at], id, from_ns));
         i < holders->count && holders->spans[i].lock == id && holders->spans[i].time_ns < to_ns; i++) {
        const struct held_span *span = &holders->spans[i];
        uint64_t wall_ns =
            holders->in_order ? excess(MIN(span->time_ns + span->span_ns, to_ns), MAX(span->time_ns, from_ns))
                              : span->wall_ns;
        if (wall_ns > 0 && span->thread != waiter)
            add_time(holders, &sums, span, wall_ns);
    }
    intern_clear(&sums.places);
    intern_clear(&sums.visits);
    free(sums.visit_ns);
    free(sums.longest_visit_ns);
    sort(sums.holdings.items, sums.holdings.count, sizeof *sums.holdings.items, compare_holdings);
    return sums.holdings;
}

size_t holdings_worth_telling(const struct holdings *holdings)
{
    enum { MOST_TOLD = 3, LONGEST_PER_TOLD = 20 };
    return COUNT_LEADING(i, MIN(holdings->count, MOST_TOLD),
                         holdings->items[i].wall_ns >= holdings->items->wall_ns / LONGEST_PER_TOLD);
}

void holdings_clear(struct holdings *holdings)
{
    free(holdings->items);
}

const char *describe_holding(const struct lock_holders *holders, const struct holding *holding)
{
    const struct profile_thread *thread = &holders->profile->threads[holding->thread];
    size_t others = holding->thread_count - 1;
    struct table *table = holders->table;
    return table_text(table, "%s%s, %s in %s",
                      thread->tid ? table_text(table, "thread %d (%s)", thread->tid, thread->name)
                                  : thread->name,
                      others ? table_text(table, " or %zu other%s", others, plural(others)) : "",
                      state_description(holding->state), holding->place);
}

void fill_holder_cells(const struct lock_holders *holders, const struct holding *holding, union cell *first)
{
    if (!holding)
        return;
    const struct profile_thread *thread = &holders->profile->threads[holding->thread];
    first[0].number = thread->tid;
    first[1].text = thread->name;
    first[2].text = state_name(holding->state);
    first[3].text = holding->place;
}
