#include "cli/run_messages.h"

#include "aggregate/selection/interpreter_frames.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text_stream.h"
#include "cli/message.h"
#include "output/views/summary.h"
#include "symbols/read_error.h"

enum { MOST_NAMED = 3, BUSY_MODULE_PERCENT = 1 };

static void print_quality(const struct profile *profile)
{
    const struct run *run = &profile->run;
    struct stack_quality quality = stack_quality_of(profile);
    SCOPED(free_memory) char *truncation = summary_truncation(&quality);
    char pause[80] = "no thread was paused";
    if (run->stops)
        snprintf(pause, sizeof pause, "%s stop%s with a mean pause of %.0f us", figure_count(run->stops).text,
                 plural(run->stops), (double)run->pause_ns / (double)run->stops / 1e3);
    message("%s sample%s in %s, %s, %s tick%s missed, %s", figure_count(quality.samples).text,
            plural(quality.samples), figure_seconds((double)run->duration_ns).text, truncation,
            figure_count(run->missed_ticks).text, plural(run->missed_ticks), pause);
}

static void print_cautions(const struct run *run)
{
    if (run->slowed)
        message("slowed down to about %.0f Hz to spare the target; the times are still right",
                (double)excess(run->ticks, run->missed_ticks) / ns_to_seconds(MAX(run->duration_ns, 1)));
    if (run->disturbed_calls)
        message("%s of the target's system calls may have ended early because of a stop, beyond repair",
                figure_count(run->disturbed_calls).text);
    if (run->stops && run->mode == RUN_PINNED)
        message(
            "could not get a CPU at once, so short bursts of work are placed less exactly; CAP_SYS_NICE or "
            "Linux 6.12 would help");
}

static void print_methods(const struct profile *profile)
{
    const struct run *run = &profile->run;
    uint32_t by_perf = 0;
    for (uint32_t id = 0; id < profile->thread_count; id++)
        by_perf += (profile->threads[id].methods & SAMPLED_BY_PERF) != 0;
    if (by_perf && run->mode != RUN_NO_STOP)
        message("perf events sampled %s thread%s that stops could disturb or misplace; --view threads shows "
                "which",
                figure_count(by_perf).text, plural(by_perf));
    if (run->lost_samples)
        message("%s sample%s of perf events could not be read in time; the totals are still right",
                figure_count(run->lost_samples).text, plural(run->lost_samples));
    if (run->throttlings)
        message("the kernel throttled perf events %s time%s (kernel.perf_event_max_sample_rate); the totals "
                "are still right",
                figure_count(run->throttlings).text, plural(run->throttlings));
}

static bool any_thread_ran(const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->thread_count; id++)
        if (profile->threads[id].ran && profile->threads[id].tid)
            return true;
    return false;
}

/* By module: the time that has one of its nameless functions on its stack. One more item holds
 * all the time. Idle threads count only where there are no others, as in the table. */
static struct weight *weigh_nameless(const struct profile *profile)
{
    struct weight *weights = allocate(profile->module_count + 1, sizeof *weights);
    bool skips_idle = any_thread_ran(profile), has_interpreter = profile_has_interpreter(profile);
    SCOPED(free_memory)
    const struct tally **counted = allocate(profile->module_count, sizeof(struct tally *));
    for (const struct tally *tally = profile->tallies; tally < profile->tallies + profile->tally_count;
         tally++) {
        const struct stack *stack = &profile->stacks[tally->stack];
        if (skips_idle && !profile->threads[tally->thread].ran)
            continue;
        weight_add(&weights[profile->module_count], &tally->weight);
        SCOPED(free_memory) bool *hidden = has_interpreter ? find_interpreter_frames(profile, stack) : NULL;
        for (uint32_t i = 0; i < stack->depth; i++) {
            const struct location *location = &profile->locations[stack->locations[i]];
            if (location->module != NO_ID && !(hidden && hidden[i]) && counted[location->module] != tally &&
                !profile->functions[location->places[location->place_count - 1].function].named) {
                weight_add(&weights[location->module], &tally->weight);
                counted[location->module] = tally;
            }
        }
    }
    return weights;
}

static void print_missing_symbols(const struct profile *profile)
{
    SCOPED(free_memory) struct weight *weights = weigh_nameless(profile);
    for (int named = 0; named < MOST_NAMED; named++) {
        uint32_t busiest = NO_ID;
        double most = BUSY_MODULE_PERCENT / 100.0;
        for (uint32_t id = 0; id < profile->module_count; id++) {
            double importance = weight_importance(&weights[id], &weights[profile->module_count]);
            if (*profile->modules[id].advice && importance > most) {
                busiest = id;
                most = importance;
            }
        }
        if (busiest == NO_ID)
            return;
        if (!advice_is_read_error(profile->modules[busiest].advice))
            message("%s lacks symbols: %s", profile->modules[busiest].name, profile->modules[busiest].advice);
        weights[busiest] = (struct weight){0};
    }
}

static void print_unreadable(const struct profile *profile)
{
    uint32_t count = 0;
    for (uint32_t id = 0; id < profile->module_count; id++)
        if (advice_is_read_error(profile->modules[id].advice) && count++ < MOST_NAMED)
            message("%s", profile->modules[id].advice);
    if (count > MOST_NAMED)
        message("parts of %u more modules cannot be read", count - MOST_NAMED);
}

