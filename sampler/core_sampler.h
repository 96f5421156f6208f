/* What the sampler process does for a core file: one sample of each thread, through the usual walker. */
#pragma once

#include "sampler/protocol.h"

#include <signal.h>

/* As sampler_main(), for `config->core`. */
_Noreturn void core_sampler_main(const struct sampler_config *config, int socket, const sigset_t *mask);
