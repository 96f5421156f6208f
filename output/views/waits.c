#include "aggregate/selection/kernel_frames.h"
#include "aggregate/selection/system_code.h"
#include "base/memory.h"
#include "base/text.h"
#include "diagnose/classify_wait.h"
#include "output/figures.h"
#include "output/view.h"

enum { STATE, THREADS, CALL, KERNEL, WHERE, SOURCE_FILE, LINE };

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
    {0},
};

/* The C and C++ libraries and their headers. Other libraries count as callers: a wait in libpq says more than
 * the line that ran the query. */
static bool is_runtime_step(const struct selection *selection, const struct path_step *step)
{
    const struct profile *profile = selection->profile;
    const struct label *label = &selection->labels[step->label];
    if (!label->system || step->location == NO_ID)
        return label->function == NO_ID;
    const struct profile_module *module = &profile->modules[profile->locations[step->location].module];
    return !module_is_library(module) || is_runtime_module(module->path);
}

/* The depth of a stack without the runtime's frames at its leaf end: 0 if all are the runtime's. */
static uint32_t caller_depth(const struct selection *selection, const struct path *path)
{
    uint32_t depth = path->depth;
    while (depth > 0 && is_runtime_step(selection, &path->steps[depth - 1]))
        depth--;
    return depth;
}

/* Where a thread waits. One that waits for a CPU does so anywhere in `caller`, with no call and no line. */
struct wait_site {
    uint32_t caller, call, line;
};

struct tally_of_waits {
    struct table *table;
    const struct selection *selection;
    struct intern_table rows, visits; /* by state and site; by row and thread */
    struct intern_table sites;
    uint32_t *longest_rows; /* by site */
    size_t site_count;
};

static struct wait_site site_of(const struct selection *selection, const struct path *whole, enum state state,
                                const struct place **place)
{
    const struct path path = path_user_part(selection, whole);
    uint32_t depth = caller_depth(selection, &path);
    const struct path_step *caller = &path.steps[(depth ?: path.depth) - 1];
    *place = step_place(selection->profile, caller);
    if (state == STATE_RUNNABLE)
        return (struct wait_site){caller->label, NO_ID, 0};
    return (struct wait_site){caller->label, depth && depth < path.depth ? path.steps[depth].label : NO_ID,
                              *place ? (*place)->line : 0};
}

static uint32_t row_for(struct tally_of_waits *tally, const struct path *path, enum state state,
                        struct wait_site *site)
{
    const struct selection *selection = tally->selection;
    const char *cause = state == STATE_RUNNABLE ? NULL : path_kernel_wait(selection, path);
    const struct place *place;
    *site = site_of(selection, path, state, &place);

    uintptr_t key[] = {state, site->caller, site->call, site->line, (uintptr_t)cause};
    uint32_t id = intern(&tally->rows, key, sizeof key, NULL);
    if (id < tally->table->row_count)
        return id;
    struct row *row = table_add(tally->table, &(struct row){.name = selection->labels[site->caller].name});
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

static void add_wait(struct tally_of_waits *tally, const struct selection_entry *entry, uint64_t waited_ns)
{
    struct wait_site site;
    uint32_t id = row_for(tally, &tally->selection->paths[entry->path], entry_wait_state(entry), &site);
    struct row *rows = tally->table->rows;
    struct sum sum = sum_of(&(struct weight){.samples = entry->weight.samples, .wall_ns = waited_ns});
    sum_add(&rows[id].sum, &sum);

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
            site_of(tally->selection, &tally->selection->paths[entry->path], states[i], &place);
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

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    const struct selection *selection = request->selection;
    struct tally_of_waits tally = {.table = table, .selection = selection};
    uint64_t by_state_ns[STATE_COUNT] = {0}, total_ns = 0;
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        uint64_t waited_ns = weight_ns(&entry->weight, METRIC_WAIT);
        if (waited_ns > 0)
            add_wait(&tally, entry, waited_ns);
        by_state_ns[entry_wait_state(entry)] += waited_ns;
        total_ns += waited_ns;
    }
    for (uint32_t i = 0; i < selection->entry_count; i++)
        if (selection->entries[i].weight.has_any_count)
            add_counts(&tally, &selection->entries[i]);
    intern_clear(&tally.rows);
    intern_clear(&tally.visits);
    intern_clear(&tally.sites);
    free(tally.longest_rows);
    table->total.wall_ns = total_ns;
    table->total.cpu_ns = table->total.system_ns = table->total.uncertain_ns = 0;
    if (profile_has_kernel(selection->profile))
        table_show(table, "kernel", FOR_ALL);
    add_title(table, by_state_ns, total_ns);
    return true;
}

const struct view waits_view = {
    .name = "waits",
    .description = "time spent waiting, by kind and by the first caller outside libc",
    .columns = columns,
    .fill = fill,
};
