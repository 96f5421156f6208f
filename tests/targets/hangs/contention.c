/* Threads that keep each other waiting for a lock, and go on. */
#include "common.h"

#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>

pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t *lock = &journal_lock;

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static KEEP_FRAME void flush_journal(void)
{
    usleep((useconds_t)atoi(argument)); /* line: flush */
    STAY();
}

static KEEP_FRAME void compress_journal(void)
{
    for (long end_us = now_us() + atoi(argument); now_us() < end_us;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static KEEP_FRAME void rest_between(void)
{
    usleep((useconds_t)atoi(argument) / 4);
    STAY();
}

static void hold_for(void (*work)(void))
{
    for (;; rest_between()) {
        pthread_mutex_lock(lock);
        work();
        pthread_mutex_unlock(lock);
    }
}

static void flush(void)
{
    hold_for(flush_journal);
}

static void compress(void)
{
    hold_for(compress_journal);
}

static KEEP_FRAME void append(void)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    STAY();
}

static void serve(void)
{
    for (;; append())
        poll(NULL, 0, 1 + atoi(argument) / 3000);
}

static void serve_events(void)
{
    int never[2];
    if (pipe(never) != 0)
        abort();
    for (;; append())
        poll(&(struct pollfd){never[0], POLLIN, 0}, 1, 1 + atoi(argument) / 3000);
}

static void sleeping_holder(void)
{
    spawn("flusher", flush);
    spawn("loop", serve_events);
    ready();
}

static void running_holder(void)
{
    spawn("compressor", compress);
    spawn("loop", serve);
    ready();
}

static void append_when_idle(void)
{
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (;; usleep(1000))
        append();
}

/* A waiter that it wakes has to wait for the CPU, on which it goes on without the lock. */
static void starved_heirs(void)
{
    cpu_set_t own = {0};
    CPU_SET(sched_getcpu(), &own);
    sched_setaffinity(0, sizeof own, &own);
    for (int i = 0; i < 3; i++)
        spawn("heir", append_when_idle);
    ready();
    for (;; compress_journal()) {
        pthread_mutex_lock(lock);
        flush_journal();
        pthread_mutex_unlock(lock);
    }
}

static void hold_for_ever(void)
{
    pthread_mutex_lock(lock);
    rest();
}

/* Once a line comes, the lock passes to a waiter, while the other waiter sleeps on. */
static void hand_over(void)
{
    pthread_mutex_lock(lock);
    spawn("heir", hold_for_ever);
    spawn("heir", hold_for_ever);
    ready();
    getchar();
    pthread_mutex_unlock(lock);
}

enum { PAIRS = 24, ROWS = 1 << 12 };
static pthread_mutex_t row_locks[PAIRS][ROWS], *_Atomic current_rows[PAIRS];
static _Atomic int updater_count, reader_count;

static void update_rows(void)
{
    for (int pair = updater_count++, row = 0;; row = (row + 1) % ROWS) {
        pthread_mutex_lock(&row_locks[pair][row]);
        current_rows[pair] = &row_locks[pair][row];
        usleep(5000);
        pthread_mutex_unlock(&row_locks[pair][row]);
    }
}

static void read_rows(void)
{
    for (int pair = reader_count++;; usleep(500)) {
        pthread_mutex_t *row = current_rows[pair];
        if (row && pthread_mutex_lock(row) == 0)
            pthread_mutex_unlock(row);
    }
}

/* Short waits for ever new locks; and once a line comes, a lasting one. */
static void rows(void)
{
    for (int i = 0; i < PAIRS; i++) {
        spawn("updater", update_rows);
        spawn("reader", read_rows);
    }
    ready();
    getchar();
    pthread_mutex_lock(lock);
    spawn("late", append);
}

static void read_table(void)
{
    pthread_rwlock_rdlock(&table_lock);
    STAY();
}

static void writer(void)
{
    pthread_rwlock_wrlock(&table_lock);
    spawn("reader", read_table);
    ready();
    flush_journal();
}

static void shared(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutex_init(lock, &attributes);
    pthread_mutex_lock(lock);
    if (fork() == 0) {
        ready();
        append();
    }
    flush_journal();
}

static void file_lock(void)
{
    char path[64];
    FILE *file = tmpfile();
    if (!file || flock(fileno(file), LOCK_EX) != 0)
        abort();
    if (fork() == 0) {
        snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
        FILE *own = fopen(path, "r");
        fclose(file);
        ready();
        flock(fileno(own), LOCK_EX);
    }
    flush_journal();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"sleeping-holder", sleeping_holder},
        {"running-holder", running_holder},
        {"hand-over", hand_over},
        {"starved-heirs", starved_heirs},
        {"rows", rows},
        {"writer", writer},
        {"shared", shared},
        {"file-lock", file_lock},
        {0},
    };
    return play_scene(scenes, argc, argv);
}
