/* A sample that holds Python's GIL is charged its own time, once for each thread that waited at its ticks. On
 * a busy machine few ticks meet the holder, and its samples then weigh more. */
#include "aggregate/selection/kernel_frames.h"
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

/* Where a waiter's sample begins or ends. */
struct change {
    uint32_t process;
    uint64_t time_ns;
    double waiters;   /* by their weights. At first what it adds; after add_up(), how many there are from here
                         on */
    double waited_ns; /* up to here */
};

/* Of one process. Filters choose among the holders, so all samples count here. */
struct totals {
    double waited_ns, charged_ns;
    double held_ns, held_runnable_ns;
};

struct contention {
    const struct selection *selection;
    struct table *table;
    struct change *changes;
    size_t count;
    struct totals *totals;
    struct intern_table rows; /* by function and call */
};

static bool holds_gil(const struct profile *profile, uint32_t stack, enum state state)
{
    return profile->stacks[stack].holds_gil && state != STATE_GIL;
}

static bool add_waiter(void *context, const struct sample *sample)
{
    struct contention *contention = context;
    if (sample->state != STATE_GIL)
        return true;
    uint32_t process = contention->selection->profile->threads[sample->thread].process;
    contention->totals[process].waited_ns += (double)sample->weight.wall_ns;
    if (sample->span_ns == 0)
        return true;
    double waiters = (double)sample->weight.wall_ns / (double)sample->span_ns;
    *APPEND(contention->changes, contention->count) = (struct change){process, sample->time_ns, waiters, 0};
    *APPEND(contention->changes, contention->count) =
        (struct change){process, sample->time_ns + sample->span_ns, -waiters, 0};
    return true;
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return COMPARE(a->process, b->process) ?: COMPARE(a->time_ns, b->time_ns);
}

static double waited_after(const struct change *change, uint64_t time_ns)
{
    return change->waited_ns + change->waiters * (double)(time_ns - change->time_ns);
}

static void add_up(struct contention *contention)
{
    sort(contention->changes, contention->count, sizeof *contention->changes, compare_changes);
    for (size_t i = 1; i < contention->count; i++) {
        struct change *change = &contention->changes[i], *last = change - 1;
        if (change->process != last->process)
            continue;
        change->waiters += last->waiters;
        change->waited_ns = waited_after(last, change->time_ns);
    }
}

static double waited_until(const struct contention *contention, uint32_t process, uint64_t time_ns)
{
    const struct change key = {.process = process, .time_ns = time_ns}, *changes = contention->changes;
    size_t count = COUNT_LEADING(i, contention->count, compare_changes(&changes[i], &key) <= 0);
    return count > 0 && changes[count - 1].process == process ? waited_after(&changes[count - 1], time_ns)
                                                              : 0;
}

static double mean_waiters(const struct contention *contention, uint32_t process, uint64_t time_ns,
                           uint64_t span_ns)
{
    uint64_t length_ns = MAX(span_ns, 1);
    double waited_ns =
        waited_until(contention, process, time_ns + length_ns) - waited_until(contention, process, time_ns);
    return MAX(waited_ns, 0) / (double)length_ns;
}

static bool add_holder(void *context, const struct sample *sample)
{
    struct contention *contention = context;
    const struct profile *profile = contention->selection->profile;
    uint32_t process = profile->threads[sample->thread].process;
    if (!holds_gil(profile, sample->stack, sample->state))
        return true;
    struct totals *totals = &contention->totals[process];
    totals->held_ns += (double)sample->weight.wall_ns;
    totals->held_runnable_ns += sample->state == STATE_RUNNABLE ? (double)sample->weight.wall_ns : 0;
    totals->charged_ns +=
        (double)sample->weight.wall_ns * mean_waiters(contention, process, sample->time_ns, sample->span_ns);
    return true;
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

static double scale_down_to(double limit, double estimate)
{
    return estimate > limit ? limit / estimate : 1;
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
    const struct totals *totals = &contention->totals[process];
    /* A holder's samples also get its waits for a CPU on the way to the GIL. They have what the others leave
     * of the run. */
    double left_ns = MAX((double)profile->run.duration_ns - (totals->held_ns - totals->held_runnable_ns), 0);
    double held_share = entry->state == STATE_RUNNABLE ? scale_down_to(left_ns, totals->held_runnable_ns) : 1;
    row->cells[HELD].number += held_share * (double)entry->weight.wall_ns;
    /* The charges are estimates, and must not exceed the waiting that was measured. */
    double scale = scale_down_to(totals->waited_ns, totals->charged_ns);
    double charged_ns =
        scale * (double)entry->weight.wall_ns * mean_waiters(contention, process, time_ns, span_ns);
    struct weight weight = {.wall_ns = (uint64_t)MIN(charged_ns, (double)INT64_MAX)};
    struct sum sum = sum_of(&weight);
    sum_add(&row->sum, &sum);
    weight_add(&contention->table->total, &weight);
    return true;
}

static void contention_clear(struct contention *contention)
{
    free(contention->changes);
    free(contention->totals);
    intern_clear(&contention->rows);
}

static void add_notes(const struct contention *contention)
{
    const struct profile *profile = contention->selection->profile;
    double uncharged_ns = 0;
    for (const struct totals *totals = contention->totals;
         totals < contention->totals + profile->process_count; totals++)
        uncharged_ns += MAX(totals->waited_ns - totals->charged_ns, 0);
    if (contention->table->row_count == 0)
        table_note(contention->table, "No thread was seen to hold Python's GIL.");
    if (uncharged_ns >= (double)run_period_ns(&profile->run))
        table_note(
            contention->table,
            "Left out: %s of the run's waiting, when no holder was seen, as while the GIL changes hands.",
            figure_seconds(uncharged_ns).text);
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    const struct selection *selection = request->selection;
    const struct sample_reader *samples = &selection->profile->samples;
    SCOPED(contention_clear)
    struct contention contention = {.selection = selection,
                                    .table = table,
                                    .totals =
                                        allocate(selection->profile->process_count, sizeof(struct totals))};
    table->total = (struct weight){0};
    if (samples->each && !samples->each(samples->source, add_waiter, &contention, err))
        return false;
    add_up(&contention);
    if ((samples->each && !samples->each(samples->source, add_holder, &contention, err)) ||
        !selection_each_sample(selection, PLACED_BY_TICKS, charge_holder, &contention, err))
        return false;
    table_title(table,
                "GIL   the functions that held it, and how long other threads waited for it meanwhile");
    add_notes(&contention);
    return true;
}

const struct view gil_view = {
    .name = "gil",
    .description = "which Python functions hold the GIL while other threads wait",
    .columns = columns,
    .fill = fill,
    .needs_samples = true,
};
