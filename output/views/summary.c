#include "output/views/summary.h"

#include "aggregate/counters.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "output/view.h"

#include <math.h>
#include <string.h>

enum { SECONDS, COUNT, TEXT };

static const struct column columns[] = {
    {.key = "share", .heading = "wall time", .kind = COLUMN_EXCLUSIVE, .audience = FOR_PEOPLE},
    {.key = "name", .heading = "spent", .kind = COLUMN_NAME},
    {.key = "time_s", .kind = COLUMN_SECONDS, .cell = SECONDS, .audience = FOR_PROGRAMS},
    {.key = "count", .kind = COLUMN_COUNT, .cell = COUNT, .audience = FOR_PROGRAMS},
    {.key = "text", .kind = COLUMN_TEXT, .cell = TEXT, .audience = FOR_PROGRAMS},
    {0},
};

/* A kind of time. Together they make up the wall time. */
struct time_part {
    const char *key, *words;
    uint64_t ns;
};

enum { CPU_PARTS = 2, PART_COUNT = CPU_PARTS + STATE_COUNT - STATE_RUNNABLE };

static void list_parts(struct time_part *parts, const struct summary *summary)
{
    *parts++ = (struct time_part){"user", "running, in user code", summary->user_ns};
    *parts++ = (struct time_part){"system", "running, in the system", summary->system_ns};
    for (enum state state = STATE_RUNNABLE; state < STATE_COUNT; state++)
        *parts++ = (struct time_part){state_name(state), state_description(state), summary->wait_ns[state]};
}

static int compare_parts(const void *left, const void *right)
{
    return COMPARE(((const struct time_part *)right)->ns, ((const struct time_part *)left)->ns);
}

const char *summary_process(struct table *table, const struct profile_process *process)
{
    return process->pid ? table_text(table, "%s (pid %d)", process->name, process->pid) : process->name;
}

static const char *name_target(struct table *table, const struct profile *profile,
                               const struct summary *summary)
{
    uint32_t first = summary->first_process == NO_ID ? 0 : summary->first_process;
    if (first >= profile->process_count ||
        (summary->first_process == NO_ID && !profile->processes[first].pid))
        return profile->run.launched ? "a command that ended at once" : "no process";
    const char *text = summary_process(table, &profile->processes[first]);
    uint32_t more = (uint32_t)excess(summary->process_count, 1);
    return more ? table_text(table, "%s and %s%u more process%s", text,
                             summary->merges_processes ? "at least " : "", more, more > 1 ? "es" : "")
                : text;
}

const char *summary_target(struct table *table, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    if (profile->repetition_count > 1)
        return table_text(table, "%u runs of %s", profile->repetition_count,
                          profile->process_count ? profile->processes->name : "no process");
    struct summary summary = summary_of(selection);
    return name_target(table, profile, &summary);
}

static void title_run(struct table *table, const struct selection *selection, const struct summary *summary)
{
    const struct run *run = &selection->profile->run;
    const char *span = table_text(table, "%s", figure_seconds((double)run->duration_ns).text);
    if (selection->duration_ns != run->duration_ns)
        span = table_text(table, "%s of %s", figure_seconds((double)selection->duration_ns).text, span);
    table_title(table, "Target   %s, %s at %s Hz", name_target(table, selection->profile, summary), span,
                figure_count(run->rate_hz).text);
    for (size_t i = 0; i < run->label_count; i++)
        table_title(table, "Label    %s", run->labels[i]);
}

static const char *name_threads(struct table *table, const struct summary *summary)
{
    uint32_t count = summary->thread_count, idle = summary->idle_thread_count;
    if (idle == 0)
        return table_text(table, "%s thread%s", figure_count(count).text, plural(count));
    if (idle == count)
        return table_text(table, "%s idle thread%s", figure_count(count).text, plural(count));
    return table_text(table, "%s threads (%s idle)", figure_count(count).text, figure_count(idle).text);
}

