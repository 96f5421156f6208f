/* Finds the public call on the stack of a thread that is in a system call. Reads no debug information. */
#pragma once

#include "sampler/sampler_client.h"

/* The index of the call into the C library, or SIZE_MAX if the program has made the system call itself. */
size_t find_public_frame(const struct session *session, const struct frame *frames, size_t depth);

/* pthread_join and sem_wait end in a tail call, which leaves them no frame. The instruction that called them
 * still names them. Gives a copy of the stack with that frame put back, which the caller frees, and adds 1 to
 * `*depth`; or NULL where none is missing. */
struct frame *restore_public_call(const struct session *session, const struct syscall_entry *call,
                                  const struct frame *frames, size_t *depth);
