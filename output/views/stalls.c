#include "aggregate/stalls.h"

#include "aggregate/recording.h"
#include "aggregate/selection/kernel_frames.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "output/view.h"
#include "output/views/lock_holders.h"

enum { DURATION, START, CLOCK, TID, CPU, STATE, STACK, USUAL_WAIT, PID, LOCK, HOLDER };
enum { STALLS_PER_THREAD = 10, FRAMES_FOR_PEOPLE = 12 };
/* A wait for a lock explains a stall only if it is a tenth of it. */
enum { STALL_PER_LOCK_WAIT = 10 };

static const struct column columns[] = {
    {.key = "duration_s", .heading = "away for", .kind = COLUMN_SECONDS, .cell = DURATION},
    {.key = "cpu_s",
     .heading = "CPU time",
     .kind = COLUMN_SECONDS,
     .measure = MEASURE_CPU,
     .cell = CPU,
     .optional = true},
    {.key = "start_s", .heading = "from", .kind = COLUMN_SECONDS, .cell = START, .optional = true},
    {.key = "clock", .kind = COLUMN_TEXT, .cell = CLOCK},
    {.key = "pid", .kind = COLUMN_ID, .cell = PID, .audience = FOR_PROGRAMS},
    {.key = "tid", .kind = COLUMN_ID, .cell = TID},
    {.key = "name", .heading = "thread", .kind = COLUMN_NAME},
    {.key = "state", .heading = "mostly", .kind = COLUMN_TEXT, .cell = STATE},
    {.key = "usual_wait",
     .heading = "usual wait",
     .kind = COLUMN_TEXT,
     .cell = USUAL_WAIT,
     .elastic = true,
     .optional = true},
    {.key = "stack", .kind = COLUMN_TEXT, .cell = STACK, .audience = FOR_PROGRAMS},
    {.key = "lock", .kind = COLUMN_TEXT, .cell = LOCK, .audience = FOR_PROGRAMS},
    HOLDER_COLUMNS(HOLDER),
    {0},
};

/* People get the local time of day, to compare with a log. Programs get ISO 8601 in UTC. */
static const char *spell_clock(struct table *table, uint64_t clock_ns, bool for_people)
{
    time_t seconds = (time_t)(clock_ns / NS_PER_S);
    struct tm fields;
    char text[64] = "";
    if ((for_people ? localtime_r : gmtime_r)(&seconds, &fields))
        (void)strftime(text, sizeof text, for_people ? "%T" : "%FT%T", &fields);
    return table_text(table, "%s.%03u%s", text, (unsigned)(clock_ns % NS_PER_S / NS_PER_MS),
                      for_people ? "" : "Z");
}

static const char *name_at(const struct selection *selection, const struct path *path, uint32_t from_leaf)
{
    return selection->labels[path->steps[path->depth - 1 - from_leaf].label].name;
}

/* Leaf first. */
static const char *spell_stack(struct table *table, const struct selection *selection,
                               const struct path *path, size_t most_frames)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    for (uint32_t i = 0; i < path->depth && i <= most_frames; i++)
        fprintf(out, "%s%s", i ? " < " : "", i < most_frames ? name_at(selection, path, i) : "...");
    SCOPED(free_memory) char *text = text_stream_close(&stream);
    return table_text(table, "%s", text);
}

static void add_line(struct table *table, const char *line)
{
    table_add(table, &(struct row){.name = line, .style = ROW_HEADING});
}

static void add_lock(struct table *table, bool for_people, struct lock_holders *holders, size_t row,
                     const struct stall *stall)
{
    const struct lock_span *wait = &stall->longest_lock_wait;
    if (!wait->lock.name || wait->to_ns - wait->from_ns < stall->duration_ns / STALL_PER_LOCK_WAIT)
        return;
    SCOPED(holdings_clear)
    struct holdings holdings = lock_holdings(holders, wait->lock, stall->thread, wait->from_ns, wait->to_ns);
    table->rows[row].cells[LOCK].text = wait->lock.name;
    fill_holder_cells(holders, holdings.items, &table->rows[row].cells[HOLDER]);
    if (!for_people)
        return;
    add_line(table, table_text(table, "    waited  %s for %s, %s",
                               figure_seconds((double)(wait->to_ns - wait->from_ns)).text, wait->lock.name,
                               holdings.count ? "which was seen held for" : "whose holder was not seen"));
    for (size_t i = 0; i < holdings_worth_telling(&holdings); i++)
        add_line(table, table_text(table, "            %s by %s",
                                   figure_seconds((double)holdings.items[i].wall_ns).text,
                                   describe_holding(holders, &holdings.items[i])));
}

static void add_stall(struct table *table, const struct view_request *request, struct lock_holders *holders,
                      const struct stall *stall)
{
    const struct selection *selection = request->selection;
    const struct profile *profile = selection->profile;
    const struct profile_thread *thread = &profile->threads[stall->thread];
    struct path path = path_user_part(selection, &selection->paths[stall->path]),
                usual = path_user_part(selection, &selection->paths[stall->usual_path]);
    const char *stack =
        spell_stack(table, selection, &path, request->for_people ? FRAMES_FOR_PEOPLE : SIZE_MAX);
    struct row *row = table_add(table, &(struct row){.name = thread->name, .sum = sum_of(&stall->weight)});
    row->cells[DURATION].number = (double)stall->duration_ns;
    row->cells[CPU].number = (double)MIN(stall->weight.cpu_ns, stall->duration_ns);
    row->cells[START].number = (double)stall->time_ns;
    row->cells[CLOCK].text =
        spell_clock(table, profile_clock_ns(profile, stall->time_ns), request->for_people);
    row->cells[PID].number = profile->processes[thread->process].pid;
    row->cells[TID].number = thread->tid;
    row->cells[STATE].text = state_name(stall->state);
    row->cells[USUAL_WAIT].text = name_at(selection, &usual, 0);
    row->cells[STACK].text = stack;
    size_t id = table->row_count - 1;
    if (request->for_people)
        add_line(table, table_text(table, "    in  %s", stack));
    add_lock(table, request->for_people, holders, id, stall);
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    const struct report_options *options = request->options;
    table->ordered = table->limited = true;
    table->limit = STALLS_PER_THREAD;
    size_t limit = row_limit(table, options, request->for_people);
    SCOPED(stalls_clear) struct stalls found = {0};
    if (!stalls_find(&found, request->selection, options->limited ? limit : STALLS_PER_THREAD, err))
        return false;
    SCOPED(destroy_lock_holders)
    struct lock_holders *holders = lock_holders_create(table, request->selection, true, err);
    if (!holders)
        return false;

    for (size_t i = 0; i < MIN(found.count, limit); i++)
        add_stall(table, request, holders, &found.stalls[i]);
    table_title(table, "Stalls   the longest stretches that a thread spent away from its usual wait");
    if (found.count == 0)
        table_note(table, "No thread was seen to leave its usual wait.");
    else
        table_note(table,
                   "Lengths are good to about %s, and a shorter return to the wait can go unseen; "
                   "a higher --rate sees more.",
                   figure_seconds((double)run_period_ns(&request->selection->profile->run)).text);
    if (found.threads_without_wait > 0)
        table_note(table, "Left out: %s thread%s that never waited for work.",
                   figure_count(found.threads_without_wait).text, plural(found.threads_without_wait));
    return true;
}

const struct view stalls_view = {
    .name = "stalls",
    .description = "the longest stretches away from each thread's usual wait",
    .columns = columns,
    .fill = fill,
    .needs_samples = true,
};
