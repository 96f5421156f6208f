#include "sampler/core_sampler.h"

#include "attach/refusal.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/main_loop.h"
#include "sampler/sample_walker.h"
#include "sampler/thread_identity.h"
#include "sampler/unwind_worker.h"
#include "target/core/core_target.h"

#include <string.h>
#include <sys/prctl.h>

enum { MOST_BACKLOG = 64 << 10 };

struct core_sampler {
    struct target *target;
    struct channel_writer *channel;
    struct sample_walker *walker;
    struct sampled_process process;
    uint64_t period_ns;
    uint64_t running_ns; /* of all threads so far */
};

static void send_process(const struct core_sampler *sampler)
{
    struct target *target = sampler->target;
    const char *command_line = target->core->command_line ?: "";
    struct thread_stat leader = {0};
    target->thread_stat(target, sampler->process.pid, sampler->process.pid, &leader);
    struct wire_process message = {.pid = sampler->process.pid, .parent_pid = leader.parent};
    memcpy(message.name, leader.name, sizeof message.name);
    channel_add(sampler->channel, WIRE_PROCESS, &message, sizeof message, command_line,
                strlen(command_line) + 1);
}

/* In a profile, each thread weighs one period. */
static void sample_thread(struct core_sampler *sampler, uint32_t id, pid_t tid)
{
    struct target *target = sampler->target;
    pid_t pid = sampler->process.pid;
    struct sampled_thread thread = {id, &sampler->process, .files = thread_files_for(pid, tid)};
    target->thread_stat(target, pid, tid, &thread.counters.stat);
    names_send_thread(sampler->channel, &thread, 0);
    struct blocked_at place;
    bool is_blocked = target->thread_call(target, pid, tid, &place) == CALL_BLOCKED;
    struct raw_sample sample = {
        .kind = SAMPLE_SNAPSHOT,
        .thread = &thread,
        .observation = {id, is_blocked ? ACTIVITY_BLOCKED : ACTIVITY_RUNNING, .ticks = 1,
                        .call = is_blocked ? place.call : (struct syscall_entry){.number = NO_SYSCALL}},
        .snapshot.registers = core_target_registers(target, tid),
        .is_from_core = true,
    };
    target->thread_times(target, pid, tid, &sample.observation.times);
    sample_walker_report(sampler->walker, &sample);
    uint64_t run_ns = is_blocked ? 0 : sampler->period_ns;
    struct wire_account account = {id, {.run_ns = run_ns, .user_ns = run_ns}};
    CHANNEL_ADD(sampler->channel, WIRE_ACCOUNT, account);
    sampler->running_ns += run_ns;
}

static void finish(const struct core_sampler *sampler)
{
    struct wire_process_cpu cpu = {.cpu_ns = sampler->running_ns, .user_ns = sampler->running_ns};
    CHANNEL_ADD(sampler->channel, WIRE_PROCESS_CPU, cpu);
    struct checkpoint checkpoint = {.time_ns = sampler->period_ns,
                                    .ticks = 1,
                                    .mode = MODE_FREEZE,
                                    .gaps = sample_walker_gaps(sampler->walker),
                                    .final = true};
    CHANNEL_ADD(sampler->channel, WIRE_CHECKPOINT, checkpoint);
    channel_add(sampler->channel, WIRE_END, NULL, 0, "", 1);
    channel_drain(sampler->channel);
}

_Noreturn void core_sampler_main(const struct sampler_config *config, int socket, const sigset_t *mask)
{
    /* It holds no thread, so it may be ended at any point. */
    prctl(PR_SET_NAME, SAMPLER_NAME);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    raise_descriptor_limit();
    struct target *target = config->core;
    struct core_sampler sampler = {target, channel_writer_create(socket, true),
                                   .process.pid = target->core->pid, .period_ns = NS_PER_S / config->rate_hz};
    struct rule_service *rules = unwind_workers_create(sampler.channel);
    sampler.walker = sample_walker_create_for(target, sampler.channel, rules, false);
    struct wire_started started = {monotonic_ns(), target->core->written_ns};
    CHANNEL_ADD(sampler.channel, WIRE_STARTED, started);
    send_process(&sampler);
    size_t count;
    pid_t *tids = target->list_threads(target, sampler.process.pid, &count);
    sample_walker_add_process(sampler.walker, &sampler.process, *tids);
    for (uint32_t id = 0; id < count; id++) {
        sample_thread(&sampler, id, tids[id]);
        if (id == 0 || channel_backlog(sampler.channel) > MOST_BACKLOG)
            channel_drain(sampler.channel);
    }
    free(tids);
    finish(&sampler);
    symbols_finish();
    unwind_workers_stop(rules);
    _exit(EXIT_SUCCESS);
}
