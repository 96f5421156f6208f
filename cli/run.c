#include "cli/run.h"

#include "aggregate/archive.h"
#include "aggregate/naming.h"
#include "aggregate/recording.h"
#include "aggregate/sample_file.h"
#include "attach/refusal.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/interrupt.h"
#include "cli/session_feed.h"
#include "diagnose/diagnosis.h"
#include "sampler/perf_events/perf_refusal.h"
#include "target/live/live_target.h"

#include <sys/utsname.h>

/* Time for naming at each checkpoint, twice a second, so that less is left for after the run. */
#define NAMING_NS (150 * NS_PER_MS)

enum { STEP_MS = 100 };

struct live_run {
    struct run_request request;
    struct session *session;
    struct profile *profile;
    struct session_feed feed;
    struct naming_queue naming;
    struct recorder *recorder;
    struct sample_file *sample_file;
    struct error recording_error;
    bool checkpoint_is_new, settled, complete;
};

/* Passes an event on to the request's listener. */
#define TELL(run, event, ...)                                                            \
    ((run)->request.listener.event                                                       \
         ? (run)->request.listener.event((run)->request.listener.context, ##__VA_ARGS__) \
         : (void)0)

static void on_observed(void *context, uint32_t thread)
{
    struct live_run *run = context;
    feed_observation(&run->feed, &run->session->threads[thread]);
    if (run->request.observed)
        run->request.observed(run->request.context, run->session, thread);
    TELL(run, observed, thread);
}

static void on_counted(void *context, const struct session_thread *thread)
{
    feed_observation(&((struct live_run *)context)->feed, thread);
}

static void on_thread_ended(void *context, uint32_t thread)
{
    struct live_run *run = context;
    feed_thread_end(&run->feed, thread);
    TELL(run, thread_ended, thread);
}

static void on_process_began(void *context, uint32_t process)
{
    struct live_run *run = context;
    feed_process_start(&run->feed, process);
    TELL(run, process_began, process);
}

static void on_process_ended(void *context, uint32_t process)
{
    struct live_run *run = context;
    feed_process_end(&run->feed, process);
    TELL(run, process_ended, process);
}

static void on_refused(void *context, const struct error *err)
{
    TELL((struct live_run *)context, refused, err);
}

static void on_module_replaced(void *context, uint32_t module)
{
    feed_module_replacement(&((struct live_run *)context)->feed, module);
}

static void on_module_closing(void *context, uint32_t module)
{
    struct live_run *run = context;
    feed_modules(&run->feed);
    naming_queue_finish_module(&run->naming, builder_module_id(run->feed.builder, module));
}

static void on_checkpoint(void *context)
{
    struct live_run *run = context;
    feed_checkpoint(&run->feed, run->session->checkpoint.final);
    run->checkpoint_is_new = true;
    TELL(run, checkpoint);
}

static void keep_sample(void *context, const struct sample *sample)
{
    struct live_run *run = context;
    if (run->recorder)
        recorder_add(run->recorder, sample);
    if (run->sample_file)
        sample_file_add(run->sample_file, sample);
    if (run->request.receive)
        run->request.receive(run->request.listener.context, sample);
}

static struct symbols *symbols_of(void *context, uint32_t module)
{
    struct live_run *run = context;
    uint32_t id = builder_module_number(run->feed.builder, module);
    return id == NO_ID || run->session->modules[id].is_closed ? NULL : run->session->modules[id].symbols;
}

static struct profile *new_profile(const struct run_request *request)
{
    const struct options *options = request->options;
    struct profile *profile = profile_create();
    struct utsname system;
    uname(&system);
    profile->run.rate_hz = request->sampling.rate_hz;
    profile->run.launched = request->sampling.command != NULL;
    profile->run.host = profile_text(profile, system.nodename);
    profile->run.invocation = profile_text(profile, options->invocation);
    profile->run.counter_count = request->sampling.counter_count;
    for (size_t i = 0; i < request->sampling.counter_count; i++)
        profile->run.counters[i].name = profile_text(profile, request->sampling.counters[i].name);
    for (size_t i = 0; i < options->label_count; i++)
        profile_add_label(profile, options->labels[i]);
    if (request->keep_archive || request->recording_path) {
        archive_attach(profile, options->archive_source);
        profile->archive->search =
            (struct source_search){options->report.source_dirs, options->report.source_dir_count};
    }
    return profile;
}

static bool open_sample_files(struct live_run *run, struct error *err)
{
    const struct run_request *request = &run->request;
    if (request->keep_samples && !(run->sample_file = sample_file_attach(run->profile, err)))
        return false;
    return !request->recording_path ||
           (run->recorder = recorder_create(request->recording_path, request->options->force, err));
}

struct live_run *run_start(const struct run_request *request, struct error *err)
{
    struct sampler_config sampling = request->sampling;
    SCOPED(free_memory) pid_t *pids = allocate(sampling.pid_count, sizeof *pids);
    for (size_t i = 0; i < sampling.pid_count; i++)
        if (!attach_check(sampling.pids[i], sampling.no_stop, &pids[i], err))
            return NULL;
    sampling.pids = pids;
    if ((sampling.command && !attach_check_launch(sampling.no_stop, err)) || !perf_check(&sampling, err))
        return NULL;

    struct live_run *run = NEW(struct live_run);
    struct session_listener listener = {
        on_observed, on_thread_ended, on_process_began,   on_process_ended, on_module_closing, on_checkpoint,
        run,         on_counted,      on_module_replaced, on_refused};
    run->request = *request;
    run->profile = new_profile(request);
    run->feed = (struct session_feed){.profile = run->profile,
                                      .builder = builder_create(run->profile, keep_sample, run)};
    run->feed.contexts =
        context_feed_create(run->profile, run->feed.builder, !sampling.prompt_first_tick, sampling.keep_ns);
    run->naming = (struct naming_queue){.profile = run->profile, .symbols_of = symbols_of, .context = run};
    if (open_sample_files(run, err))
        run->feed.session = run->session =
            session_start(&sampling, &request->options->symbols, &listener, err);
    if (!run->session) {
        run_destroy(run);
        return NULL;
    }
    interrupt_catch();
    return run;
}

void run_destroy(struct live_run *run)
{
    if (run->recorder)
        recorder_destroy(run->recorder);
    context_feed_destroy(run->feed.contexts);
    builder_destroy(run->feed.builder);
    naming_queue_clear(&run->naming);
    profile_destroy(run->profile);
    if (run->session)
        session_destroy(run->session);
    free(run);
}

static void catch_up(struct live_run *run)
{
    struct error err;
    run->checkpoint_is_new = false;
    /* A dump names only what it shows. */
    if (!run->request.sampling.prompt_first_tick)
        naming_queue_run(&run->naming, monotonic_ns() + NAMING_NS);
    if (run->recorder && !recorder_commit(run->recorder, run->profile, &err))
        run->recording_error = err;
}

bool run_step(struct live_run *run, int timeout_ms)
{
    if (interrupt_signal())
        session_request_stop(run->session);
    session_pump(run->session, interrupt_signal() ? MIN(timeout_ms, STEP_MS) : timeout_ms);
    if (!run->session->finished) {
        context_feed_examine(run->feed.contexts, run->session);
        if (run->checkpoint_is_new)
            catch_up(run);
        return true;
    }
    /* The sampler died, or got stuck, before its last checkpoint. */
    if (!run->session->checkpoint.final && !run->settled)
        feed_checkpoint(&run->feed, true);
    run->settled = true;
    return false;
}

void run_stop(struct live_run *run)
{
    session_request_stop(run->session);
    while (run_step(run, STEP_MS))
        continue;
}

const struct session *run_session(const struct live_run *run)
{
    return run->session;
}

const char *run_recording_error(const struct live_run *run)
{
    return run->recording_error.message[0] ? run->recording_error.message : NULL;
}

struct profile *run_profile(struct live_run *run)
{
    if (!run->complete)
        naming_queue_retry_jit(&run->naming, run->session->finished);
    run->complete = run->session->finished;
    naming_queue_run(&run->naming, UINT64_MAX);
    return run->profile;
}

const struct profile *run_unnamed_profile(const struct live_run *run)
{
    return run->profile;
}

void run_compact(struct live_run *run, struct recent_samples *recent)
{
    recent_compact(recent, run->profile, run->feed.builder);
    naming_queue_clear(&run->naming);
}

void run_look_for_hang(struct live_run *run)
{
    struct target *target = live_target_create();
    SCOPED(suspects_clear) struct suspects suspects = {0};
    SCOPED(free_memory) char *verdict = diagnose_proven_hang(target, run->session, &suspects);
    live_target_destroy(target);
    run->profile->run.verdict = profile_lines(run->profile, verdict);
    profile_mark_suspects(run->profile, &suspects);
}

bool run_close_recording(struct live_run *run, struct error *err)
{
    return !run->recorder || recorder_finish(run->recorder, run_profile(run), err);
}
