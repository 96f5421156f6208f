/* The sampler process. */
#pragma once

#include "sampler/protocol.h"

#include <signal.h>

/* Runs in a fresh child of the front, until the run is over or the front closes its end of `socket`. All
 * signals are blocked; a command gets `command_mask`. */
_Noreturn void sampler_main(const struct sampler_config *config, int socket, int command_status_fd,
                            const sigset_t *command_mask);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
int raise_descriptor_limit(void);
