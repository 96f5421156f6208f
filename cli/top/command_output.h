/* Keeps a launched command off the terminal that `top` draws on, and shows afterwards what it printed. */
#pragma once

#include "cli/run.h"

/* As run_start(). The command gets no input, and its output goes to `*captured`. */
struct live_run *run_start_capturing(const struct run_request *request, int *captured, struct error *err);
/* Copies to stdout what has come since the last call. */
void command_output_show(int captured, off_t *shown);
