/* The frames of a session's stack that only --native shows. */
#pragma once

#include "sampler/sampler_client.h"

/* By level, or NULL for a stack without Python frames. The caller frees it. */
bool *session_interpreter_frames(const struct session *session, const struct frame *frames, size_t depth);

/* For a stack that is shown without those. The C library's frames get no lines there: they say little beside
 * the script's, and take longer to read than all the rest of a dump. `place` holds the answer for such a
 * frame. */
struct symbol_answer lookup_beside_python(const struct session *session, struct frame frame,
                                          struct symbol_place *place);
