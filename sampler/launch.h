/* Starts the user's command below the sampler, which Yama requires to be its ancestor. A small launcher
 * process stands between them, so that the command keeps its parent however long the sampler lives, and no
 * tracer can collect its exit status by accident. */
#pragma once

#include "sampler/socket_channel.h"

#include <signal.h>
#include <stdatomic.h>

/* In memory that the launcher shares with the sampler. */
struct launcher {
    pid_t pid, command_pid;
    /* CPU time: the command's own once it has ended, and that of all else that the launcher has reaped. */
    _Atomic uint64_t command_ns, reaped_ns;
    atomic_bool has_reaped_command;
};

/* Returns once the command has been executed, or could not be. The launcher writes the command's wait status
 * to `status_fd`. Call it with all signals blocked, and before changing anything else that a child inherits.
 */
struct wire_launched launch_command(const struct sampler_config *config, const sigset_t *mask, int status_fd,
                                    const struct launcher **launcher);

/* Once the command has ended, gives the launcher a moment to reap it. False if it has not. */
bool launcher_await(const struct launcher *launcher);
