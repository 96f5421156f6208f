/* The processes and threads that are being sampled, as they come and go. For the main loop only. */
#pragma once

#include "sampler/lock_copies.h"
#include "sampler/sample_source.h"
#include "sampler/socket_channel.h"

struct thread_table {
    struct channel_writer *channel;
    struct sample_walker *walker;
    struct sample_source *source;
    struct tick_schedule schedule;
    struct sample_queue queue;
    const struct sampler_config *config;
    struct sampled_process **processes;
    size_t process_count;
    void *by_pid; /* the same, as a tsearch() tree */
    uint32_t next_process_id, next_thread_id;
    uint32_t *free_process_ids, *free_thread_ids;
    size_t free_process_id_count, free_thread_id_count, ended_thread_count;
    int descriptor_limit;
    bool started;
    uint64_t start_since_boot_ns;
    uint64_t changed_ns;  /* when a thread last came or went */
    uint64_t listed_tick; /* the last that thread_table_list_ahead() was called for */
    uint64_t titles_forgotten_ns;
    struct lock_copier lock_copier;
    uint64_t stops, pause_ns;
    size_t spare_idle_rings; /* how many more threads may have `stays_active` */
    unsigned gaps;           /* enum gap */
    void (*on_process_end)(void *context, const struct sampled_process *process);
    void *context;
};

/* Before the start, the process's blocked threads are observed at once. */
void thread_table_add_process(struct thread_table *table, pid_t pid);
struct sampled_process *thread_table_find(const struct thread_table *table, pid_t pid);
/* Begins the accounts, and hands the threads that are not blocked to the sample source. */
void thread_table_start(struct thread_table *table, bool launched);

/* Hands an idle thread that has run, or ended, to the sample source. */
void thread_table_activate(struct thread_table *table, struct sampled_thread *thread);
/* Takes in the samples that have been queued. */
void thread_table_collect(struct thread_table *table);
/* Finds new threads, lets the source serve the active ones, and drops the processes that have none left, and
 * the modules that none needs. */
void thread_table_update(struct thread_table *table);
/* Whether short-lived threads have lately ended, so that one may come and go between two updates. */
bool thread_table_has_short_lives(const struct thread_table *table);
/* Just before that tick: finds the new threads of the processes that have such threads. */
void thread_table_list_ahead(struct thread_table *table, uint64_t tick);
void thread_table_send_accounts(struct thread_table *table);
/* Whether every thread has been observed. */
bool thread_table_has_observed_all(const struct thread_table *table);
