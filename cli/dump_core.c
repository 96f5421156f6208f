#include "cli/dump.h"
#include "cli/interrupt.h"
#include "cli/message.h"
#include "cli/run_finish.h"
#include "target/core/core_target.h"

#include <fcntl.h>
#include <string.h>

enum { STEP_MS = 100 };

DEFINE_GUARD(close_core, struct target, core_target_close)

static int find_file(const void *search, const char *path, struct bytes start, char **found_at)
{
    return symbols_find_file(search, path, start, found_at);
}

static bool check_options(const struct options *options, struct error *err)
{
    const struct sampler_config *sampling = &options->sampling;
    const char *option = sampling->children        ? "--children"
                         : sampling->freeze        ? "--freeze"
                         : sampling->no_stop       ? "--no-stop"
                         : sampling->kernel_frames ? "--kernel"
                                                   : NULL;
    return !option || fail_usage(err, "%s is for a live process, and not for a core file", option);
}

static struct target *open_core(const struct options *options, struct error *err)
{
    const char *path = options->inputs[0];
    struct target *core =
        core_target_open(path, (struct core_file_search){find_file, &options->symbols, AT_FDCWD}, err);
    if (!core && err->code == ENOENT && !*err->hint && !strchr(path, '/'))
        fail_hint(err,
                  "dump takes a pid or a core file; for a process of that name: stakeout dump $(pgrep %s)",
                  path);
    return core;
}

/* Formats without a verdict would not tell. */
static void print_gaps(const struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        if (finding->kind != FINDING_CORE_GAP)
            continue;
        message("%s", finding->headline);
        for (size_t line = 0; line < finding->detail_count; line++)
            message("  %s", finding->details[line]);
    }
}

int dump_core(const struct options *options, struct results *results)
{
    struct error err;
    SCOPED(close_core) struct target *core = check_options(options, &err) ? open_core(options, &err) : NULL;
    if (!core)
        return message_error(&err);
    SCOPED(dump_samples_clear) struct dump_samples progress = {0};
    struct sampler_config sampling = {
        .core = core, .prompt_first_tick = true, .rate_hz = options->sampling.rate_hz};
    SCOPED(end_run) struct live_run *run = dump_start_run(options, sampling, results, &progress, &err);
    if (!run)
        return message_error(&err);
    const struct session *session = run_session(run);
    while (!interrupt_signal() && run_step(run, STEP_MS))
        dump_prepare_names(session);
    if (interrupt_signal())
        return EXIT_SIGNALLED + interrupt_signal();
    for (uint32_t id = 0; id < session->module_count; id++)
        core_target_need_file(core, session->modules[id].path);
    core_target_examine_raise(core);
    SCOPED(destroy_diagnosis)
    struct diagnosis *diagnosis = diagnosis_create(core, session, &progress, &core->core->pid, 1);
    if (results_need_profile(results)) {
        /* A core does not name its machine. */
        run_profile(run)->run.host = profile_text(run_profile(run), NULL);
        print_gaps(diagnosis);
    }
    return dump_deliver(run, results, diagnosis);
}
