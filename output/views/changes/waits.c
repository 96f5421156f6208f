/* The view `waits` of a comparison. A row has no line, since that moves with each edit. */
#include "base/memory.h"
#include "output/views/changes/rows.h"
#include "output/views/wait_sites.h"

static const struct column columns[] = {
    CHANGE_COLUMNS,
    {.key = "state", .heading = "kind", .kind = COLUMN_TEXT, .cell = VIEW_CELL},
    {.key = "name", .heading = "caller", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "where", .heading = "waits in", .kind = COLUMN_TEXT, .cell = DETAIL, .elastic = true},
    DUE_TO_COLUMN,
    {0},
};

/* `caller` and `call` are pairs. */
struct wait_key {
    uint32_t state, caller, call;
};

struct wait_rows {
    const struct comparison *comparison;
    struct intern_table keys;
};

static uint32_t row_of(struct wait_rows *rows, enum side side, const struct selection_entry *entry)
{
    if (weight_ns(&entry->weight, METRIC_WAIT) == 0)
        return NO_ID;
    const struct selection *selection = rows->comparison->selections[side];
    const uint32_t *pairs = rows->comparison->pair_of[side];
    enum state state = entry_wait_state(entry);
    struct wait_site site =
        wait_site_of(selection, &selection->paths[entry->path], state, &(const struct place *){NULL});
    struct wait_key key = {state, pairs[site.caller], site.call == NO_ID ? NO_ID : pairs[site.call]};
    return intern(&rows->keys, &key, sizeof key, NULL);
}

static uint32_t row_at(void *context, enum side side, const struct selection_entry *entry, uint32_t level)
{
    struct wait_rows *rows = context;
    return level + 1 == rows->comparison->selections[side]->paths[entry->path].depth
               ? row_of(rows, side, entry)
               : NO_ID;
}

static bool fill(struct table *table, const struct change_request *request, struct error *err)
{
    (void)err;
    const struct comparison *comparison = request->comparison;
    struct wait_rows rows = {.comparison = comparison};
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        for (uint32_t i = 0; i < comparison->selections[side]->entry_count; i++)
            row_of(&rows, side, &comparison->selections[side]->entries[i]);
    uint32_t count = rows.keys.count;
    SCOPED(free_memory)
    struct sum_estimate *estimates =
        estimate_rows(comparison, &(struct row_grouping){row_at, &rows, count, false, NULL});
    SCOPED(free_memory) struct row_change *changes = allocate(count, sizeof *changes);
    for (uint32_t id = 0; id < count; id++) {
        const struct wait_key *key = intern_key(&rows.keys, id);
        changes[id] = row_change_of(request, &estimates[id], comparison->pairs[key->caller].name,
                                    key->call == NO_ID ? "" : comparison->pairs[key->call].name);
        changes[id].view_cell.text = state_name((enum state)key->state);
    }
    table_title(table, count ? "Waiting, in seconds%s" : "Neither side waited.",
                comparison->per_second ? " per second" : "");
    add_ranked_changes(table, request, changes, count);
    intern_clear(&rows.keys);
    return true;
}

const struct change_view wait_changes = {
    "waits", SUBJECT_FUNCTIONS, columns, fill, .is_waiting = true, .has_one_time = true,
};
