/* The views `threads` and `processes`. */
#include "base/memory.h"
#include "output/view.h"

#include <math.h>

enum { PID, LOAD, MINOR_FAULTS, MAJOR_FAULTS, VOLUNTARY, INVOLUNTARY, FIRST_OWN_CELL };
enum { TID = FIRST_OWN_CELL, PROCESS, MAIN_WAIT, RAN, METHODS };
enum { PARENT = FIRST_OWN_CELL, THREADS, COMMAND };
enum { BAR_LENGTH = 10 };

// clang-format off
#define EVENT_COLUMNS \
    {.key = "minor_faults", .kind = COLUMN_COUNT, .cell = MINOR_FAULTS, .audience = FOR_PROGRAMS}, \
    {.key = "major_faults", .kind = COLUMN_COUNT, .cell = MAJOR_FAULTS, .audience = FOR_PROGRAMS}, \
    {.key = "voluntary_switches", .kind = COLUMN_COUNT, .cell = VOLUNTARY, .audience = FOR_PROGRAMS}, \
    {.key = "involuntary_switches", .kind = COLUMN_COUNT, .cell = INVOLUNTARY, .audience = FOR_PROGRAMS}
// clang-format on

static const struct column thread_columns[] = {
    WEIGHT_COLUMNS,
    {.key = "load", .heading = "share on a CPU", .kind = COLUMN_TEXT, .cell = LOAD, .audience = FOR_PEOPLE},
    {.key = "tid", .kind = COLUMN_ID, .cell = TID},
    {.key = "name", .heading = "thread", .kind = COLUMN_NAME},
    {.key = "main_wait", .heading = "main wait", .kind = COLUMN_TEXT, .cell = MAIN_WAIT, .optional = true},
    {.key = "pid", .kind = COLUMN_ID, .cell = PID, .audience = FOR_PROGRAMS, .optional = true},
    {.key = "process", .kind = COLUMN_TEXT, .cell = PROCESS, .audience = FOR_PROGRAMS},
    {.key = "ran", .kind = COLUMN_FLAG, .cell = RAN, .audience = FOR_PROGRAMS},
    EVENT_COLUMNS,
    {.key = "methods",
     .heading = "sampled by",
     .kind = COLUMN_TEXT,
     .cell = METHODS,
     .audience = FOR_PROGRAMS},
    {0},
};

static const struct column process_columns[] = {
    WEIGHT_COLUMNS,
    {.key = "threads", .kind = COLUMN_COUNT, .cell = THREADS},
    {.key = "pid", .kind = COLUMN_ID, .cell = PID},
    {.key = "parent_pid", .heading = "parent", .kind = COLUMN_ID, .cell = PARENT, .audience = FOR_PROGRAMS},
    {.key = "name", .heading = "process", .kind = COLUMN_NAME},
    {.key = "command_line", .heading = "command line", .kind = COLUMN_TEXT, .cell = COMMAND, .elastic = true},
    EVENT_COLUMNS,
    {0},
};

static void add_events(struct row *row, const struct profile_thread *thread)
{
    row->cells[MINOR_FAULTS].number += (double)thread->minor_faults;
    row->cells[MAJOR_FAULTS].number += (double)thread->major_faults;
    row->cells[VOLUNTARY].number += (double)thread->voluntary_switches;
    row->cells[INVOLUNTARY].number += (double)thread->involuntary_switches;
}

/* "####...... 41.3%" */
static const char *draw_load(struct table *table, const struct weight *weight)
{
    double cpu_ns = (double)weight->cpu_ns, wall_ns = (double)MAX(weight->wall_ns, 1);
    int filled = (int)lround(BAR_LENGTH * fmin(cpu_ns / wall_ns, 1));
    return table_text(table, "%.*s%.*s %5s", filled, "##########", BAR_LENGTH - filled, "..........",
                      figure_percent(cpu_ns, wall_ns).text);
}

