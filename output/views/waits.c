#include "aggregate/selection/kernel_frames.h"
#include "base/memory.h"
#include "base/text.h"
#include "output/figures.h"
#include "output/view.h"
#include "output/views/lock_holders.h"
#include "output/views/wait_sites.h"

enum { STATE, THREADS, CALL, KERNEL, WHERE, SOURCE_FILE, LINE, CALLERS, UNUSUAL, TITLE, LOCK, HOLDER };
_Static_assert(HOLDER + HOLDER_CELLS <= ROW_CELLS, "a row has room for its cells");

/* A wait comes first only if it has lasted for a twentieth of the run, in all threads together. */
enum { RUN_PER_URGENT_WAIT = 20, LOCKS_DESCRIBED = 5, ROW_PER_UNKNOWN_PART = 20 };

static const struct column columns[] = {
    WEIGHT_COLUMN("wait", "waiting", MEASURE_WAIT, FOR_ALL),
    WEIGHT_COLUMN("wall", "wall time", MEASURE_WALL, FOR_PROGRAMS),
    {.key = "threads", .kind = COLUMN_COUNT, .cell = THREADS},
    {.key = "state", .heading = "kind", .kind = COLUMN_TEXT, .cell = STATE},
    {.key = "name", .heading = "caller", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "call", .heading = "waits in", .kind = COLUMN_TEXT, .cell = CALL, .elastic = true},
    {.key = "kernel",
     .heading = "in the kernel",
     .kind = COLUMN_TEXT,
     .cell = KERNEL,
     .audience = FOR_NOBODY,
     .elastic = true},
    {.key = "where", .kind = COLUMN_TEXT, .cell = WHERE, .audience = FOR_PEOPLE, .optional = true},
    {.key = "file", .kind = COLUMN_TEXT, .cell = SOURCE_FILE, .audience = FOR_PROGRAMS, .elastic = true},
    {.key = "line", .kind = COLUMN_ID, .cell = LINE, .audience = FOR_PROGRAMS},
    {.key = "callers", .kind = COLUMN_TEXT, .cell = CALLERS, .audience = FOR_PROGRAMS, .elastic = true},
    {.key = "unusual", .kind = COLUMN_FLAG, .cell = UNUSUAL, .audience = FOR_PROGRAMS},
    {.key = "title", .kind = COLUMN_TEXT, .cell = TITLE, .audience = FOR_PROGRAMS, .elastic = true},
    {.key = "lock", .kind = COLUMN_TEXT, .cell = LOCK, .audience = FOR_PROGRAMS},
    HOLDER_COLUMNS(HOLDER),
    {0},
};

/* The time of each of the titles, or of the locks, that a row has. */
struct shares {
    struct intern_table keys;
    uint64_t *wall_ns;
    size_t count;
    uint32_t largest;
};

struct row_facts {
    struct shares titles, locks;
    uint32_t thread; /* one of its threads */
};

struct tally_of_waits {
    struct table *table;
    const struct selection *selection;
    bool for_people;
    struct intern_table rows, visits; /* by state, site and callers; by row and thread */
    struct row_facts *facts;          /* by row */
    struct shares locks;
    struct intern_table sites;
    uint32_t *longest_rows; /* by site */
    size_t site_count, fact_count;
};

static void shares_add(struct shares *shares, const void *key, size_t size, uint64_t wall_ns)
{
    uint32_t id = intern(&shares->keys, key, size, NULL);
    if (id == shares->count)
        *APPEND(shares->wall_ns, shares->count) = 0;
    shares->wall_ns[id] += wall_ns;
    if (shares->wall_ns[id] > shares->wall_ns[shares->largest])
        shares->largest = id;
}

static void shares_clear(struct shares *shares)
{
    intern_clear(&shares->keys);
    free(shares->wall_ns);
}

static struct lock_id lock_among(const struct shares *locks, uint32_t id)
{
    return *(const struct lock_id *)intern_key(&locks->keys, id);
}

