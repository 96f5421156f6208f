#include "cli/dump.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/commands.h"
#include "cli/kill_command.h"
#include "cli/message.h"
#include "cli/run_finish.h"
#include "cli/run_messages.h"
#include "diagnose/interpreter_frames.h"
#include "diagnose/python/classify.h"
#include "output/dump/dump.h"
#include "target/live/live_target.h"

#include <sys/stat.h>

enum { STEP_MS = 100, SHORT_STEP_MS = 2 };

DEFINE_GUARD(destroy_target, struct target, live_target_destroy)

static void observed(void *progress, const struct session *session, uint32_t thread)
{
    dump_samples_observe(progress, session, thread);
}

/* Opens libc's debug information while the sampler takes the second look: nearly every stack needs it, and
 * the two take about as long. The program's own could take much longer, so it is opened after sampling. */
static void open_runtime_meanwhile(const struct session *session)
{
    const struct session_thread *thread = session->threads;
    SCOPED(free_memory)
    bool *hidden =
        session->thread_count > 0 ? session_interpreter_frames(session, thread->frames, thread->depth) : NULL;
    /* Beside the frames of Python or a JVM, libc's are shown without lines. */
    if (hidden || (session->process_count > 0 && session->processes->python.layout.minor))
        return;
    for (size_t i = 0; session->thread_count > 0 && i < thread->depth; i++) {
        const struct session_module *module = &session->modules[thread->frames[i].module];
        if (is_runtime_module(module->path))
            symbols_lookup_frame(module->symbols, thread->frames[i]);
    }
}

/* Naming any one function reads them all. The answers are kept, so a second call costs nothing. */
static void read_symbols(const struct session *session, uint32_t module, const char *function)
{
    uint64_t address;
    if (symbols_function_address(session->modules[module].symbols, function, &address))
        symbols_function_name(session->modules[module].symbols, address);
}

static uint32_t interpreter_of(const struct session *session)
{
    return session->process_count ? python_interpreter_module(session->processes) : NO_ID;
}

void dump_prepare_names(const struct session *session)
{
    for (uint32_t module = 0; module < session->module_count; module++)
        if (is_runtime_module(session->modules[module].path))
            read_symbols(session, module, "syscall");
    if (interpreter_of(session) != NO_ID)
        read_symbols(session, interpreter_of(session), "Py_GetVersion");
}

/* False once the run has ended. */
static bool step_until(struct live_run *run, uint64_t end_ns)
{
    for (uint64_t left_ns; (left_ns = excess(end_ns, monotonic_ns())) > 0;)
        if (!run_step(run, (int)MIN(left_ns / NS_PER_MS + 1, STEP_MS)))
            return false;
    return true;
}

static bool take_first_look(struct live_run *run, struct target *target, struct dump_samples *progress,
                            uint64_t duration_ns)
{
    const struct session *session = run_session(run);
    dump_samples_restart(progress);
    while (dump_samples_lacks_threads(progress, session)) {
        dump_prepare_names(session);
        if (interpreter_of(session) != NO_ID)
            live_target_prepare(target);
        if (!run_step(run, session->checkpoint.ticks ? SHORT_STEP_MS : STEP_MS))
            return false;
    }
    if (!step_until(run, progress->start_ns + duration_ns))
        return false;
    if (duration_ns)
        dump_samples_restart(progress);
    return true;
}

static void take_second_look(struct live_run *run, const struct dump_samples *progress)
{
    if (!dump_samples_wants_more_samples(progress, run_session(run)))
        return;
    open_runtime_meanwhile(run_session(run));
    for (int timeout_ms = 0; run_step(run, timeout_ms); timeout_ms = SHORT_STEP_MS)
        if (!dump_samples_wants_more_samples(progress, run_session(run)))
            break;
}

static bool is_file(FILE *out)
{
    struct stat status;
    return fstat(fileno(out), &status) == 0 && S_ISREG(status.st_mode);
}

static bool write_text(FILE *out, const struct report *report, void *diagnosis, struct error *err)
{
    (void)err;
    /* A file may be all that is left of the process. */
    dump_write_report(out, diagnosis, report, !is_file(out));
    return true;
}

