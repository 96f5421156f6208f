/* Passes what the sampler has reported on to a profile's builder, in the builder's own types. */
#pragma once

#include "cli/context_feed.h"

struct session_feed {
    const struct session *session;
    struct profile *profile;
    struct profile_builder *builder;
    struct context_feed *contexts;
};

/* Adds the session's new modules to the profile. */
void feed_modules(const struct session_feed *feed);
/* For one that has the id of a forgotten module. */
void feed_module_replacement(const struct session_feed *feed, uint32_t module);
void feed_observation(const struct session_feed *feed, const struct session_thread *observed);
void feed_thread_end(const struct session_feed *feed, uint32_t thread);
void feed_process_start(const struct session_feed *feed, uint32_t process);
void feed_process_end(const struct session_feed *feed, uint32_t process);
/* Brings the profile up to the session's last checkpoint. */
void feed_checkpoint(const struct session_feed *feed, bool run_ended);
