#include "base/timed_task.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/cpu_pin.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/subprocess.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* For a worker that makes too little progress, yet is never found asleep. */
#define LONGEST_TASK_NS (5 * NS_PER_S)

enum { MOST_BLOCKED = 1024, BLOCKED_THREADS_OF_A_PROCESS = 8, MOST_LOST_PROCESSES = 3 };
enum { STACK_SIZE = 256 << 10 };

enum worker_state { WORKER_IDLE, WORKER_BUSY, WORKER_ABANDONED };

/* A task that its caller has given up. Atomic, since a caller that holds a thread may wait for no lock. */
struct blocked_task {
    _Atomic pid_t pid, tid; /* `pid` is 0 in a free entry */
    _Atomic uint64_t since_ns;
};

struct worker {
    atomic_int state; /* a futex, on which both sides wait */
    atomic_bool caller_sleeps;
    int futex_flags;
    _Atomic pid_t tid;
    clockid_t clock;
    int cpu;       /* that it is pinned to */
    bool realtime; /* like its caller */
    struct blocked_task *blocked;
    struct timed_task task;
    _Atomic pid_t task_tid;
    _Alignas(max_align_t) unsigned char data[TIMED_TASK_DATA_SIZE];
};

static struct blocked_task blocked_tasks[MOST_BLOCKED];
static atomic_size_t blocked_end; /* no entry from here on has ever been used */

static _Thread_local struct worker *own_worker, *this_worker;
static _Thread_local uint64_t failures, abandoned_cpu_ns;

static void wake(struct worker *worker)
{
    syscall(SYS_futex, &worker->state, FUTEX_WAKE | worker->futex_flags, 1);
}

