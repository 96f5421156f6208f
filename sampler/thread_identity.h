/* Who a process or a thread is: its names, for the front, and whether its id is still its own. */
#pragma once

#include "sampler/sampled_thread.h"
#include "sampler/socket_channel.h"

/* False once the id is free, or another process's. */
bool process_has_its_id(const struct sampled_process *process);
/* The same, and false also for a process of which only a zombie is left. */
bool process_is_alive(const struct sampled_process *process);

void names_send_process(struct channel_writer *channel, struct sampled_process *process,
                        const struct thread_stat *leader);
/* Sends the process again if its command line could not be read in time. */
void names_retry_command_line(struct channel_writer *channel, struct sampled_process *process);
void names_send_thread(struct channel_writer *channel, struct sampled_thread *thread, uint64_t start_ns);
/* Tells the front if the thread's counters show a new name, for it or for its process. */
void names_send_changes(struct channel_writer *channel, struct sampled_thread *thread);

/* Whether to read it now. If so, it is next due after a pause. */
bool runtime_name_is_due(struct runtime_name *name);
/* Whether that has changed it. "" does not: a thread that is about to end has lost its name, and keeps ours.
 */
bool runtime_name_set(struct runtime_name *name, const char *text);
/* For a thread whose runtime has gone. */
void names_forget_runtime_name(struct channel_writer *channel, struct sampled_thread *thread);

enum { COMMAND_LINE_SIZE = 4096 };

struct command_line {
    pid_t pid;
    char text[COMMAND_LINE_SIZE];
};

struct worker_process;

/* In a timed task, which runs in `reader` unless that is NULL. False if the process's memory does not answer.
 */
bool command_line_read(struct command_line *line, struct worker_process *reader);
