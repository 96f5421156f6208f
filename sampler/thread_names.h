/* Who a process or a thread is: its names, for the front, and whether its id is still its own. */
#pragma once

#include "sampler/channel.h"
#include "sampler/sampled_thread.h"

/* False once the id is free, or another process's. */
bool identity_holds(const struct watched_process *process);
/* The same, and false also for a process of which only a zombie is left. */
bool identity_lives(const struct watched_process *process);

void identity_send_process(struct outbox *outbox, struct watched_process *process,
                           const struct thread_stat *leader);
/* Sends the process again if its command line could not be read in time. */
void identity_retry_command_line(struct outbox *outbox, struct watched_process *process);
void identity_send_thread(struct outbox *outbox, struct watched_thread *thread, uint64_t start_ns);
/* Tells the front if the thread's books show a new name, for it or for its process. */
void identity_notice_name(struct outbox *outbox, struct watched_thread *thread);
