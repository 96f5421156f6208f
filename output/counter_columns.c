#include "output/counter_columns.h"

#include "aggregate/counters.h"
#include "base/memory.h"

/* The first column of the times that counts follow, or NULL. */
static const struct column *find_counted_time(const struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].measure == MEASURE_CPU || table->columns[i].measure == MEASURE_WAIT)
            return &table->columns[i];
    return NULL;
}

/* In a row that has one time, as a thread does, the two are equal, and people see one. */
static struct column *add_pair(struct table *table, struct column *end, struct column column,
                               const char *name, bool has_one_time)
{
    SCOPED(free_memory) char *key = counter_key(column.measure == MEASURE_IPC ? "ipc" : name);
    column.group = has_one_time ? NULL : name;
    end[0] = end[1] = column;
    end[0].key = table_text(table, "%s_excl", key);
    end[0].heading = has_one_time ? name : "exclusive";
    end[0].kind = COLUMN_EXCLUSIVE;
    end[1].key = table_text(table, "%s_incl", key);
    end[1].heading = has_one_time ? name : "inclusive";
    end[1].kind = COLUMN_INCLUSIVE;
    end[1].audience = has_one_time ? FOR_PROGRAMS : FOR_ALL;
    return end + 2;
}

void counter_columns_add(struct table *table, const struct run *run)
{
    const struct column *time = find_counted_time(table);
    if (!time || run->counter_count == 0)
        return;
    size_t first = (size_t)(time - table->columns) + 1;
    while (first < table->column_count && column_is_sum(&table->columns[first]))
        first++;
    struct column *columns = allocate(table->column_count + 2 * (run->counter_count + 1), sizeof *columns);
    struct column *end = mempcpy(columns, table->columns, first * sizeof *columns);
    if (ipc_counters_find(run, &(struct ipc_counters){0}))
        end = add_pair(table, end,
                       (struct column){.measure = MEASURE_IPC, .cell = (unsigned)run->counter_count}, "IPC",
                       !time->group);
    for (unsigned i = 0; i < run->counter_count; i++)
        end = add_pair(table, end, (struct column){.measure = MEASURE_EVENTS, .cell = i},
                       run->counters[i].name, !time->group);
    end = mempcpy(end, &table->columns[first], (table->column_count - first) * sizeof *columns);
    free(table->columns);
    table->columns = columns;
    table->column_count = (size_t)(end - columns);
}

/* The same rows in the same order, with `gathered` in their sums; or NULL. */
static struct table *gather(const struct table *first, const struct view *view, struct view_request request,
                            uint32_t counter, bool samples, struct error *err)
{
    SCOPED(destroy_selection)
    struct selection *selection = selection_gathering(request.selection, counter, samples);
    SCOPED(destroy_table) struct table *table = table_create(view->columns, &selection->total);
    request.selection = selection;
    bool filled =
        view->fill(table, &request, err) && (table->row_count == first->row_count ||
                                             fail(err, "a source file changed while it was being listed"));
    return filled ? TAKE(table) : NULL;
}

static uint64_t gathered_in(const struct row *row, size_t inclusive)
{
    return (inclusive ? &row->sum.inclusive : &row->sum.exclusive)->gathered;
}

static bool fill_ipc(struct table *table, const struct view *view, const struct view_request *request,
                     const struct ipc_counters *ipc, struct error *err)
{
    size_t cell = request->selection->profile->run.counter_count;
    SCOPED(destroy_table)
    struct table *instructions = gather(table, view, *request, ipc->instructions, true, err);
    SCOPED(destroy_table) struct table *cycles = gather(table, view, *request, ipc->cycles, true, err);
    if (!instructions || !cycles)
        return false;
    for (size_t i = 0; i < table->row_count; i++)
        for (size_t inclusive = 0; inclusive < 2; inclusive++) {
            double(*counted)[2] = &table->counted[i * (cell + 1)];
            struct counts counts = {0};
            counts.events[ipc->instructions] = (uint64_t)counted[ipc->instructions][inclusive];
            counts.events[ipc->cycles] = (uint64_t)counted[ipc->cycles][inclusive];
            counts.samples[ipc->instructions] = gathered_in(&instructions->rows[i], inclusive);
            counts.samples[ipc->cycles] = gathered_in(&cycles->rows[i], inclusive);
            counted[cell][inclusive] = instructions_per_cycle(ipc, &counts);
        }
    return true;
}

bool counter_columns_fill(struct table *table, const struct view *view, const struct view_request *request,
                          struct error *err)
{
    const struct run *run = &request->selection->profile->run;
    if (!find_counted_time(table) || run->counter_count == 0)
        return true;
    size_t cells = run->counter_count + 1;
    table->counted = allocate(table->row_count * cells, sizeof *table->counted);
    for (size_t i = 0; i < table->row_count; i++)
        table->rows[i].counted = (const double(*)[2]) & table->counted[i * cells];
    for (uint32_t counter = 0; counter < run->counter_count; counter++) {
        SCOPED(destroy_table) struct table *same = gather(table, view, *request, counter, false, err);
        if (!same)
            return false;
        table->count_totals[counter] = (double)same->total.gathered;
        for (size_t i = 0; i < table->row_count; i++)
            for (size_t inclusive = 0; inclusive < 2; inclusive++)
                table->counted[i * cells + counter][inclusive] =
                    (double)gathered_in(&same->rows[i], inclusive);
    }
    struct ipc_counters ipc;
    return !ipc_counters_find(run, &ipc) || fill_ipc(table, view, request, &ipc, err);
}
