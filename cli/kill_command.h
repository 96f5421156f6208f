/* --kill. */
#pragma once

#include "sampler/sampler_client.h"

/* Ends the launched command and its descendants: SIGTERM, and SIGKILL for those that outlast it. False, and
 * nothing is done, if the command has ended by itself. */
bool kill_command(const struct session *session);
