#include "sampler/main_loop.h"

#include "attach/alarm.h"
#include "attach/refusal.h"
#include "base/file.h"
#include "base/memory.h"
#include "sampler/descendants.h"
#include "sampler/idle_scan.h"
#include "sampler/launch.h"
#include "sampler/name_search.h"
#include "sampler/perf_events/counter_totals.h"
#include "sampler/perf_events/ring_size.h"
#include "sampler/priority.h"
#include "sampler/ptrace/cpu_workers.h"
#include "sampler/ptrace/timing.h"
#include "sampler/sample_walker.h"
#include "sampler/unwind_worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* How fresh the front's figures and stacks are, as for `top`. */
#define CHECKPOINT_EVERY_NS (500 * NS_PER_MS)
#define FLUSH_EVERY_NS (100 * NS_PER_MS)
/* A second for transfers to finish, and soon enough to end within two seconds of -d. */
#define WIND_DOWN_WITHIN_NS (1400 * NS_PER_MS)

enum { FLUSH_BYTES = 64 << 10, MOST_BACKLOG = 8 << 20, MOST_DESCRIPTORS = 1 << 15, IDLE_SCAN_PERCENT = 20 };

struct main_loop {
    const struct sampler_config *config;
    int socket;
    pid_t command_pid;
    struct rule_service *rules;
    struct thread_table table;
    struct descendants descendants;
    struct name_search names;
    struct counter_totals totals;
    uint64_t counts[MAX_COUNTERS];
    bool awaits_first_tick; /* the prompt first tick is not complete yet */
    uint64_t checkpoint_ns, flush_ns, command_rest_ns;
};

static atomic_bool ending;

static void on_end_signal(int number)
{
    (void)number;
    ending = true;
}

int raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, MOST_DESCRIPTORS);
}

/* From here on, nothing that is done to the user's terminal, pipes or process group reaches us. */
static void detach_from_front(int socket, const struct counter_totals *totals)
{
    static const int end_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT};
    struct sigaction end = {.sa_handler = on_end_signal};
    sigfillset(&end.sa_mask);
    setsid();
    for (size_t i = 0; i < COUNT_OF(end_signals); i++) {
        /* One that is pending was meant for the front. */
        signal(end_signals[i], SIG_IGN);
        sigaction(end_signals[i], &end, NULL);
    }
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);
    /* It asks the front of watch for a recording, and `pkill -f` sends it to us too. */
    signal(SIGUSR1, SIG_IGN);
    /* Ignoring it would have the kernel reap the tracees that are our descendants. */
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, SAMPLER_NAME);
    /* The CPU workers must hear of it also while the main loop is stuck in the kernel. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    int kept_fds[1 + MAX_COUNTERS] = {socket};
    for (size_t i = 0; i < totals->fd_count; i++)
        kept_fds[1 + i] = totals->fds[i];
    close_all_but(kept_fds, 1 + totals->fd_count, false);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm_install();
}

static void prepare_for_sampling(int descriptor_limit)
{
#ifdef M_MMAP_THRESHOLD
    /* Fresh pages for each snapshot would fault while the target is held. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif
    /* Once there are threads, growing the table of descriptors takes milliseconds. */
    close(fcntl(STDIN_FILENO, F_DUPFD, descriptor_limit - 1));
}

static void find_targets(struct main_loop *loop)
{
    const struct sampler_config *config = loop->config;
    for (size_t i = 0; i < config->pid_count; i++)
        thread_table_add_process(&loop->table, config->pids[i]);
    if (loop->command_pid)
        thread_table_add_process(&loop->table, loop->command_pid);
    if (config->children)
        descendants_add_new(&loop->descendants, &loop->table);
    else if (!config->prompt_first_tick)
        descendants_note_left_out(&loop->descendants, &loop->table);
    for (size_t i = 0; i < loop->table.process_count && !config->command; i++)
        counter_totals_open_for_process(&loop->totals, loop->table.processes[i]->pid);
}