/* The state with the most time, or NULL for a thread that hardly waited. */
static const char *name_main_wait(const uint64_t *wait_ns, const struct weight *weight)
{
    enum state longest = STATE_RUNNABLE;
    for (enum state state = longest; state < STATE_COUNT; state++)
        if (wait_ns[state] > wait_ns[longest])
            longest = state;
    return wait_ns[longest] > weight->wall_ns / 100 ? state_name(longest) : NULL;
}

/* NULL for a thread that was only read where it was blocked. */
static const char *name_methods(unsigned methods)
{
    static const char *const names[] = {[SAMPLED_BY_STOPS] = "stops",
                                        [SAMPLED_BY_PERF] = "perf",
                                        [SAMPLED_BY_STOPS | SAMPLED_BY_PERF] = "stops+perf"};
    return names[methods];
}

static bool fill_threads(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    const struct selection *selection = request->selection;
    const struct profile *profile = selection->profile;
    SCOPED(free_memory) struct weight *weights = sums_by_thread(selection);
    SCOPED(free_memory) uint64_t(*wait_ns)[STATE_COUNT] = allocate(profile->thread_count, sizeof *wait_ns);
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        wait_ns[entry->thread][entry_wait_state(entry)] += weight_ns(&entry->weight, METRIC_WAIT);
    }

    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct profile_thread *thread = &profile->threads[id];
        if (weight_is_zero(&weights[id]))
            continue;
        struct row *row =
            table_add(table, &(struct row){.name = thread->name, .sum = {weights[id], weights[id]}});
        add_events(row, thread);
        row->style = thread->ran ? ROW_PLAIN : ROW_FAINT;
        row->cells[LOAD].text = request->for_people && thread->tid && weight_has_time(&weights[id])
                                    ? draw_load(table, &weights[id])
                                    : NULL;
        row->cells[TID].number = thread->tid;
        row->cells[PID].number = profile->processes[thread->process].pid;
        row->cells[PROCESS].text = profile->processes[thread->process].name;
        row->cells[MAIN_WAIT].text = name_main_wait(wait_ns[id], &weights[id]);
        row->cells[RAN].number = thread->ran;
        row->cells[METHODS].text = name_methods(thread->methods);
        if (thread->methods & SAMPLED_BY_PERF)
            table_show(table, "methods", FOR_ALL);
    }
    for (size_t i = 0; profile->run.counter_count > 0 && i < table->column_count; i++)
        if (column_is_named(&table->columns[i], "load") && !request->options->columns)
            table->columns[i].spare = SPARE_DETAIL;
    if (profile->process_count > 1)
        table_show(table, "pid", FOR_ALL);
    table->sorts_by_cpu = true;
    return true;
}

static bool fill_processes(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    const struct profile *profile = request->selection->profile;
    SCOPED(free_memory) struct weight *weights = sums_by_thread(request->selection);
    SCOPED(free_memory) struct row *rows = allocate(profile->process_count, sizeof *rows);
    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct profile_thread *thread = &profile->threads[id];
        if (weight_is_zero(&weights[id]))
            continue;
        add_events(&rows[thread->process], thread);
        rows[thread->process].cells[THREADS].number += thread->tid != 0;
    }
    SCOPED(free_memory) struct weight *sums = sums_by_process(request->selection);
    for (uint32_t id = 0; id < profile->process_count; id++) {
        if (weight_is_zero(&sums[id]))
            continue;
        struct row *row = table_add(table, &rows[id]);
        row->sum = (struct sum){sums[id], sums[id]};
        row->name = profile->processes[id].name;
        row->cells[PID].number = profile->processes[id].pid;
        if (row->cells[THREADS].number == 0 && profile->processes[id].pid == 0)
            row->cells[THREADS].number = NAN;
        row->cells[PARENT].number = profile->processes[id].parent_pid;
        row->cells[COMMAND].text = profile->processes[id].command_line;
    }
    table->sorts_by_cpu = true;
    return true;
}

const struct view threads_view = {
    .name = "threads",
    .description = "each thread's time and load, the busiest first",
    .columns = thread_columns,
    .fill = fill_threads,
};

const struct view processes_view = {
    .name = "processes",
    .description = "each process's time, with its command line",
    .columns = process_columns,
    .fill = fill_processes,
};
