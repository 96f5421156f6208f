/* Threads that hang, or only seem to, on one process's locks. Also builds against musl. */
#include "common.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER, audit_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
pthread_spinlock_t counter_lock;
sem_t jobs;
static pthread_barrier_t meeting;
static pthread_t main_thread;
static volatile int flag, teller_tid;

static void make_mutex(pthread_mutex_t *mutex, const char *kind)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (strstr(kind, "recursive"))
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    if (strstr(kind, "errorcheck"))
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    if (strstr(kind, "robust"))
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (strstr(kind, "inherit"))
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (strstr(kind, "shared"))
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);
}

static KEEP_FRAME void transfer(void)
{
    pthread_mutex_lock(&accounts_lock);
    pthread_barrier_wait(&meeting);
    teller_tid = (int)syscall(SYS_gettid);
    pthread_mutex_lock(&audit_lock); /* line: transfer */
    STAY();
}

/* The kernel can refuse both of two threads that close a priority-inheriting cycle at the same moment. */
static void await_sleeping_teller(void)
{
    for (char state = 0, path[64]; state != 'S'; sched_yield()) {
        snprintf(path, sizeof path, "/proc/self/task/%d/stat", teller_tid);
        FILE *file = fopen(path, "r");
        if (file && fscanf(file, "%*d %*s %c", &state) != 1)
            state = 0;
        if (file)
            fclose(file);
    }
}

static KEEP_FRAME void audit(void)
{
    struct timespec deadline = {.tv_sec = time(NULL) + 3600};
    pthread_mutex_lock(&audit_lock);
    pthread_barrier_wait(&meeting);
    if (strstr(argument, "inherit"))
        await_sleeping_teller();
    if (strstr(argument, "timed"))
        pthread_mutex_timedlock(&accounts_lock, &deadline);
    else
        pthread_mutex_lock(&accounts_lock); /* line: audit */
    STAY();
}

static KEEP_FRAME void deposit(void)
{
    pthread_mutex_lock(&accounts_lock); /* line: deposit */
    STAY();
}

static void spawn_clients(void)
{
    for (int i = 0; i < 3; i++)
        spawn("client", deposit);
}

static KEEP_FRAME void stand_by(void)
{
    rest();
}

static void deadlock(void)
{
    make_mutex(&accounts_lock, argument);
    make_mutex(&audit_lock, argument);
    pthread_barrier_init(&meeting, NULL, 3);
    spawn("teller", transfer);
    spawn("auditor", audit);
    pthread_barrier_wait(&meeting);
    if (strstr(argument, "clients"))
        spawn_clients();
    /* Their ids are too scattered for a verdict to list them all. */
    for (int i = 0; i < 8 && strstr(argument, "scattered"); i++) {
        spawn("client", deposit);
        spawn("bystander", stand_by);
    }
    ready();
}

static pthread_mutex_t *distant_lock;

static KEEP_FRAME void take_distant_lock(void)
{
    pthread_mutex_lock(distant_lock);
    STAY();
}

/* The kernel refuses two threads: one closes a cycle, and the other asks for a lock whose holder has exited.
 */
