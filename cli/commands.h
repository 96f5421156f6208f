/* One function per command, each in its own file. Each returns the exit status. */
#pragma once

#include "cli/options.h"

enum { EXIT_USAGE = 2 };

int record_command(const struct options *options);
int report_command(const struct options *options);
int diff_command(const struct options *options);
int dump_command(const struct options *options);
int top_command(const struct options *options);
int watch_command(const struct options *options);