static void title_total(struct table *table, const struct selection *selection, const struct summary *summary)
{
    const struct weight *total = &selection->total;
    double cores = (double)total->cpu_ns / (double)MAX(selection->duration_ns, 1);
    table_title(table, "Total    %s wall in %s, %s CPU (%.2f cores)",
                figure_seconds((double)total->wall_ns).text, name_threads(table, summary),
                figure_seconds((double)total->cpu_ns).text, cores);
}

/* "Counts   1.23G cycles, 2.46G instructions; 2.00 instructions per cycle" */
static void title_counts(struct table *table, const struct selection *selection)
{
    const struct run *run = &selection->profile->run;
    const char *list = "";
    for (size_t i = 0; i < run->counter_count; i++)
        list =
            table_text(table, "%s%s%s %s%s", list, i ? ", " : "",
                       figure_events((double)selection->count_totals.events[i]).text, run->counters[i].name,
                       run->counters[i].is_partial ? " (not in all recordings)" : "");
    struct ipc_counters ipc;
    double ratio =
        ipc_counters_find(run, &ipc) ? instructions_per_cycle(&ipc, &selection->count_totals) : NAN;
    if (!isnan(ratio))
        list = table_text(table, "%s; %s instructions per cycle", list, figure_ratio(ratio).text);
    if (*list)
        table_title(table, "Counts   %s", list);
}

static void title_events(struct table *table, const struct selection *selection,
                         const struct summary *summary)
{
    title_counts(table, selection);
    if (summary->spin_ns > 0)
        table_title(table, "Spinning %s, %s of the CPU time, in spin locks and other busy waits",
                    figure_seconds((double)summary->spin_ns).text,
                    figure_percent((double)summary->spin_ns, (double)selection->total.cpu_ns).text);
    uint64_t faults = summary->minor_faults + summary->major_faults;
    uint64_t switches = summary->voluntary_switches + summary->involuntary_switches;
    if (faults + switches > 0)
        table_title(
            table, "Events   %s page fault%s (%s major), %s context switch%s (%s involuntary)%s%s",
            figure_count(faults).text, plural(faults), figure_count(summary->major_faults).text,
            figure_count(switches).text, switches == 1 ? "" : "es",
            figure_count(summary->involuntary_switches).text,
            selection->duration_ns != selection->profile->run.duration_ns ? " in the whole run" : "",
            summary->unmet_cpu_ns > selection->total.cpu_ns / 20 ? ", without threads that no tick met" : "");
}

/* "On-CPU   70.1% (60.0% user, 10.1% system)" and "Off-CPU  29.9% (20.0% poll, 9.9% lock)" */
static void title_shares(struct table *table, const struct selection *selection)
{
    struct summary summary = summary_of(selection);
    double wall_ns = (double)selection->total.wall_ns, cpu_ns = (double)selection->total.cpu_ns;
    struct time_part parts[PART_COUNT], *waits = &parts[CPU_PARTS];
    list_parts(parts, &summary);
    if (!summary.is_split_known)
        table_title(table, "On-CPU   %s", figure_percent(cpu_ns, wall_ns).text);
    else if (cpu_ns > 0)
        table_title(table, "On-CPU   %s (%s user, %s system)", figure_percent(cpu_ns, wall_ns).text,
                    figure_percent((double)summary.user_ns, wall_ns).text,
                    figure_percent((double)summary.system_ns, wall_ns).text);

    waits[0].key = "waiting for a CPU";
    sort(waits, PART_COUNT - CPU_PARTS, sizeof *waits, compare_parts);
    const char *list = "";
    for (size_t i = 0; i < PART_COUNT - CPU_PARTS && waits[i].ns > 0; i++)
        list = table_text(table, "%s%s%s %s", list, i ? ", " : "",
                          figure_percent((double)waits[i].ns, wall_ns).text, waits[i].key);
    if (*list)
        table_title(table, "Off-CPU  %s (%s)", figure_percent(wall_ns - cpu_ns, wall_ns).text, list);
}

