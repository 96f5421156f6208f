#include "aggregate/recent_samples.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/kill_command.h"
#include "cli/message.h"
#include "cli/run_finish.h"
#include "cli/run_messages.h"
#include "cli/watch/file_writer.h"
#include "cli/watch/incident_text.h"
#include "cli/watch/triggers.h"
#include "output/figures.h"

/* A checkpoint wakes us more often than the first. */
#define LONGEST_STEP_NS NS_PER_S
#define WRITING_STEP_NS (20 * NS_PER_MS)
/* More than reading two clocks can explain. */
#define CLOCK_STEP_NS (500 * NS_PER_MS)

struct watch {
    const struct options *options;
    struct live_run *run;
    const struct session *session;
    struct recent_samples recent;
    struct triggers triggers;
    struct file_writer *writer;
    struct line_printer lines, messages;
    uint64_t keep_ns;
    uint64_t clock_ns; /* the Unix time of the run's start; 0 until it is needed */
    unsigned told_gaps;
};

static void watch_clear(struct watch *watch)
{
    if (watch->run)
        run_destroy(watch->run);
    recent_clear(&watch->recent);
    triggers_clear(&watch->triggers);
    file_writer_destroy(watch->writer);
}

/* It changes only when the clock has been set or the machine has slept, so that spans meet exactly. */
static uint64_t start_clock_ns(struct watch *watch)
{
    uint64_t clock = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - watch->session->start_monotonic_ns);
    watch->clock_ns = watch->clock_ns ?: watch->session->start_realtime_ns;
    if (MAX(clock, watch->clock_ns) - MIN(clock, watch->clock_ns) > CLOCK_STEP_NS)
        watch->clock_ns = clock;
    return watch->clock_ns;
}

static void write_incident(struct watch *watch)
{
    const struct incident *incident = &watch->triggers.incident;
    struct file_request request = {
        .profile = run_profile(watch->run),
        .slices = watch->recent.slices,
        .slice_count = watch->recent.slice_count,
        .clock_ns = start_clock_ns(watch),
        .time_ns = incident->time_ns,
        .process_name = incident->process_name,
        .trigger = trigger_name(incident->trigger),
    };
    SCOPED(incident_text_clear)
    struct incident_text text = incident_describe(incident, &watch->triggers.dump, request.clock_ns,
                                                  slice_start_ns(request.slices[0]));
    request.reason = text.reasons;
    request.verdict = text.verdict;
    request.dump = text.dump;
    if (incident->stalled_tid)
        suspects_add_cause(&watch->triggers.dump.suspects, incident->stalled_tid);
    request.suspects = watch->triggers.dump.suspects;
    file_writer_start(watch->writer, &request);
    triggers_close_incident(&watch->triggers);
}

static void write_span(struct watch *watch)
{
    const struct options *options = watch->options;
    struct file_request request = {
        .profile = run_profile(watch->run),
        .slices = &watch->recent.span,
        .slice_count = 1,
        .clock_ns = start_clock_ns(watch),
        .time_ns = slice_start_ns(watch->recent.span),
        .format = options->format ? format_named(options->format) : NULL,
        .process_name = main_processes_name(&watch->triggers.processes, watch->session),
        .trigger = "span",
    };
    struct figure length = figure_seconds((double)(request.profile->run.duration_ns - request.time_ns));
    SCOPED(free_memory) char *reason = text_format("span: %s", length.text);
    request.reason = options->quiet ? NULL : reason;
    /* While a service is down there is nothing to write. */
    if (!slice_is_empty(watch->recent.span))
        file_writer_start(watch->writer, &request);
    recent_begin_span(&watch->recent, request.profile);
}

/* After Ctrl-Z, the checkpoints of many spans come at once. Those that cannot be written yet become one. */
static bool span_is_due(const struct watch *watch, uint64_t now_ns)
{
    uint64_t every_ns = watch->options->watch.every_ns;
    bool is_behind = monotonic_ns() > watch->session->start_monotonic_ns + now_ns + every_ns;
    return every_ns && now_ns / every_ns > slice_start_ns(watch->recent.span) / every_ns &&
           !(is_behind && file_writer_is_busy(watch->writer));
}

/* Only now is every thread's time in the profile, so this is where files begin and end. */
static void on_checkpoint(void *context)
{
    struct watch *watch = context;
    const struct incident *incident = &watch->triggers.incident;
    uint64_t now_ns = watch->session->checkpoint.time_ns;
    if (watch->session->checkpoint.final)
        return;
    if (incident_is_due(incident, now_ns))
        write_incident(watch);
    if (span_is_due(watch, now_ns))
        write_span(watch);
    recent_forget_before(&watch->recent, run_unnamed_profile(watch->run),
                         excess(incident->is_open ? incident->time_ns : now_ns, watch->keep_ns));
    if (recent_should_compact(&watch->recent))
        run_compact(watch->run, &watch->recent);
    if (watch->told_gaps != watch->session->checkpoint.gaps && !watch->options->quiet)
        print_missing_stacks(watch->session);
    watch->told_gaps = watch->session->checkpoint.gaps;
}

