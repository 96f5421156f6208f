/* The frames of a session's stack that only --native shows. */
#pragma once

#include "sampler/sampler_client.h"

/* By level, or NULL for a stack without Python frames. The caller frees it. */
bool *session_interpreter_frames(const struct session *session, const struct frame *frames, size_t depth);