/* Only where some threads worked and some were idle. Returns whether that is so. */
static bool title_active(struct table *table, const struct selection *selection,
                         const struct selection *active, const struct summary *summary, const char *remark)
{
    uint32_t ran = summary->thread_count - summary->idle_thread_count;
    if (ran == 0 || !weight_has_time(&active->total) || active->entry_count == selection->entry_count)
        return false;
    table_title(table, "Active   %s wall in the %s that worked; %s",
                figure_seconds((double)active->total.wall_ns).text,
                ran == 1 ? "one thread" : table_text(table, "%s threads", figure_count(ran).text), remark);
    return true;
}

static void title_runtime_waits(struct table *table, const struct summary *summary)
{
    if (summary->wait_ns[STATE_GIL] > 0)
        table_title(table, "GIL      %s of waiting; `--view gil` shows which functions held it",
                    figure_seconds((double)summary->wait_ns[STATE_GIL]).text);
    if (summary->wait_ns[STATE_SAFEPOINT] > 0)
        table_title(table,
                    "JVM      %s of waiting for safepoints and collections; `--state safepoint` shows where",
                    figure_seconds((double)summary->wait_ns[STATE_SAFEPOINT]).text);
}

struct table *summary_brief(const struct selection *selection, const struct selection *active)
{
    struct table *table = table_create(NULL, &selection->total);
    struct summary summary = summary_of(selection);
    title_run(table, selection, &summary);
    title_total(table, selection, &summary);
    title_active(table, selection, active, &summary, "the shares below are of this");
    title_shares(table, weight_has_time(&active->total) ? active : selection);
    title_runtime_waits(table, &summary);
    title_events(table, selection, &summary);
    return table;
}

static void title_origin(struct table *table, const struct profile *profile, const struct summary *summary)
{
    const struct run *run = &profile->run;
    if (summary->first_process != NO_ID && *profile->processes[summary->first_process].command_line)
        table_title(table, "Command  %s", profile->processes[summary->first_process].command_line);
    char date[64] = "";
    struct tm fields;
    time_t start = (time_t)(run->start_realtime_ns / NS_PER_S);
    if (start && localtime_r(&start, &fields) && strftime(date, sizeof date, "%F %T %Z", &fields))
        table_title(table, "Started  %s%s%s", date, *run->host ? " on " : "", run->host);
    if (*run->invocation)
        table_title(table, "By       %s", run->invocation);
}

char *summary_truncation(const struct stack_quality *quality)
{
    struct figure cpu = figure_percent((double)quality->truncated.cpu_ns, (double)quality->with_stack.cpu_ns);
    struct figure wall =
        figure_percent((double)quality->truncated.wall_ns, (double)quality->with_stack.wall_ns);
    if (quality->with_stack.cpu_ns == 0 || strcmp(cpu.text, wall.text) == 0)
        return text_format("%s truncated", wall.text);
    return text_format("%s truncated by CPU time (%s by wall time)", cpu.text, wall.text);
}

static void title_sampling(struct table *table, const struct profile *profile)
{
    const struct run *run = &profile->run;
    struct stack_quality quality = stack_quality_of(profile);
    SCOPED(free_memory) char *truncation = summary_truncation(&quality);
    table_title(table, "Samples  %s, %s; %s tick%s missed%s", figure_count(quality.samples).text, truncation,
                figure_count(run->missed_ticks).text, plural(run->missed_ticks),
                run->slowed ? ", some to spare the target" : "");
    if (run->lost_samples + run->throttlings > 0)
        table_title(table, "Perf     %s sample%s lost; throttled %s time%s",
                    figure_count(run->lost_samples).text, plural(run->lost_samples),
                    figure_count(run->throttlings).text, plural(run->throttlings));
    if (run->stops > 0)
        table_title(table, "Stops    %s, %.0f us each, %s mode; calls: %s repaired, %s disturbed",
                    figure_count(run->stops).text, (double)run->pause_ns / (double)run->stops / 1e3,
                    run_mode_name(run), figure_count(run->repaired_calls).text,
                    figure_count(run->disturbed_calls).text);
}