static void sleep_while(struct worker *worker, enum worker_state state, const struct timespec *deadline)
{
    syscall(SYS_futex, &worker->state, FUTEX_WAIT_BITSET | worker->futex_flags, state, deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

/* Until the caller abandons it. */
static void serve(struct worker *worker)
{
    this_worker = worker;
    worker->tid = gettid();
    for (;;) {
        while (worker->state == WORKER_IDLE)
            sleep_while(worker, WORKER_IDLE, NULL);
        worker->task.run(worker->data);
        if (!atomic_compare_exchange_strong(&worker->state, &(int){WORKER_BUSY}, WORKER_IDLE))
            return;
        if (worker->caller_sleeps)
            wake(worker);
    }
}

/* Waiting for a CPU, or for a tracer, is no sleep. True where /proc does not tell: the caller checks its
 * clock too. */
static bool is_asleep(const struct worker *worker)
{
    pid_t tid = worker->tid;
    if (!tid)
        return false;
    char state = worker_state_letter(tid);
    return !state || !strchr("RtT", state);
}

static bool finishes_within(struct worker *worker, uint64_t delay_ns)
{
    uint64_t deadline_ns = monotonic_ns() + delay_ns;
    struct timespec deadline = ns_to_timespec(deadline_ns);
    worker->caller_sleeps = true;
    while (worker->state == WORKER_BUSY && monotonic_ns() < deadline_ns)
        sleep_while(worker, WORKER_BUSY, &deadline);
    worker->caller_sleeps = false;
    return worker->state != WORKER_BUSY;
}

/* Checks it twice per timeout. False once it is asleep, and has used no CPU since the last check. */
static bool await(struct worker *worker)
{
    uint64_t start_ns = monotonic_ns(), used_ns = UINT64_MAX;
    while (!finishes_within(worker, worker->task.timeout_ns / 2)) {
        uint64_t before_ns = used_ns;
        used_ns = clock_ns(worker->clock);
        if ((used_ns == before_ns && is_asleep(worker) && clock_ns(worker->clock) == used_ns) ||
            monotonic_ns() - start_ns > LONGEST_TASK_NS)
            return worker->state != WORKER_BUSY;
    }
    return true;
}

static void submit(struct worker *worker, const struct timed_task *task, const void *data, size_t size)
{
    worker->task = *task;
    worker->task_tid = task->tid;
    memcpy(worker->data, data, size);
    worker->state = WORKER_BUSY;
    wake(worker);
}

void timed_task_set_tid(pid_t tid)
{
    this_worker->task_tid = tid;
}

bool timed_task_is_abandoned(void)
{
    return this_worker->state == WORKER_ABANDONED;
}

bool timed_task_is_blocked(pid_t pid, pid_t tid, uint64_t for_ns)
{
    unsigned threads = 0;
    for (size_t i = 0; i < blocked_end; i++) {
        const struct blocked_task *entry = &blocked_tasks[i];
        if (entry->pid == pid && excess(monotonic_ns(), entry->since_ns) >= for_ns &&
            (entry->tid == 0 || entry->tid == tid || ++threads == BLOCKED_THREADS_OF_A_PROCESS))
            return true;
    }
    return false;
}

/* NULL if the table is full. */
static struct blocked_task *note_blocked(const struct worker *worker)
{
    const struct timed_task *task = &worker->task;
    for (size_t i = 0; i < MOST_BLOCKED; i++) {
        struct blocked_task *entry = &blocked_tasks[i];
        if (!atomic_compare_exchange_strong(&entry->pid, &(pid_t){0}, -1))
            continue;
        entry->tid = worker->task_tid;
        entry->since_ns = monotonic_ns() - task->timeout_ns;
        entry->pid = task->pid;
        for (size_t end = blocked_end; end <= i && !atomic_compare_exchange_weak(&blocked_end, &end, i + 1);)
            continue;
        return entry;
    }
    return NULL;
}

static void *run_thread(void *argument)
{
    struct worker *worker = argument;
    serve(worker);
    if (worker->task.discard)
        worker->task.discard(worker->data);
    if (worker->blocked)
        worker->blocked->pid = 0;
    free(worker);
    return NULL;
}

/* It inherits the caller's CPU and priority, and takes none of the process's signals. */
static struct worker *start_thread(void)
{
    SCOPED(free_memory) struct worker *worker = NEW(struct worker);
    worker->futex_flags = FUTEX_PRIVATE_FLAG;
    worker->cpu = cpu_pin_caller();
    worker->realtime = sched_getscheduler(0) == SCHED_FIFO;
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, &attributes, run_thread, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (!started)
        return NULL;
    pthread_getcpuclockid(thread, &worker->clock);
    return TAKE(worker);
}

/* False if it has finished after all. */
static bool abandon(struct worker *worker)
{
    uint64_t used_ns = clock_ns(worker->clock);
    worker->blocked = note_blocked(worker);
    if (atomic_compare_exchange_strong(&worker->state, &(int){WORKER_BUSY}, WORKER_ABANDONED)) {
        abandoned_cpu_ns += used_ns;
        return true;
    }
    if (worker->blocked)
        worker->blocked->pid = 0;
    return false;
}

static bool run_in_thread(const struct timed_task *task, void *data, size_t size)
{
    if (timed_task_is_blocked(task->pid, task->tid, task->timeout_ns) || blocked_tasks[MOST_BLOCKED - 1].pid)
        return false;
    SCOPED(cpu_pin_end) struct cpu_pin_scope scope = cpu_pin_begin();
    struct worker *worker = own_worker = own_worker ?: start_thread();
    if (!worker)
        return false;
    cpu_pin_worker(worker->tid, &worker->cpu);
    submit(worker, task, data, size);
    /* Yielding lets it finish without our setting a timer, which is slow in a virtual machine. Without a
     * real-time priority, the CPU would go to other processes instead. */
    if (worker->realtime)
        sched_yield();
    bool done = worker->state == WORKER_IDLE || await(worker) || !abandon(worker);
    if (done)
        memcpy(data, worker->data, size);
    else
        own_worker = NULL;
    return done;
}

bool timed_task_run(const struct timed_task *task, void *data, size_t size)
{
    bool done = run_in_thread(task, data, size);
    failures += !done;
    return done;
}

uint64_t timed_task_cpu_ns(void)
{
    return abandoned_cpu_ns + (own_worker ? clock_ns(own_worker->clock) : 0);
}

uint64_t timed_task_failures(void)
{
    return failures;
}

static bool start_process(struct worker_process *process)
{
    struct worker *worker =
        mmap(NULL, sizeof *worker, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (worker == MAP_FAILED)
        return false;
    worker->cpu = cpu_pin_caller();
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        /* A reader of our output waits for every copy of the descriptor to be closed. */
        close_all_but(NULL, 0, false);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            serve(worker);
        _exit(0);
    }
    if (child < 0) {
        munmap(worker, sizeof *worker);
        return false;
    }
    clock_getcpuclockid(child, &worker->clock);
    process->worker = worker;
    process->pid = child;
    return true;
}

static void end_process(struct worker_process *process, int wait_flags)
{
    /* Where a sandbox refuses the call, the worker ends when we do. */
    if (kill(process->pid, SIGKILL) == 0)
        waitpid(process->pid, NULL, wait_flags);
    munmap(TAKE(process->worker), sizeof(struct worker));
    process->pid = 0;
}

bool timed_task_run_in(struct worker_process *process, const struct timed_task *task, void *data, size_t size)
{
    SCOPED(cpu_pin_end) struct cpu_pin_scope scope = cpu_pin_begin();
    if (task->pid == process->blocked_on || process->lost >= MOST_LOST_PROCESSES ||
        (!process->worker && !start_process(process)))
        return false;
    cpu_pin_worker(process->pid, &process->worker->cpu);
    submit(process->worker, task, data, size);
    if (await(process->worker)) {
        memcpy(data, process->worker->data, size);
        return true;
    }
    end_process(process, WNOHANG);
    process->lost++;
    process->blocked_on = task->pid;
    return false;
}

void worker_process_prepare(struct worker_process *process)
{
    SCOPED(cpu_pin_end) struct cpu_pin_scope scope = cpu_pin_begin();
    if (!process->worker && !process->lost)
        start_process(process);
}

void worker_process_end(struct worker_process *process)
{
    if (process->worker)
        end_process(process, 0);
}
