#include "aggregate/selection/kernel_frames.h"
#include "aggregate/selection/system_code.h"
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

struct tally_of_waits {
    struct table *table;
    const struct selection *selection;
    struct intern_table rows, visits; /* by state and place; by row and thread */
};

static uint32_t row_for(struct tally_of_waits *tally, const struct path *whole, enum state state)
{
    const struct selection *selection = tally->selection;
    const struct path user = path_user_part(selection, whole), *path = &user;
    const char *cause = state == STATE_RUNNABLE ? NULL : path_kernel_wait(selection, whole);
    uint32_t depth = caller_depth(selection, path);
    const struct path_step *caller = &path->steps[(depth ?: path->depth) - 1];
    const struct place *place = step_place(selection->profile, caller);
    uint32_t call =
        depth && depth < path->depth && state != STATE_RUNNABLE ? path->steps[depth].label : NO_ID;
    uint32_t line = place && state != STATE_RUNNABLE ? place->line : 0;

    uintptr_t key[] = {state, caller->label, call, line, (uintptr_t)cause};
    uint32_t id = intern(&tally->rows, key, sizeof key, NULL);
    if (id < tally->table->row_count)
        return id;
    struct row *row = table_add(tally->table, &(struct row){.name = selection->labels[caller->label].name});
    row->cells[STATE].text = state_name(state);
    row->cells[CALL].text = call == NO_ID ? NULL : selection->labels[call].name;
    row->cells[KERNEL].text = cause;
    if (line) {
        row->cells[WHERE].text = table_text(tally->table, "%s:%u", path_base_name(place->file), line);
        row->cells[SOURCE_FILE].text = place->file;
        row->cells[LINE].number = line;
    }
    return id;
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
        struct weight waited = {.samples = entry->weight.samples,
                                .wall_ns = weight_ns(&entry->weight, METRIC_WAIT)};
        if (waited.wall_ns == 0)
            continue;
        /* A running sample's wall time beyond its CPU time was spent waiting for a CPU. */
        enum state state = entry->state == STATE_RUNNING ? STATE_RUNNABLE : entry->state;
        uint32_t visit[] = {row_for(&tally, &selection->paths[entry->path], state), entry->thread};
        bool is_new_thread;
        intern(&tally.visits, visit, sizeof visit, &is_new_thread);
        struct sum sum = sum_of(&waited);
        sum_add(&table->rows[visit[0]].sum, &sum);
        table->rows[visit[0]].cells[THREADS].number += is_new_thread;
        by_state_ns[state] += waited.wall_ns;
        total_ns += waited.wall_ns;
    }
    intern_clear(&tally.rows);
    intern_clear(&tally.visits);
    table->total = (struct weight){.samples = table->total.samples, .wall_ns = total_ns};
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