static void tally_clear(struct tally_of_waits *tally)
{
    for (size_t i = 0; i < tally->fact_count; i++) {
        shares_clear(&tally->facts[i].titles);
        shares_clear(&tally->facts[i].locks);
    }
    free(tally->facts);
    shares_clear(&tally->locks);
    intern_clear(&tally->rows);
    intern_clear(&tally->visits);
    intern_clear(&tally->sites);
    free(tally->longest_rows);
}

/* People need the callers only where there is no line, or where several waits share it. */
static void name_row(struct tally_of_waits *tally, struct row *row, const struct wait_site *site,
                     const struct wait_callers *callers)
{
    SCOPED(free_memory) char *text = wait_callers_text(callers);
    row->name = tally->selection->labels[site->caller].name;
    if (*text && (!tally->for_people || callers->has_siblings || !site->line))
        row->cells[CALLERS].text = table_text(tally->table, "%s", text);
}

static uint32_t row_for(struct tally_of_waits *tally, const struct selection_entry *entry,
                        const struct wait_callers *callers, struct wait_site *site)
{
    const struct selection *selection = tally->selection;
    const struct path *path = &selection->paths[entry->path];
    enum state state = entry_wait_state(entry);
    const char *cause = state == STATE_RUNNABLE ? NULL : path_kernel_wait(selection, path);
    const struct place *place;
    *site = wait_site_of(selection, path, state, &place);

    uintptr_t key[5 + MOST_CALLERS_NAMED] = {state, site->caller, site->call, site->line, (uintptr_t)cause};
    for (size_t i = 0; i < callers->named_count; i++)
        key[5 + i] = (uintptr_t)callers->named[i];
    uint32_t id = intern(&tally->rows, key, sizeof key, NULL);
    if (id < tally->table->row_count)
        return id;
    *APPEND(tally->facts, tally->fact_count) = (struct row_facts){.thread = entry->thread};
    struct row *row = table_add(tally->table, &(struct row){0});
    name_row(tally, row, site, callers);
    row->cells[STATE].text = state_name(state);
    row->cells[CALL].text = site->call == NO_ID ? NULL : selection->labels[site->call].name;
    row->cells[KERNEL].text = cause;
    if (site->line) {
        row->cells[WHERE].text = table_text(tally->table, "%s:%u", path_base_name(place->file), site->line);
        row->cells[SOURCE_FILE].text = place->file;
        row->cells[LINE].number = site->line;
    }
    return id;
}

static void add_context(struct tally_of_waits *tally, struct row_facts *facts,
                        const struct selection_entry *entry, uint64_t waited_ns)
{
    const char *title = entry_context(tally->selection, entry)->title;
    struct lock_id lock = entry_awaited_lock(tally->selection, entry);
    if (title && entry_wait_state(entry) != STATE_RUNNABLE)
        shares_add(&facts->titles, title, strlen(title), waited_ns);
    if (lock.name) {
        shares_add(&facts->locks, &lock, sizeof lock, waited_ns);
        shares_add(&tally->locks, &lock, sizeof lock, waited_ns);
    }
}

static void add_wait(struct tally_of_waits *tally, const struct selection_entry *entry,
                     const struct wait_callers *callers, uint64_t waited_ns)
{
    struct wait_site site;
    uint32_t id = row_for(tally, entry, callers, &site);
    struct row *rows = tally->table->rows;
    struct sum sum = sum_of(&(struct weight){.samples = entry->weight.samples, .wall_ns = waited_ns});
    sum_add(&rows[id].sum, &sum);
    add_context(tally, &tally->facts[id], entry, waited_ns);
    if (callers->is_unusual || entry->state == STATE_LOCK || entry->state == STATE_DISK)
        rows[id].cells[UNUSUAL].number = true;

    bool is_new_thread;
    uint32_t visit[] = {id, entry->thread};
    intern(&tally->visits, visit, sizeof visit, &is_new_thread);
    rows[id].cells[THREADS].number += is_new_thread;

    uint32_t site_id = intern(&tally->sites, &site, sizeof site, NULL);
    if (site_id == tally->site_count)
        *APPEND(tally->longest_rows, tally->site_count) = id;
    if (rows[id].sum.exclusive.wall_ns > rows[tally->longest_rows[site_id]].sum.exclusive.wall_ns)
        tally->longest_rows[site_id] = id;
}

