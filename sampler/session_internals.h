/* What the files behind sampler_client.h share. */
#pragma once

#include "base/memory.h"
#include "base/scope.h"
#include "sampler/sampler_client.h"
#include "sampler/socket_channel.h"

struct session_internals {
    struct channel_reader channel;
    const struct symbol_search *search;
    struct session_listener listener;
    pid_t sampler_pid;
    int command_status_fd, command_status;
    bool has_command_status;
    uint64_t duration_ns;
    uint64_t expected_end_ns; /* or UINT64_MAX */
    uint64_t heard_ns;
    struct frame *kernel_frames; /* for the next observation */
    size_t kernel_depth;
};

static inline void session_free_stack(struct session_thread *thread)
{
    free(TAKE(thread->frames));
    free(TAKE(thread->kernel_frames));
    thread->depth = thread->kernel_depth = 0;
}

/* session_messages.c */
void session_apply_message(struct session *session, const struct wire_message *message);
void session_mark_finished(struct session *session);

/* session_modules.c */
void session_apply_module(struct session *session, const struct wire_module *message);
void session_apply_module_end(struct session *session, const uint32_t *id);
void session_apply_module_forgotten(struct session *session, const uint32_t *id);
void session_apply_module_trouble(struct session *session, const struct wire_module_trouble *message);
void session_apply_load(struct session *session, const struct wire_load *message);
void session_apply_function(struct session *session, const struct wire_function *message);
void session_apply_map_stamp(struct session *session, const struct wire_map_stamp *message);
