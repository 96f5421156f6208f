/* A live run, which record, top, dump and watch share: the sampler, and the profile that grows from it. */
#pragma once

#include "aggregate/recent_samples.h"
#include "base/scope.h"
#include "cli/options.h"

struct run_request {
    const struct options *options;
    struct sampler_config sampling;
    const char *recording_path; /* written as the run goes; or NULL */
    bool keep_samples, keep_archive;
    /* Also told of each observation, for a command that wants more than the profile. May be NULL. */
    void (*observed)(void *context, const struct session *session, uint32_t thread);
    void *context;
    /* For one that needs still more: told of these after the profile, and of each sample that goes into it.
     * Any may be NULL. */
    struct session_listener listener;
    sample_receiver *receive; /* with the listener's context */
};

/* Checks the targets and starts sampling. From here on SIGINT, SIGTERM and SIGHUP end the run, not the
 * program. */
struct live_run *run_start(const struct run_request *request, struct error *err);
void run_destroy(struct live_run *run);
DEFINE_GUARD(end_run, struct live_run, run_destroy)

/* Takes in samples for at most `timeout_ms`. False once the run has ended. */
bool run_step(struct live_run *run, int timeout_ms);
/* Ends the run now, and takes in the rest. */
void run_stop(struct live_run *run);

const struct session *run_session(const struct live_run *run);
/* Why the recording can no longer be written, or NULL. Sampling goes on. */
const char *run_recording_error(const struct live_run *run);
/* The profile up to the last checkpoint, with all its locations named. Owned by the run. */
struct profile *run_profile(struct live_run *run);
/* The same, with no time spent on names. */
const struct profile *run_unnamed_profile(const struct live_run *run);
/* For a run that neither records nor keeps its samples: as recent_compact(). */
void run_compact(struct live_run *run, struct recent_samples *recent);
/* Gives the profile a verdict if the threads, as last seen, are provably hung. */
void run_look_for_hang(struct live_run *run);
/* Completes the recording, if there is one, once the run has ended and the profile is final. */
bool run_close_recording(struct live_run *run, struct error *err);