/* An event has a stack and no state. It goes to the longest wait at its line, or else to the wait for a CPU
 * in its function. */
static void add_counts(struct tally_of_waits *tally, const struct selection_entry *entry)
{
    static const enum state states[] = {STATE_OTHER, STATE_RUNNABLE};
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        const struct place *place;
        struct wait_site site =
            wait_site_of(tally->selection, &tally->selection->paths[entry->path], states[i], &place);
        uint32_t site_id = intern_find(&tally->sites, &site, sizeof site);
        if (site_id == NO_ID)
            continue;
        struct weight counted = weight_without_time(&entry->weight);
        struct sum sum = sum_of(&counted);
        sum_add(&tally->table->rows[tally->longest_rows[site_id]].sum, &sum);
        return;
    }
}

static void add_title(struct table *table, uint64_t by_state_ns[STATE_COUNT], uint64_t total_ns)
{
    const char *kinds = "";
    for (uint64_t left_ns = total_ns; left_ns > 0;) {
        enum state longest = 0;
        for (enum state state = 0; state < STATE_COUNT; state++)
            longest = by_state_ns[state] > by_state_ns[longest] ? state : longest;
        kinds = table_text(table, "%s%s %s %s", kinds, *kinds ? "," : ":", state_name(longest),
                           figure_percent((double)by_state_ns[longest], (double)total_ns).text);
        left_ns -= by_state_ns[longest];
        by_state_ns[longest] = 0;
    }
    table_title(table, "%s of waiting%s", figure_seconds((double)total_ns).text, kinds);
}

/* People also learn where it is not all of the row. */
static const char *name_largest(const struct tally_of_waits *tally, const struct row *row, const char *name,
                                const struct shares *shares)
{
    uint64_t part_ns = shares->wall_ns[shares->largest], whole_ns = row->sum.exclusive.wall_ns;
    if (!tally->for_people || (shares->count == 1 && part_ns >= whole_ns - whole_ns / ROW_PER_UNKNOWN_PART))
        return table_text(tally->table, "%s", name);
    return table_text(tally->table, "%s (%s)%s", name, figure_percent((double)part_ns, (double)whole_ns).text,
                      shares->count > 1 ? table_text(tally->table, ", and %zu more", shares->count - 1) : "");
}

static void complete_row(const struct tally_of_waits *tally, struct lock_holders *holders, struct row *row,
                         const struct row_facts *facts)
{
    const struct shares *titles = &facts->titles, *locks = &facts->locks;
    if (titles->count)
        row->cells[TITLE].text = name_largest(tally, row, intern_key(&titles->keys, titles->largest), titles);
    if (locks->count == 0)
        return;
    struct lock_id lock = lock_among(locks, locks->largest);
    row->cells[LOCK].text = name_largest(tally, row, lock.name, locks);
    SCOPED(holdings_clear)
    struct holdings holdings =
        lock_holdings(holders, lock, row->cells[THREADS].number == 1 ? facts->thread : NO_ID, 0, UINT64_MAX);
    fill_holder_cells(holders, holdings.items, &row->cells[HOLDER]);
}

static void describe_lock(struct tally_of_waits *tally, struct lock_holders *holders, uint32_t id)
{
    struct table *table = tally->table;
    struct lock_id lock = lock_among(&tally->locks, id);
    SCOPED(holdings_clear) struct holdings holdings = lock_holdings(holders, lock, NO_ID, 0, UINT64_MAX);
    bool names_process = lock.pid && tally->selection->profile->process_count > 1;
    table_note(table, "%s of waiting for %s%s, %s", figure_seconds((double)tally->locks.wall_ns[id]).text,
               lock.name, names_process ? table_text(table, " of process %d", (int)lock.pid) : "",
               holdings.count ? "which was seen held for" : "whose holder was not seen");
    for (size_t i = 0; i < holdings_worth_telling(&holdings); i++)
        table_note(table, "%9s  by %s", figure_seconds((double)holdings.items[i].wall_ns).text,
                   describe_holding(holders, &holdings.items[i]));
}