static int busiest_first(const void *a, const void *b)
{
    return COMPARE(((const struct left_out_child *)b)->cpu_ns, ((const struct left_out_child *)a)->cpu_ns);
}

static void print_left_out(const struct session *session)
{
    uint32_t count = session->left_out_count;
    SCOPED(free_memory)
    struct left_out_child *children = duplicate(session->left_out, count * sizeof *children);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    sort(children, count, sizeof *children, busiest_first);
    for (uint32_t i = 0; i < MIN(count, MOST_NAMED); i++)
        fprintf(out, "%s%s (pid %d, %s of CPU)", i ? ", " : "", children[i].name, children[i].pid,
                figure_seconds((double)children[i].cpu_ns).text);
    if (count > MOST_NAMED)
        fprintf(out, " and %u more", count - MOST_NAMED);
    SCOPED(free_memory) char *list = text_stream_close(&stream);
    if (count > 0)
        message("busy children were left out: %s; --children includes them", list);
}

void print_missing_stacks(const struct session *session)
{
    static const struct {
        enum gap gap;
        const char *text;
    } causes[] = {
        {GAP_SYSCALL_FILE,
         "some blocked threads have no stack, since a stop could end their calls or is not allowed; "
         "CAP_DAC_READ_SEARCH would show them without one"},
        {GAP_REMOTE_STOPS, "could not sample from the target's own CPU, so time just after system calls is "
                           "[unsampled] or placed less exactly; CAP_PERFMON would help"},
        {GAP_ONLY_REMOTE_STOPS,
         "could not sample from the target's own CPU, so time just after system calls is "
         "[unsampled] or placed less exactly; no perf event can replace a stop for Python or a deep stack"},
        {GAP_OFTEN_WOKEN,
         "a thread wakes thousands of times a second, so stops place its CPU time in and near its "
         "waits less exactly; CAP_PERFMON would help"},
        {GAP_CUT_THREAD, "some CPU time is [unsampled], since a stop could disturb that thread; CAP_PERFMON "
                         "would sample it without one"},
        {GAP_PYTHON_WITHOUT_STOP,
         "running threads' Python frames are missing where perf events sampled them, "
         "since only a stop can read those; the interpreter's own frames are shown"},
        {GAP_PYTHON_VERSION,
         "Python frames are missing, since the interpreter is no release of CPython 3.8 to 3.14"},
        {GAP_JAVA_VERSION, "Java frames are missing, since the JVM is no HotSpot of JDK 8 to 25"},
        {GAP_KERNEL_TIME, "perf events may see only user code, so time in the kernel is [unsampled] and its "
                          "events are not counted; CAP_PERFMON would help"},
        {GAP_LOCKED_MEMORY, "too little memory may be locked for perf events, so some stacks are [unsampled] "
                            "or truncated; raise `ulimit -l`, or run with CAP_IPC_LOCK"},
        {GAP_DESCRIPTORS, "too many open files for perf events, so some threads are [unsampled] or not "
                          "counted; raise the hard limit of `ulimit -n`"},
        {GAP_EVENT_REMOVED, "some CPU time is [unsampled], since the kernel allows no perf event in a "
                            "program that has gained privileges"},
        {GAP_KERNEL_STACK,
         "blocked threads have at most their innermost kernel frame; CAP_SYS_ADMIN would show all"},
    };
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (session->checkpoint.gaps & causes[i].gap)
            message("%s", causes[i].text);
}

void print_run_messages(const struct session *session, const struct profile *profile)
{
    print_quality(profile);
    print_cautions(&profile->run);
    print_methods(profile);
    print_missing_stacks(session);
    print_missing_symbols(profile);
    print_unreadable(profile);
    print_left_out(session);
}

/* "a, b, c and 4 more files", or "" where no module has that trouble. */
static char *list_modules(const struct session *session, enum module_trouble trouble)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    uint32_t count = 0;
    for (uint32_t id = 0; id < session->module_count; id++)
        if (session->modules[id].trouble == trouble && count++ < MOST_NAMED)
            fprintf(out, "%s%s", count > 1 ? ", " : "", session->modules[id].path);
    if (count > MOST_NAMED)
        fprintf(out, " and %u more", count - MOST_NAMED);
    return text_stream_close(&stream);
}

static void print_cut(const struct session *session, enum module_trouble trouble, const char *cause)
{
    SCOPED(free_memory) char *list = list_modules(session, trouble);
    if (*list)
        message("stacks through %s may be truncated: %s", list, cause);
}

void print_module_troubles(const struct session *session)
{
    print_cut(session, TROUBLE_CRASH, "reading the unwind tables crashed");
    print_cut(session, TROUBLE_SLOW, "reading the unwind tables took too long, as on a hung file system");
    print_cut(session, TROUBLE_NO_WORKER,
              "no process could be started to read unwind tables; see `ulimit -u`");
    uint32_t unopened = 0;
    for (uint32_t id = 0; id < session->module_count; id++)
        unopened += session->modules[id].trouble == TROUBLE_NO_DESCRIPTOR;
    if (unopened)
        message("too many open files: %u of the programs and libraries may lack names or callers; raise the "
                "hard limit of `ulimit -n`",
                unopened);
}
