/* Waits that name no holder: some that nobody is left to end, and some that only look so. */
#include "common.h"

#include <malloc.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

enum { FUTEX_WAIT_PRIVATE = 128 };

pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
sem_t jobs;
static void *volatile block;
static volatile int flag;

static int has(const char *word)
{
    return strstr(argument, word) != NULL;
}

static void post_job(int signal)
{
    (void)signal;
    sem_post(&jobs);
}

static void stamp_log_lines(void)
{
    for (struct tm parts;;)
        localtime_r(&(time_t){time(NULL)}, &parts);
}

static KEEP_FRAME void run_job(void)
{
    flag = !localtime(&(time_t){time(NULL)}); /* line: job */
}

/* Sooner or later a child is forked while the logger holds libc's time zone lock. */
static void forked(void)
{
    if (has("handler"))
        signal(SIGTERM, post_job);
    if (has("alarm"))
        signal(SIGALRM, post_job);
    spawn("logger", stamp_log_lines);
    ready();
    for (;;) {
        if (fork() == 0) {
            run_job();
            _exit(0);
        }
        while (waitpid(-1, NULL, has("polls") ? WNOHANG : 0) == 0)
            usleep(1000);
    }
}

/* Too large for the thread's cache, so that it takes the arena's lock. */
static KEEP_FRAME void on_timer(int signal)
{
    (void)signal;
    block = malloc(5000); /* line: handler */
    free(block);
    STAY();
}

static KEEP_FRAME void build_reply(void)
{
    void *volatile reply = malloc(5000);
    free(reply);
    STAY();
}

static void leave(void)
{
}

static ssize_t write_for_ever(void *cookie, const char *text, size_t size)
{
    (void)cookie;
    (void)text;
    rest();
    return (ssize_t)size;
}

/* Stays inside the allocator, where from outside it could have any of its locks. */
static void report_on_heap(void)
{
    FILE *out = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_for_ever});
    setvbuf(out, NULL, _IONBF, 0);
#ifdef __GLIBC__
    malloc_info(0, out);
#endif
    STAY();
}

/* malloc takes no lock until there has been a second thread. */
static void malloc_in_handler(void)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm_only, NULL);
    if (*argument)
        spawn("other", has("reports") ? report_on_heap : rest);
    else
        pthread_join(spawn("other", leave), NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL);
    signal(SIGALRM, on_timer);
    ready();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (;;)
        build_reply();
}

static FILE *journal;

static void write_journal(void)
{
    fputs("started\n", journal);
}

static KEEP_FRAME void free_session(void)
{
    fputs("closed\n", journal);
    STAY();
}

static void on_hangup(int signal)
{
    (void)signal;
    free_session();
    STAY();
}

static KEEP_FRAME void await_free_slot(void)
{
    raise(SIGHUP);
    STAY();
}

static ssize_t write_slowly(void *cookie, const char *text, size_t size)
{
    sem_post(&jobs);
    return write_for_ever(cookie, text, size);
}

/* The handler waits for a stream that a slow writer has. Only the program's names suggest the allocator. */
static void stream_in_handler(void)
{
    sem_init(&jobs, 0, 0);
    journal = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly});
    setvbuf(journal, NULL, _IONBF, 0);
    spawn("writer", write_journal);
    sem_wait(&jobs);
    signal(SIGHUP, on_hangup);
    ready();
    await_free_slot();
}

static KEEP_FRAME void update_table(void)
{
    pthread_rwlock_wrlock(&table_lock); /* line: update */
    STAY();
}

static void upgrade(void)
{
    pthread_rwlock_rdlock(&table_lock);
    if (has("company"))
        spawn("other", rest);
    ready();
    if (has("timed"))
        pthread_rwlock_timedwrlock(&table_lock, &(struct timespec){.tv_sec = time(NULL) + 3600});
    update_table();
}

static sigjmp_buf timeout;

static void time_out(int signal)
{
    siglongjmp(timeout, signal);
}

static void upgrade_until_alarm(void)
{
    signal(SIGALRM, time_out);
    alarm(3600);
    if (!sigsetjmp(timeout, 1))
        upgrade();
}

static KEEP_FRAME void take_job(void)
{
    sem_wait(&jobs);
    STAY();
}

static void await_job(void)
{
    sem_init(&jobs, 0, 0);
    if (has("handler"))
        signal(SIGUSR1, post_job);
    spawn("worker", take_job);
    ready();
    take_job();
}

static sem_t turns[2];

static void take_turns(int own)
{
    for (;;) {
        sem_wait(&turns[own]);
        sem_post(&turns[!own]);
    }
}

static void go_second(void)
{
    take_turns(1);
}

/* Each of the two threads is mostly found waiting for the other. */
static void ping_pong(void)
{
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    spawn("second", go_second);
    ready();
    take_turns(0);
}

/* Each process reads from the other, and in the parent a handler could wake a thread that then writes. */
static void read_each_other(void)
{
    int down[2], up[2];
    char byte;
    if (pipe(down) || pipe(up))
        abort();
    int is_child = fork() == 0;
    close(is_child ? down[1] : down[0]);
    close(is_child ? up[0] : up[1]);
    if (!is_child) {
        sem_init(&jobs, 0, 0);
        if (has("handler"))
            signal(SIGUSR1, post_job);
        spawn("worker", take_job);
        ready();
    }
    flag = (int)read(is_child ? down[0] : up[0], &byte, 1);
}

static void shared_semaphore(void)
{
    sem_t *done = mmap(NULL, sizeof *done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(done, 1, 0);
    ready();
    sem_wait(done);
}

static int await_flag(void *unused)
{
    (void)unused;
    return (int)syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static int rest_in_clone(void *unused)
{
    (void)unused;
    return (int)syscall(SYS_ppoll, NULL, 0, NULL, NULL);
}

/* Two processes with one address space, of which either can wake the other's private futex. */
static void shared_memory(void)
{
    static char stack[1 << 16] __attribute__((aligned(16)));
    clone(has("child") ? await_flag : rest_in_clone, stack + sizeof stack / 2, CLONE_VM | SIGCHLD, NULL);
    ready();
    if (!has("child"))
        await_flag(NULL);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"forked", forked},
        {"malloc-in-handler", malloc_in_handler},
        {"stream-in-handler", stream_in_handler},
        {"upgrade", upgrade},
        {"upgrade-until-alarm", upgrade_until_alarm},
        {"await-job", await_job},
        {"ping-pong", ping_pong},
        {"read-each-other", read_each_other},
        {"shared-semaphore", shared_semaphore},
        {"shared-memory", shared_memory},
        {0},
    };
    return play_scene(scenes, argc, argv);
}
