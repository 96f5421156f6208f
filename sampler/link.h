/* What a session keeps to itself, and how it takes in a message. */
#pragma once

#include "sampler/inbox.h"
#include "sampler/session.h"

struct session_link {
    struct inbox inbox;
    const struct symbol_search *search;
    struct session_listener listener;
    pid_t sampler_pid;
    int command_status_fd;
    uint64_t duration_ns;
    uint64_t expected_end_ns; /* or UINT64_MAX */
    uint64_t heard_ns;
};

void session_apply(struct session *session, const struct wire_message *message);