static void on_sample(void *watch, const struct sample *sample)
{
    recent_add(&((struct watch *)watch)->recent, sample);
}

static void on_observed(void *context, uint32_t thread)
{
    struct watch *watch = context;
    triggers_observe(&watch->triggers, watch->session, thread);
}

static void on_thread_ended(void *watch, uint32_t thread)
{
    triggers_end_thread(&((struct watch *)watch)->triggers, thread);
}

static void on_process_began(void *context, uint32_t id)
{
    struct watch *watch = context;
    const struct session_process *process = &watch->session->processes[id];
    if (main_processes_add(&watch->triggers.processes, watch->session, id, watch->options) &&
        !watch->options->quiet)
        message("watching process %d (%s); `kill -USR1 %d` writes a recording", process->pid, process->name,
                getpid());
}

static void on_process_ended(void *context, uint32_t process)
{
    struct watch *watch = context;
    triggers_end_process(&watch->triggers, watch->session, process);
}

static void on_refused(void *watch, const struct error *err)
{
    (void)watch;
    message_error(err);
}

static bool start(struct watch *watch, struct error *err)
{
    const struct options *options = watch->options;
    struct run_request request = {
        .options = options,
        .sampling = options->sampling,
        .keep_archive = true,
        .listener = {on_observed, on_thread_ended, on_process_began, on_process_ended,
                     .checkpoint = on_checkpoint, .context = watch, .refused = on_refused},
        .receive = on_sample,
    };
    request.sampling.is_endless = true;
    request.sampling.keep_ns = options->watch.keep_ns;
    request.sampling.reports_at_once = options->watch.stall_ns > 0;
    request.sampling.followed_name = options->name;
    request.sampling.span_ns = options->watch.every_ns;
    if (!triggers_begin(&watch->triggers, options, err) ||
        !(watch->writer = file_writer_create(options, &watch->lines, err)) ||
        !(watch->run = run_start(&request, err)))
        return false;
    watch->session = run_session(watch->run);
    /* A stall's file holds its start. */
    watch->keep_ns =
        MAX(options->watch.keep_ns, options->watch.stall_ns ? options->watch.stall_ns + NS_PER_S : 0);
    watch->recent =
        recent_begin(run_unnamed_profile(watch->run), watch->keep_ns, options->watch.every_ns > 0);
    return true;
}

static void sample(struct watch *watch)
{
    for (uint64_t step_ns = 0; run_step(watch->run, (int)((step_ns + NS_PER_MS - 1) / NS_PER_MS));) {
        step_ns = triggers_check(&watch->triggers, watch->session);
        bool is_writing = file_writer_serve(watch->writer);
        step_ns = MIN(step_ns, is_writing ? WRITING_STEP_NS : LONGEST_STEP_NS);
    }
}

static int finish(struct watch *watch)
{
    const struct session *session = watch->session;
    triggers_check(&watch->triggers, session);
    triggers_note_death(&watch->triggers, session);
    if (watch->triggers.incident.is_open)
        write_incident(watch);
    if (watch->recent.span)
        write_span(watch);
    int status = file_writer_finish(watch->writer) ? EXIT_SUCCESS : EXIT_FAILURE;
    print_module_troubles(session);
    if (session->checkpoint.disturbed_calls)
        message("stops may have disturbed %s of the target's system calls; --view summary shows how many in "
                "each file",
                figure_count(session->checkpoint.disturbed_calls).text);
    return session->trouble.message[0] ? message_error(&session->trouble) : status;
}

static void print_message(void *printer, const char *line)
{
    line_printer_add(printer, line);
}

/* After the sampler has been forked, since it starts threads. */
static void begin_printing(struct watch *watch)
{
    line_printer_start(&watch->lines);
    line_printer_start(&watch->messages);
    message_divert(print_message, &watch->messages);
}

static void end_printing(struct watch *watch)
{
    size_t dropped_count = line_printer_finish(&watch->lines) + line_printer_finish(&watch->messages);
    message_divert(NULL, NULL);
    if (dropped_count > 0)
        message("left out %zu line%s while the output was not being read", dropped_count,
                plural(dropped_count));
}

int watch_command(const struct options *options)
{
    struct error err;
    SCOPED(watch_clear)
    struct watch watch = {.options = options, .lines.fd = STDOUT_FILENO, .messages.fd = STDERR_FILENO};
    if (!start(&watch, &err))
        return message_error(&err);
    begin_printing(&watch);
    sample(&watch);
    int status = finish(&watch);
    bool leaves_command = options->sampling.command && !(options->kill && kill_command(watch.session));
    end_printing(&watch);
    return leaves_command ? await_command(watch.session) ?: status : status;
}