static void plan_checkpoint(struct main_loop *loop, uint64_t now_ns)
{
    uint64_t span_ns = loop->config->span_ns, wait_ns = CHECKPOINT_EVERY_NS;
    if (span_ns)
        wait_ns = MIN(wait_ns, span_ns - (now_ns - loop->table.schedule.start_ns) % span_ns);
    loop->checkpoint_ns = now_ns + wait_ns;
}

static void start(struct main_loop *loop)
{
    const struct sampler_config *config = loop->config;
    struct wire_started started = {monotonic_ns(), clock_ns(CLOCK_REALTIME)};
    loop->table.schedule = (struct tick_schedule){
        .start_ns = started.monotonic_ns,
        .period_ns = NS_PER_S / config->rate_hz,
        .end_ns = config->duration_ns ? started.monotonic_ns + config->duration_ns : UINT64_MAX,
        .prompt_first_tick = config->prompt_first_tick,
    };
    loop->awaits_first_tick = config->prompt_first_tick;
    plan_checkpoint(loop, started.monotonic_ns);
    CHANNEL_ADD(loop->table.channel, WIRE_STARTED, started);
    counter_totals_start(&loop->totals);
    thread_table_start(&loop->table, config->command);
    if (config->children)
        unseen_children_start(&loop->descendants.unseen, &loop->table);
}

static void send_checkpoint(struct main_loop *loop, uint64_t time_ns, bool final)
{
    const struct tick_schedule *schedule = &loop->table.schedule;
    bool is_prompt = loop->config->prompt_first_tick;
    uint64_t ticks =
        final ? schedule_tick_after(schedule, time_ns - 1) : schedule_period_at(schedule, time_ns);
    struct checkpoint checkpoint = {
        .time_ns = time_ns - schedule->start_ns,
        .ticks = MAX(ticks, is_prompt),
        .stops = loop->table.stops,
        .pause_ns = loop->table.pause_ns,
        .unseen_children_ns = loop->descendants.unseen.cpu_ns,
        .command_rest_ns = loop->command_rest_ns,
        .final = final,
    };
    loop->table.source->count(loop->table.source, &checkpoint);
    checkpoint.gaps |= loop->table.gaps | sample_walker_gaps(loop->table.walker) |
                       (loop->totals.lacks_descriptors ? GAP_DESCRIPTORS : 0);
    memcpy(checkpoint.counter_totals, loop->counts, sizeof loop->counts);
    checkpoint.missed_ticks = MIN(checkpoint.missed_ticks, ticks);
    CHANNEL_ADD(loop->table.channel, WIRE_CHECKPOINT, checkpoint);
}

static void report(struct main_loop *loop)
{
    struct thread_table *table = &loop->table;
    /* If this pass was held up, the time of the samples that came meanwhile would go to the earlier ones. */
    if (monotonic_ns() >= loop->checkpoint_ns)
        thread_table_collect(table);
    uint64_t now_ns = monotonic_ns();
    size_t backlog = channel_backlog(table->channel);
    table->source->set_congested(table->source, backlog > MOST_BACKLOG);
    bool due =
        now_ns >= loop->checkpoint_ns || (loop->awaits_first_tick && thread_table_has_observed_all(table));
    /* Close to the end, the last checkpoint will do. */
    uint64_t close_ns = MIN(CHECKPOINT_EVERY_NS, loop->config->span_ns ?: UINT64_MAX) / 2;
    bool superfluous = !loop->awaits_first_tick && now_ns + close_ns > table->schedule.end_ns;
    if (due && !superfluous && backlog <= MOST_BACKLOG) {
        thread_table_send_accounts(table);
        send_checkpoint(loop, now_ns, false);
        plan_checkpoint(loop, now_ns);
        loop->awaits_first_tick = false;
    }
    /* Each flush wakes the front, perhaps on the target's CPU. */
    if (due || backlog > FLUSH_BYTES || now_ns >= loop->flush_ns || loop->config->prompt_first_tick ||
        loop->config->reports_at_once) {
        channel_flush(table->channel);
        loop->flush_ns = now_ns + FLUSH_EVERY_NS;
    }
}