static void fill_for_people(struct table *table, const struct selection *selection,
                            const struct summary *summary)
{
    title_run(table, selection, summary);
    title_origin(table, selection->profile, summary);
    title_total(table, selection, summary);
    struct selection *active = selection_without_idle(selection);
    if (title_active(table, selection, active, summary, "On-CPU and Off-CPU are shares of this"))
        title_shares(table, active);
    selection_destroy(active);
    title_runtime_waits(table, summary);
    title_events(table, selection, summary);
    title_sampling(table, selection->profile);
    table_title(table, "%s", "");

    struct time_part parts[PART_COUNT];
    list_parts(parts, summary);
    if (!summary->is_split_known) {
        parts[0] = (struct time_part){.words = "running (user or system: ?)", .ns = selection->total.cpu_ns};
        parts[1].ns = 0;
    }
    for (size_t i = 0; i < PART_COUNT; i++)
        if (parts[i].ns > 0)
            table_add(table, &(struct row){.name = parts[i].words, .sum.exclusive.wall_ns = parts[i].ns});
}

static void add_fact(struct table *table, const char *name, double ns, double count, const char *text)
{
    table_add(table,
              &(struct row){.name = name,
                            .cells = {[SECONDS].number = ns, [COUNT].number = count, [TEXT].text = text}});
}

static void fill_for_programs(struct table *table, const struct selection *selection,
                              const struct summary *summary)
{
    struct time_part parts[PART_COUNT];
    list_parts(parts, summary);
    add_fact(table, "duration", (double)selection->duration_ns, NAN, NULL);
    add_fact(table, "wall", (double)selection->total.wall_ns, NAN, NULL);
    add_fact(table, "cpu", (double)selection->total.cpu_ns, NAN, NULL);
    for (size_t i = 0; i < PART_COUNT; i++)
        add_fact(table, parts[i].key, i < CPU_PARTS && !summary->is_split_known ? NAN : (double)parts[i].ns,
                 NAN, NULL);
    add_fact(table, "spinning", (double)summary->spin_ns, NAN, NULL);
    add_fact(table, "samples", NAN, (double)selection->total.samples, NULL);
    add_fact(table, "processes", NAN, summary->process_count, NULL);
    add_fact(table, "threads", NAN, summary->thread_count, NULL);
    add_fact(table, "idle_threads", NAN, summary->idle_thread_count, NULL);
    add_fact(table, "minor_faults", NAN, (double)summary->minor_faults, NULL);
    add_fact(table, "major_faults", NAN, (double)summary->major_faults, NULL);
    add_fact(table, "voluntary_switches", NAN, (double)summary->voluntary_switches, NULL);
    add_fact(table, "involuntary_switches", NAN, (double)summary->involuntary_switches, NULL);
    for (size_t i = 0; i < selection->profile->run.counter_count; i++)
        add_fact(table, selection->profile->run.counters[i].name, NAN,
                 (double)selection->count_totals.events[i], NULL);
    if (*selection->profile->run.verdict)
        add_fact(table, "verdict", NAN, NAN, selection->profile->run.verdict);
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    struct summary summary = summary_of(request->selection);
    (request->for_people ? fill_for_people : fill_for_programs)(table, request->selection, &summary);
    table->lacks_split = !summary.is_split_known;
    table->ordered = table->limited = true;
    return true;
}

const struct view summary_view = {
    .name = "summary",
    .description = "the run, and its time split into user, system and each kind of wait",
    .columns = columns,
    .fill = fill,
};