static bool write_json(FILE *out, const struct report *report, void *diagnosis, struct error *err)
{
    (void)err;
    dump_write_json(out, diagnosis, &report->options->filters);
    return true;
}

int dump_deliver(struct live_run *run, struct results *results, const struct diagnosis *diagnosis)
{
    const struct session *session = run_session(run);
    if (results_need_profile(results)) {
        SCOPED(free_memory) char *verdict = diagnosis_verdict(diagnosis);
        SCOPED(free_memory)
        char *text = dump_text(diagnosis, &results_options(results)->report.filters);
        struct profile *profile = run_profile(run);
        profile->run.dump = profile_lines(profile, text);
        profile->run.verdict = profile_lines(profile, verdict);
        profile_mark_diagnosed(profile, diagnosis);
    }
    int status =
        finish_results(run, results, &(struct command_writers){write_text, write_json, (void *)diagnosis});
    /* A dump has no closing line, unless a call of the target's was disturbed. */
    if (session->checkpoint.disturbed_calls)
        print_run_messages(session, run_profile(run));
    else
        print_missing_stacks(session);
    return status;
}

static int deliver_live(struct live_run *run, struct target *target, struct results *results,
                        const struct dump_samples *progress, const struct sampler_config *sampling)
{
    const struct session *session = run_session(run);
    SCOPED(destroy_diagnosis)
    struct diagnosis *diagnosis =
        diagnosis_create(target, session, progress, sampling->pids, sampling->pid_count);
    if (diagnosis->thread_count > 0)
        return dump_deliver(run, results, diagnosis);
    struct error err;
    fail(&err, "nothing to show: the target ended before the dump was taken");
    return message_error(session->trouble.message[0] ? &session->trouble : &err);
}

struct live_run *dump_start_run(const struct options *options, struct sampler_config sampling,
                                const struct results *results, struct dump_samples *progress,
                                struct error *err)
{
    struct run_request request = {
        .options = options,
        .sampling = sampling,
        .recording_path = results_recording_path(results),
        .keep_samples = results_need_samples(results),
        .keep_archive = results_need_archive(results),
        .observed = observed,
        .context = progress,
    };
    return run_start(&request, err);
}

/* The sampler gets no duration. We end the run ourselves, since the second look comes after -d. */
static struct sampler_config sampling_for(const struct options *options, const struct results *results)
{
    struct sampler_config sampling = options->sampling;
    sampling.duration_ns = 0;
    sampling.prompt_first_tick = true;
    sampling.command_stdout_to_stderr = results_claim_stdout(results);
    return sampling;
}

int dump_command(const struct options *options)
{
    struct error err;
    if (options->sampling.command && !options->sampling.duration_ns) {
        fail_usage(&err, "a command that has just been launched has nothing to show");
        fail_hint(&err, "say when to take the dump, as in `stakeout dump -d 5s -- COMMAND`");
        return message_error(&err);
    }
    SCOPED(end_results) struct results *results = results_open(options, &err);
    if (!results)
        return message_error(&err);
    if (options->input_count > 0)
        return dump_core(options, results);
    SCOPED(dump_samples_clear) struct dump_samples progress = {0};
    SCOPED(end_run)
    struct live_run *run = dump_start_run(options, sampling_for(options, results), results, &progress, &err);
    if (!run)
        return message_error(&err);
    SCOPED(destroy_target) struct target *target = live_target_create();
    if (take_first_look(run, target, &progress, options->sampling.duration_ns))
        take_second_look(run, &progress);
    /* Folded stacks count whole periods, and in less than one a thread could count for none. */
    if (results_need_profile(results))
        step_until(run, run_session(run)->start_monotonic_ns + run_session(run)->period_ns);
    run_stop(run);
    SCOPED(destroy_diagnosis) struct diagnosis *death = diagnose_death(run_session(run));
    if (death) {
        dump_deliver(run, results, death);
        /* Without -o or -f, standard error has had the report. */
        return options->output_count || options->format ? await_command(run_session(run))
                                                        : EXIT_SIGNALLED + death->signal;
    }
    int status = deliver_live(run, target, results, &progress, &options->sampling);
    if (options->kill && kill_command(run_session(run)))
        return status;
    return options->sampling.command ? await_command(run_session(run)) ?: status : status;
}