/* The CPU workers keep the rate; this loop need only be quick where threads come and go. */
static uint64_t pace_ns(const struct main_loop *loop, uint64_t now_ns)
{
    uint64_t period_ns = loop->table.schedule.period_ns;
    if (loop->awaits_first_tick)
        return 100 * NS_PER_US + (now_ns - loop->table.schedule.start_ns) / 8;
    bool has_churn = now_ns < loop->table.changed_ns + NS_PER_S;
    return MIN(MAX(period_ns, (has_churn ? 1 : 10) * NS_PER_MS), 50 * NS_PER_MS);
}

/* At a tick where there is one: the interrupt that wakes the CPU workers then serves us too. */
static uint64_t next_pass_ns(const struct main_loop *loop, uint64_t now_ns, uint64_t pace)
{
    const struct tick_schedule *schedule = &loop->table.schedule;
    if (pace < schedule->period_ns || loop->awaits_first_tick)
        return now_ns + pace;
    return schedule_tick_time(schedule, schedule_period_at(schedule, now_ns + pace)) +
           lock_copies_lag_ns(&loop->table.lock_copier, now_ns);
}

/* False when the front wants the run to end. */
static bool sleep_until(const struct main_loop *loop, uint64_t deadline_ns)
{
    struct pollfd front = {.fd = loop->socket, .events = POLLIN};
    struct timespec timeout = ns_to_timespec(excess(deadline_ns, monotonic_ns()));
    return ppoll(&front, 1, &timeout, NULL) <= 0;
}

/* A thread that is found at a tick is sampled after it, at a moment that depends on when we got a CPU. So
 * threads that may not live until the next tick are looked for just before each. False as sleep_until(). */
static bool list_ahead_of_tick(struct main_loop *loop, uint64_t next_pass_ns)
{
    struct thread_table *table = &loop->table;
    if (loop->config->no_stop || loop->config->freeze || !thread_table_has_short_lives(table))
        return true;
    uint64_t tick = schedule_tick_after(&table->schedule, monotonic_ns() + LISTING_LEAD_NS);
    uint64_t due_ns = schedule_tick_time(&table->schedule, tick) - LISTING_LEAD_NS;
    if (due_ns >= next_pass_ns)
        return true;
    if (!sleep_until(loop, due_ns))
        return false;
    thread_table_list_ahead(table, tick);
    return true;
}

static bool targets_remain(const struct main_loop *loop)
{
    const struct thread_table *table = &loop->table;
    if (loop->config->followed_name)
        return true;
    return loop->command_pid ? thread_table_find(table, loop->command_pid) != NULL : table->process_count > 0;
}

static void run(struct main_loop *loop)
{
    struct thread_table *table = &loop->table;
    uint64_t end_ns = table->schedule.end_ns;
    for (uint64_t now_ns = monotonic_ns(); now_ns < end_ns && !ending;) {
        uint64_t pace = pace_ns(loop, now_ns);
        thread_table_collect(table);
        if (!loop->awaits_first_tick)
            idle_scan_run(table, monotonic_ns() + pace / 100 * IDLE_SCAN_PERCENT);
        thread_table_update(table);
        if (!targets_remain(loop))
            break;
        if (loop->config->followed_name && name_search_add_new(&loop->names, table))
            descendants_forget_search(&loop->descendants);
        if (loop->config->children)
            descendants_add_new(&loop->descendants, table);
        report(loop);
        uint64_t pass_ns = MIN(next_pass_ns(loop, now_ns, pace), end_ns);
        /* A span ends on time, whatever the rate. */
        if (loop->config->span_ns && loop->checkpoint_ns > monotonic_ns())
            pass_ns = MIN(pass_ns, loop->checkpoint_ns);
        if (!list_ahead_of_tick(loop, pass_ns) || !sleep_until(loop, pass_ns))
            break;
        now_ns = monotonic_ns();
    }
}

