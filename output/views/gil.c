/* At each moment, the time that threads wait for Python's GIL is charged to the sample that holds it. */
#include "aggregate/selection/kernel_frames.h"
#include "base/clock.h"
#include "base/memory.h"
#include "output/view.h"

enum { HELD, CALL, MODULE };

static const struct column columns[] = {
    WEIGHT_COLUMN("waited", "others waited", MEASURE_WALL, FOR_ALL),
    {.key = "held_s", .heading = "held", .kind = COLUMN_SECONDS, .cell = HELD},
    {.key = "name", .heading = "holder", .kind = COLUMN_NAME, .holds_functions = true},
    {.key = "call", .heading = "in", .kind = COLUMN_TEXT, .cell = CALL, .elastic = true},
    {.key = "module", .kind = COLUMN_TEXT, .cell = MODULE, .optional = true},
    {0},
};

/* Where a sample of a waiter or a holder begins or ends. */
struct change {
    uint32_t process;
    uint64_t time_ns;
    /* At first what it adds; after add_up(), how many there are from here on. A waiter counts by its weight.
     */
    double waiters;
    int holders;
    double charged_ns; /* to one holder, up to here */
};

struct contention {
    const struct selection *selection;
    struct table *table;
    struct change *changes;
    size_t count;
    struct intern_table rows; /* by function and call */
    double uncharged_ns;      /* of the waiting in the report's span */
};

static bool holds_gil(const struct profile *profile, uint32_t stack, enum state state)
{
    return profile->stacks[stack].holds_gil && state != STATE_GIL;
}

/* Filters choose among the holders, so all samples count here. */
static bool add_changes(void *context, const struct sample *sample)
{
    struct contention *contention = context;
    const struct profile *profile = contention->selection->profile;
    int holders = holds_gil(profile, sample->stack, sample->state);
    if (sample->span_ns == 0 || (!holders && sample->state != STATE_GIL))
        return true;
    uint32_t process = profile->threads[sample->thread].process;
    double waiters = holders ? 0 : (double)sample->weight.wall_ns / (double)sample->span_ns;
    *APPEND(contention->changes, contention->count) =
        (struct change){process, sample->time_ns, waiters, holders, 0};
    *APPEND(contention->changes, contention->count) =
        (struct change){process, sample->time_ns + sample->span_ns, -waiters, -holders, 0};
    return true;
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return COMPARE(a->process, b->process) ?: COMPARE(a->time_ns, b->time_ns);
}

/* Threads are sampled one after another, so one tick can meet several holders. They share the charge. */
static double charged_since(const struct change *change, uint64_t time_ns)
{
    return change->holders > 0 ? change->waiters * (double)(time_ns - change->time_ns) / change->holders : 0;
}

static void add_up(struct contention *contention)
{
    const struct selection *selection = contention->selection;
    uint64_t from_ns = selection->filters.from_ns, to_ns = from_ns + selection->duration_ns;
    sort(contention->changes, contention->count, sizeof *contention->changes, compare_changes);
    for (size_t i = 1; i < contention->count; i++) {
        struct change *change = &contention->changes[i], *last = change - 1;
        if (change->process != last->process)
            continue;
        change->waiters += last->waiters;
        change->holders += last->holders;
        change->charged_ns = last->charged_ns + charged_since(last, change->time_ns);
        if (last->holders == 0)
            contention->uncharged_ns +=
                last->waiters * (double)excess(MIN(change->time_ns, to_ns), MAX(last->time_ns, from_ns));
    }
}

static double charged_until(const struct contention *contention, uint32_t process, uint64_t time_ns)
{
    const struct change key = {.process = process, .time_ns = time_ns}, *changes = contention->changes;
    size_t count = COUNT_LEADING(i, contention->count, compare_changes(&changes[i], &key) <= 0);
    if (count == 0 || changes[count - 1].process != process)
        return 0;
    return changes[count - 1].charged_ns + charged_since(&changes[count - 1], time_ns);
}

/* A built-in has no file. */
static bool is_python_function(const struct profile *profile, const struct path_step *step)
{
    const struct place *place = step_place(profile, step);
    uint32_t module = place ? profile->locations[step->location].module : NO_ID;
    return module != NO_ID && profile->modules[module].kind == MODULE_PYTHON && *place->file;
}

/* By the innermost Python function, and the built-in or native one that it has called. */
static struct row *row_for(struct contention *contention, const struct path *whole)
{
    const struct selection *selection = contention->selection;
    const struct path user = path_user_part(selection, whole), *path = &user;
    uint32_t depth = path->depth;
    while (depth > 0 && !is_python_function(selection->profile, &path->steps[depth - 1]))
        depth--;
    depth = depth ?: path->depth;
    uint32_t key[] = {path->steps[depth - 1].label, depth < path->depth ? path->steps[depth].label : NO_ID};
    uint32_t id = intern(&contention->rows, key, sizeof key, NULL);
    if (id < contention->table->row_count)
        return &contention->table->rows[id];
    struct row *row = table_add(contention->table, &(struct row){.name = selection->labels[key[0]].name});
    row->cells[CALL].text = key[1] == NO_ID ? NULL : selection->labels[key[1]].name;
    row->cells[MODULE].text = selection->labels[key[0]].module;
    return row;
}

static void charge(struct table *table, struct row *row, double ns)
{
    struct weight weight = {.wall_ns = ns > 0 ? (uint64_t)ns : 0};
    struct sum sum = sum_of(&weight);
    sum_add(&row->sum, &sum);
    weight_add(&table->total, &weight);
}

static bool charge_holder(void *context, const struct selection_entry *entry, uint64_t time_ns,
                          uint64_t span_ns)
{
    struct contention *contention = context;
    const struct profile *profile = contention->selection->profile;
    const struct path *path = &contention->selection->paths[entry->path];
    if (!holds_gil(profile, path->stack, entry->state))
        return true;
    uint32_t process = profile->threads[entry->thread].process;
    struct row *row = row_for(contention, path);
    row->cells[HELD].number += (double)entry->weight.wall_ns;
    charge(contention->table, row,
           charged_until(contention, process, time_ns + span_ns) -
               charged_until(contention, process, time_ns));
    return true;
}

static void contention_clear(struct contention *contention)
{
    free(contention->changes);
    intern_clear(&contention->rows);
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    const struct selection *selection = request->selection;
    const struct sample_reader *samples = &selection->profile->samples;
    SCOPED(contention_clear) struct contention contention = {.selection = selection, .table = table};
    table->total = (struct weight){0};
    if (samples->each && !samples->each(samples->source, add_changes, &contention, err))
        return false;
    add_up(&contention);
    if (!selection_each_sample(selection, PLACED_BY_TICKS, charge_holder, &contention, err))
        return false;
    table_title(table,
                "GIL   the functions that held it, and how long other threads waited for it meanwhile");
    if (contention.count == 0)
        table_note(table, "No thread was seen to hold Python's GIL, or to wait for it.");
    if (contention.uncharged_ns >= (double)run_period_ns(&selection->profile->run))
        table_note(table,
                   "Left out: %s of waiting at ticks that met no holder, as while the GIL changes hands.",
                   figure_seconds(contention.uncharged_ns).text);
    return true;
}

const struct view gil_view = {
    .name = "gil",
    .description = "which Python functions hold the GIL while other threads wait",
    .columns = columns,
    .fill = fill,
    .needs_samples = true,
};
