/* The processes and threads that are being sampled, as they come and go. For the main loop only. */
#pragma once

#include "sampler/ptrace/cpu_workers.h"
#include "sampler/channel.h"

struct roster {
    struct outbox *outbox;
    struct walker *walker;
    struct crew *crew;
    struct watched_process **processes;
    size_t process_count;
    void *by_pid; /* the same, as a tsearch() tree */
    uint32_t next_process_id, next_thread_id;
    uint32_t *free_process_ids, *free_thread_ids;
    size_t free_process_id_count, free_thread_id_count, ended_thread_count;
    int descriptor_limit;
    bool started;
    uint64_t start_since_boot_ns;
    uint64_t changed_ns; /* when a thread last came or went */
    uint64_t stops, pause_ns;
    uint64_t ended_cpu_ns; /* of the processes that have been dropped */
};

/* Before the start, the process's blocked threads are observed at once. */
void roster_add_process(struct roster *roster, pid_t pid);
struct watched_process *roster_find(const struct roster *roster, pid_t pid);
/* Begins the accounts, and hands the threads that are not blocked to the crew. */
void roster_start(struct roster *roster, bool launched);

/* Hands an idle thread that has run, or ended, to the crew. */
void roster_activate(struct roster *roster, struct watched_thread *thread);
/* Takes in what the stoppers have found. */
void roster_collect(struct roster *roster);
/* Finds new threads, and drops the processes that have none left, and the modules that none needs. */
void roster_update(struct roster *roster);
void roster_send_accounts(struct roster *roster);
/* Whether every thread has been observed. */
bool roster_is_settled(const struct roster *roster);
