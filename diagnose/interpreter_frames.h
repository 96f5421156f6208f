/* The frames of a session's stack that only --native shows. */
#pragma once

#include "sampler/sampler_client.h"

/* By level, or NULL for a stack without frames of Python or a JVM. The caller frees it. */
bool *session_interpreter_frames(const struct session *session, const struct frame *frames, size_t depth);

/* Without --native. A virtual machine's frames get no lines, nor do the C library's in a stack that
 * `has_script`: they say little beside the script's, and take longer to read than all the rest of a dump.
 * `place` holds the answer for such a frame. */
struct symbol_answer lookup_briefly(const struct session *session, struct frame frame, bool has_script,
                                    struct symbol_place *place);