static void describe_longest_locks(struct tally_of_waits *tally, struct lock_holders *holders)
{
    uint64_t *wall_ns = tally->locks.wall_ns;
    for (size_t shown = 0; shown < MIN(tally->locks.count, LOCKS_DESCRIBED); shown++) {
        uint32_t longest = 0;
        for (uint32_t id = 0; id < tally->locks.count; id++)
            longest = wall_ns[id] > wall_ns[longest] ? id : longest;
        if (shown == 0)
            table_note(tally->table, "%s", "");
        describe_lock(tally, holders, longest);
        wall_ns[longest] = 0;
    }
}

static void add_with_details(struct table *table, const struct row *row)
{
    static const struct {
        unsigned cell;
        const char *lead;
    } details[] = {{CALLERS, "under"}, {LOCK, "for  "}, {TITLE, "title"}};
    table_add(table, row);
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        const char *text = row->cells[details[i].cell].text;
        if (text)
            table_add(table, &(struct row){.name = table_text(table, "    %s  %s", details[i].lead, text),
                                           .style = ROW_HEADING});
    }
}

/* Threads that wait for work mostly wait the longest, and would hide those that are in trouble. */
static void arrange_for_people(struct table *table, const struct view_request *request)
{
    const struct report_options *options = request->options;
    SCOPED(free_memory) struct row *rows = TAKE(table->rows);
    size_t count = table->row_count, limit = row_limit(table, options, true), shown = 0;
    rows_sort(rows, count, options->sort, options->metric);
    table->row_count = 0;
    table->ordered = table->limited = true;
    table->left_out = count - MIN(count, limit);
    bool is_by_time = options->sort != SORT_NAME && options->metric != METRIC_COUNT;
    for (int urgent = 1; urgent >= 0; urgent--)
        for (size_t i = 0; i < count && shown < limit; i++) {
            bool lasts =
                rows[i].sum.exclusive.wall_ns >= request->selection->duration_ns / RUN_PER_URGENT_WAIT;
            if ((is_by_time && lasts && rows[i].cells[UNUSUAL].number) != urgent)
                continue;
            add_with_details(table, &rows[i]);
            shown++;
        }
}

static void add_waits(struct tally_of_waits *tally)
{
    const struct selection *selection = tally->selection;
    SCOPED(entry_callers_clear) struct entry_callers callers = entry_callers_find(selection);
    uint64_t by_state_ns[STATE_COUNT] = {0}, total_ns = 0;
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        uint64_t waited_ns = weight_ns(&entry->weight, METRIC_WAIT);
        if (waited_ns > 0)
            add_wait(tally, entry, &callers.waits[callers.ids[i]], waited_ns);
        by_state_ns[entry_wait_state(entry)] += waited_ns;
        total_ns += waited_ns;
    }
    for (uint32_t i = 0; i < selection->entry_count; i++)
        if (selection->entries[i].weight.has_any_count)
            add_counts(tally, &selection->entries[i]);
    struct table *table = tally->table;
    table->total.wall_ns = total_ns;
    table->total.cpu_ns = table->total.system_ns = table->total.uncertain_ns = 0;
    add_title(table, by_state_ns, total_ns);
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    const struct selection *selection = request->selection;
    SCOPED(destroy_lock_holders)
    struct lock_holders *holders = lock_holders_create(table, selection, false, err);
    if (!holders)
        return false;
    SCOPED(tally_clear)
    struct tally_of_waits tally = {.table = table, .selection = selection, .for_people = request->for_people};
    add_waits(&tally);
    for (size_t i = 0; i < tally.fact_count; i++)
        complete_row(&tally, holders, &table->rows[i], &tally.facts[i]);
    if (profile_has_kernel(selection->profile))
        table_show(table, "kernel", FOR_ALL);
    if (request->for_people) {
        arrange_for_people(table, request);
        describe_longest_locks(&tally, holders);
    }
    return true;
}

const struct view waits_view = {
    .name = "waits",
    .description = "time spent waiting, by kind and caller, and who held the locks",
    .columns = columns,
    .fill = fill,
};
