/* Who held a lock while other threads waited for it, and what they were doing meanwhile. A report's filters
 * choose among the waiters, so of those only --time applies here. */
#pragma once

#include "output/table.h"

/* The time for which a lock was held at one place. */
struct holding {
    const char *place; /* "usleep < flush (log.c:31) < main" */
    enum state state;
    uint32_t thread; /* the one with most of that time */
    size_t thread_count;
    uint64_t wall_ns;
};

struct holdings {
    struct holding *items; /* the longest first */
    size_t count;
};

/* Its texts go into `table`. With `in_order`, it needs the profile's samples. NULL after a failure. */
struct lock_holders *lock_holders_create(struct table *table, const struct selection *selection,
                                         bool in_order, struct error *err);
void lock_holders_destroy(struct lock_holders *holders);
DEFINE_GUARD(destroy_lock_holders, struct lock_holders, lock_holders_destroy)

/* Without those of the thread `waiter`, which may be NO_ID. The span counts only with `in_order`. */
struct holdings lock_holdings(struct lock_holders *holders, struct lock_id lock, uint32_t waiter,
                              uint64_t from_ns, uint64_t to_ns);
/* How many of the first to show people. */
size_t holdings_worth_telling(const struct holdings *holdings);
void holdings_clear(struct holdings *holdings);

/* "thread 4123 (flusher), sleeping in usleep < flush (log.c:31) < main" */
const char *describe_holding(const struct lock_holders *holders, const struct holding *holding);

/* Four cells of a row, from `first` on, for programs. `holding` may be NULL. */
void fill_holder_cells(const struct lock_holders *holders, const struct holding *holding, union cell *first);

enum { HOLDER_CELLS = 4 };

// clang-format off
#define HOLDER_COLUMNS(first) \
    {.key = "holder_tid", .kind = COLUMN_ID, .cell = (first), .audience = FOR_PROGRAMS}, \
    {.key = "holder_name", .kind = COLUMN_TEXT, .cell = (first) + 1, .audience = FOR_PROGRAMS}, \
    {.key = "holder_state", .kind = COLUMN_TEXT, .cell = (first) + 2, .audience = FOR_PROGRAMS}, \
    {.key = "holder_stack", .kind = COLUMN_TEXT, .cell = (first) + 3, .audience = FOR_PROGRAMS, .elastic = true}
// clang-format on