static void refused_twice(void)
{
    distant_lock =
        mmap(NULL, sizeof *distant_lock, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    make_mutex(distant_lock, argument);
    pthread_join(spawn("leaver", take_distant_lock), NULL);
    spawn("latecomer", take_distant_lock);
    deadlock();
}

static void relock(void)
{
    pthread_mutex_lock(&accounts_lock);
    ready();
    deposit();
}

static KEEP_FRAME void read_table(void)
{
    pthread_rwlock_rdlock(&table_lock);
    STAY();
}

static KEEP_FRAME void write_table(void)
{
    pthread_rwlock_wrlock(&table_lock);
    STAY();
}

static void lock_then_read(void)
{
    pthread_mutex_lock(&accounts_lock);
    pthread_barrier_wait(&meeting);
    read_table();
}

static void rwlock_deadlock(void)
{
    pthread_barrier_init(&meeting, NULL, 2);
    write_table();
    spawn("reader", lock_then_read);
    spawn("writer", write_table);
    pthread_barrier_wait(&meeting);
    ready();
    deposit();
}

static void behind_readers(void)
{
    read_table();
    read_table();
    spawn("writer", write_table);
    ready();
}

static void join_deadlock(void)
{
    make_mutex(&accounts_lock, argument);
    pthread_mutex_lock(&accounts_lock);
    pthread_t client = spawn("client", deposit);
    ready();
    pthread_join(client, NULL);
}

static void queue(void)
{
    make_mutex(&accounts_lock, argument);
    pthread_mutex_lock(&accounts_lock);
    spawn_clients();
    ready();
    sleep(3600); /* line: holder */
    STAY();
}

static void abandoned(void)
{
    pthread_join(spawn("leaver", deposit), NULL);
    spawn_clients();
    ready();
}

static void outlive_main(void)
{
    pthread_join(main_thread, NULL);
    ready();
    deposit();
}

static void main_exits(void)
{
    main_thread = pthread_self();
    deposit();
    spawn("survivor", outlive_main);
    pthread_exit(NULL);
}

static void hold_and_rest(void)
{
    deposit();
    pthread_barrier_wait(&meeting);
    rest();
}

static void forked(void)
{
    pthread_barrier_init(&meeting, NULL, 2);
    spawn("holder", hold_and_rest);
    pthread_barrier_wait(&meeting);
    if (fork() == 0) {
        ready();
        deposit();
    }
}

/* The thread that forks holds the lock, and could still release it in the child. */
static void forked_by_holder(void)
{
    deposit();
    if (fork() == 0) {
        spawn("client", deposit);
        ready();
    }
}

static void shared(void)
{
    pthread_mutex_t *mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    make_mutex(mutex, "shared");
    pthread_mutex_lock(mutex);
    if (fork() == 0) {
        ready();
        pthread_mutex_lock(mutex);
    }
    wait(NULL);
}

static KEEP_FRAME void take_job(void)
{
    sem_wait(&jobs);
    STAY();
}

static void semaphore(void)
{
    sem_init(&jobs, 0, 0);
    for (int i = 0; i < 3; i++)
        spawn("worker", take_job);
    ready();
}

static KEEP_FRAME void await_work(void)
{
    pthread_mutex_lock(&audit_lock);
    flag = 1;
    for (;;)
        pthread_cond_wait(&work_ready, &audit_lock);
}

static void idle(void)
{
    for (int i = 1; i < atoi(argument); i++)
        spawn("worker", await_work);
    ready();
}

/* The woken waiter is still inside pthread_cond_wait(), taking the mutex again. */
static void retake(void)
{
    spawn("worker", await_work);
    while (!flag)
        sched_yield();
    pthread_mutex_lock(&audit_lock);
    pthread_cond_signal(&work_ready);
    ready();
}

static KEEP_FRAME void print(void)
{
    fputs("never", stdin);
    STAY();
}

/* A lock of the program's own that looks like a mutex held by the very thread that waits for it. */
static void await_lookalike(void)
{
    static int lookalike[10] __attribute__((aligned(8))) = {2, 0, 0, 1};
    lookalike[2] = (int)syscall(SYS_gettid);
    syscall(SYS_futex, lookalike, 128, 2, NULL);
}

static void await_semaphore_on_stack(void)
{
    sem_t done;
    sem_init(&done, 0, 0);
    sem_wait(&done);
}

static void meet(void)
{
    pthread_barrier_wait(&meeting);
}

static void holderless(void)
{
    pthread_barrier_init(&meeting, NULL, 2);
    spawn("barrier", meet);
    spawn("condition", await_work);
    spawn("semaphore", await_semaphore_on_stack);
    spawn("futex", await_lookalike);
    flockfile(stdin);
    spawn("libc_lock", print);
    ready();
}

static KEEP_FRAME void await_flag(void)
{
    while (!flag) { /* line: spin */
    }
}

static void spin(void)
{
    pthread_mutex_lock(&accounts_lock);
    if (*argument)
        spawn_clients();
    ready();
    await_flag();
}

static KEEP_FRAME void count(void)
{
    pthread_spin_lock(&counter_lock);
    STAY();
}

static KEEP_FRAME int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* Spread over many functions, so that it is no spin. */
static void work(void)
{
    ready();
    for (char words[64][32];;) {
        for (int i = 0; i < 64; i++) {
            snprintf(words[i], sizeof *words, "%g", rand() / 7.0);
            flag = strtod(words[i], NULL) > 1;
        }
        qsort(words, 64, sizeof *words, compare);
    }
}

static void spin_lock(void)
{
    pthread_spin_init(&counter_lock, PTHREAD_PROCESS_PRIVATE);
    count();
    spawn("counter", count);
    ready();
}

/* Locks in both orders, the second with trylock, so that stale reads show cycles that never exist. */
static void contend(void)
{
    for (unsigned seed = (unsigned)syscall(SYS_gettid);;) {
        int reverse = rand_r(&seed) % 2;
        pthread_mutex_lock(reverse ? &audit_lock : &accounts_lock);
        if (reverse ? pthread_mutex_trylock(&accounts_lock) == 0 : pthread_mutex_lock(&audit_lock) == 0) {
            (rand_r(&seed) % 2 ? write_table : read_table)();
            if (rand_r(&seed) % 16 == 0)
                usleep(1);
            pthread_rwlock_unlock(&table_lock);
            pthread_mutex_unlock(reverse ? &accounts_lock : &audit_lock);
        }
        pthread_mutex_unlock(reverse ? &audit_lock : &accounts_lock);
    }
}

static void visit(void)
{
    deposit();
    pthread_mutex_unlock(&accounts_lock);
}

static void contended(void)
{
    for (int i = 0; i < 8; i++)
        spawn("worker", contend);
    ready();
    for (;;)
        pthread_join(spawn("visitor", visit), NULL);
}

static KEEP_FRAME void descend(int levels)
{
    if (levels > 0)
        descend(levels - 1);
    else if (!flag)
        pause();
    STAY();
}

static void deep(void)
{
    prctl(PR_SET_NAME, "\033[2J\"\xff\n");
    ready();
    descend(500);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"deadlock", deadlock},
        {"refused-twice", refused_twice},
        {"relock", relock},
        {"rwlock", rwlock_deadlock},
        {"readers", behind_readers},
        {"join", join_deadlock},
        {"queue", queue},
        {"abandoned", abandoned},
        {"main-exits", main_exits},
        {"forked", forked},
        {"forked-by-holder", forked_by_holder},
        {"shared", shared},
        {"semaphore", semaphore},
        {"idle", idle},
        {"retake", retake},
        {"holderless", holderless},
        {"spin", spin},
        {"spin-lock", spin_lock},
        {"contended", contended},
        {"work", work},
        {"deep", deep},
        {0},
    };
    return play_scene(scenes, argc, argv);
}