static void finish(struct main_loop *loop)
{
    struct thread_table *table = &loop->table;
    const struct tick_schedule *schedule = &table->schedule;
    uint64_t end_ns = MIN(monotonic_ns(), schedule->end_ns);
    ending = true;
    counter_totals_read(&loop->totals, loop->counts);
    thread_table_collect(table);
    thread_table_send_accounts(table);
    if (loop->config->children)
        loop->command_rest_ns = unseen_children_finish(&loop->descendants.unseen, table);
    const char *trouble = table->source->finish(table->source, monotonic_ns() + WIND_DOWN_WITHIN_NS);
    thread_table_collect(table);
    send_checkpoint(loop, end_ns, true);
    /* The search below reads every process of the machine, and the front may not wait that long. */
    channel_flush(table->channel);
    if (!loop->config->children && !loop->config->prompt_first_tick)
        descendants_send_left_out(&loop->descendants, table, end_ns - schedule->start_ns);
    channel_add(table->channel, WIRE_END, NULL, 0, trouble, strlen(trouble) + 1);
    channel_drain(table->channel);
    /* A transfer in a thread that cannot run, as in a frozen cgroup, still needs us. */
    table->source->finish(table->source, INT64_MAX);
    unwind_workers_stop(loop->rules);
}

_Noreturn void sampler_main(const struct sampler_config *config, int socket, int command_status_fd,
                            const sigset_t *command_mask)
{
    struct main_loop loop = {
        .config = config, .socket = socket, .descendants.front_pid = getppid(), .totals.config = config};
    struct channel_writer *channel = channel_writer_create(socket, config->prompt_first_tick);
    if (config->command) {
        const struct launcher **launcher = &loop.descendants.unseen.launcher;
        counter_totals_open_for_command(&loop.totals);
        struct wire_launched launched = launch_command(config, command_mask, command_status_fd, launcher);
        if (write(socket, &launched, sizeof launched) < 0 || launched.error)
            _exit(EXIT_FAILURE);
        loop.command_pid = launched.pid;
        loop.descendants.launcher_pid = (*launcher)->pid;
    }
    detach_from_front(socket, &loop.totals);
    int descriptor_limit = raise_descriptor_limit();
    /* For stake-unwind too, which runs on our CPU, be that the target's. */
    priority_give_way();
    loop.rules = unwind_workers_create(channel);
    struct sample_walker *walker = sample_walker_create(channel, loop.rules, config->is_endless);
    struct thread_table *table = &loop.table;
    *table = (struct thread_table){channel,
                                   walker,
                                   .queue.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .config = config,
                                   .descriptor_limit = descriptor_limit,
                                   .on_process_end = unseen_children_note_end,
                                   .context = &loop.descendants.unseen};
    table->source = cpu_workers_create(
        &(struct source_setup){&table->schedule, &table->queue, walker, &ending, descriptor_limit, config});
    if (config->no_stop && !config->prompt_first_tick)
        table->spare_idle_rings = ring_count_for_idle_threads(config);
    if (config->kernel_frames)
        sample_walker_announce_kernel(walker);
    prepare_for_sampling(descriptor_limit);
    loop.names.pattern.front_pid = loop.descendants.front_pid;
    /* The front has checked it. */
    if (config->followed_name &&
        !name_pattern_compile(&loop.names.pattern, config->followed_name, &(struct error){0}))
        _exit(EXIT_FAILURE);
    find_targets(&loop);
    start(&loop);
    run(&loop);
    finish(&loop);
    _exit(EXIT_SUCCESS);
}
