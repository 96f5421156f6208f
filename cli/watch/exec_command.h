/* --exec: a command that is given each file. No shell is involved. */
#pragma once

#include "cli/watch/watch_file.h"

/* A zeroed one is none. */
struct exec_command {
    char *text; /* holds the words */
    char **words;
    size_t word_count;
};

/* Splits it into words as a line of --script is, and checks that the program exists. Clear it also after a
 * failure. */
bool exec_command_parse(struct exec_command *command, const char *typed, struct error *err);
void exec_command_clear(struct exec_command *command);

/* Does not wait for it. Returns its pid; or 0, and tells the user. */
pid_t exec_command_start(const struct exec_command *command, const struct watch_file *file);
/* Reaps it if so, and tells the user of a failure. */
bool exec_command_has_ended(const struct exec_command *command, pid_t pid, const char *path);
