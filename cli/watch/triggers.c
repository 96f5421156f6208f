#include "cli/watch/triggers.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/run_finish.h"
#include "diagnose/last_stacks.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_bool is_signalled;

static void on_signal(int number)
{
    (void)number;
    is_signalled = true;
}

bool triggers_begin(struct triggers *triggers, const struct options *options, struct error *err)
{
    *triggers = (struct triggers){.options = options, .cpu.most_percent = options->watch.cpu_percent};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    return !options->watch.stall_ns || (triggers->stall = stall_trigger_create(options, err));
}

void triggers_clear(struct triggers *triggers)
{
    main_processes_clear(&triggers->processes);
    stall_trigger_destroy(triggers->stall);
    hang_trigger_clear(&triggers->hang);
    incident_close(&triggers->incident);
    incident_dump_clear(&triggers->dump);
}

void triggers_observe(struct triggers *triggers, const struct session *session, uint32_t thread)
{
    if (triggers->stall)
        stall_trigger_observe(triggers->stall, session, thread);
    hang_trigger_observe(&triggers->hang, session, thread);
    incident_dump_observe(&triggers->dump, session, thread);
}

void triggers_end_thread(struct triggers *triggers, uint32_t thread)
{
    if (triggers->stall)
        stall_trigger_end_thread(triggers->stall, thread);
    hang_trigger_end_thread(&triggers->hang, thread);
    incident_dump_end_thread(&triggers->dump, thread);
}

static uint64_t run_time_ns(const struct session *session)
{
    return excess(monotonic_ns(), session->start_monotonic_ns);
}

/* `process_name` is NULL for the service as a whole. Returns whether the open incident has this trigger. */
static bool raise_trigger(struct triggers *triggers, const struct session *session, enum trigger trigger,
                          const char *process_name, const char *reason)
{
    /* If we have fallen behind, the incident is where the samples are. */
    uint64_t time_ns = MIN(run_time_ns(session), session->checkpoint.time_ns + NS_PER_S);
    return incident_raise(&triggers->incident, trigger,
                          process_name ?: main_processes_name(&triggers->processes, session), reason,
                          time_ns);
}

void triggers_end_process(struct triggers *triggers, const struct session *session, uint32_t id)
{
    const struct session_process *process = &session->processes[id];
    cpu_trigger_end_process(&triggers->cpu, process);
    /* Ctrl-C reaches a launched command too. */
    if (!triggers->processes.is_main[id] || (interrupt_signal() && process->pid == session->command_pid))
        return;
    SCOPED(free_memory) char *reason = text_format("process %d (%s) ended", process->pid, process->name);
    raise_trigger(triggers, session, TRIGGER_END, process->name, reason);
}

void triggers_note_death(struct triggers *triggers, const struct session *session)
{
    char **reason = &triggers->incident.reasons[TRIGGER_END];
    SCOPED(destroy_diagnosis) struct diagnosis *death = *reason ? diagnose_death(session) : NULL;
    if (!death)
        return;
    free(*reason);
    *reason = describe_command_death(session->command_pid, session_command_status(session));
    incident_dump_add_death(&triggers->dump, death, triggers->options->report.filters.native);
}

static void take_dump(struct triggers *triggers, const struct session *session, bool is_late)
{
    if (!session->finished)
        incident_dump_take(&triggers->dump, session, triggers->options->report.filters.native, is_late);
    triggers->awaits_dump = false;
}

static bool lacks_dump(const struct triggers *triggers)
{
    return !triggers->dump.text || triggers->dump.is_late;
}

static void check_cpu(struct triggers *triggers, const struct session *session)
{
    double percent = triggers->cpu.most_percent > 0 ? cpu_trigger_check(&triggers->cpu, session) : 0;
    if (percent == 0)
        return;
    SCOPED(free_memory) char *reason = text_format("%.0f%% of a core for a second", percent);
    if (raise_trigger(triggers, session, TRIGGER_CPU, NULL, reason))
        triggers->awaits_dump = lacks_dump(triggers);
}

static void check_hang(struct triggers *triggers, const struct session *session)
{
    /* A hang that an open incident has come to must not become one of its own. */
    SCOPED(free_memory)
    char *headline = hang_trigger_check(&triggers->hang, session, triggers->incident.is_open);
    if (!headline)
        return;
    raise_trigger(triggers, session, TRIGGER_HANG, NULL, headline);
    take_dump(triggers, session, false);
    if (triggers->stall)
        stall_trigger_excuse_lock_waits(triggers->stall);
}

uint64_t triggers_check(struct triggers *triggers, const struct session *session)
{
    struct stall_status stall = {.due_ns = UINT64_MAX};
    if (!session->start_monotonic_ns)
        return UINT64_MAX;
    if (triggers->stall)
        stall = stall_trigger_check(triggers->stall, session,
                                    session->finished ? session->checkpoint.time_ns : run_time_ns(session));
    if (stall.reason && raise_trigger(triggers, session, TRIGGER_STALL, stall.process_name, stall.reason) &&
        lacks_dump(triggers))
        take_dump(triggers, session, stall.is_over);
    if (triggers->incident.reasons[TRIGGER_STALL] && !triggers->incident.stalled_tid)
        triggers->incident.stalled_tid = stall.tid;
    if (triggers->checkpoint_ns != session->checkpoint.time_ns && !session->finished) {
        triggers->checkpoint_ns = session->checkpoint.time_ns;
        check_cpu(triggers, session);
        check_hang(triggers, session);
    }
    if (atomic_exchange(&is_signalled, false)) {
        raise_trigger(triggers, session, TRIGGER_SIGNAL, NULL, "asked for by SIGUSR1");
        triggers->awaits_dump = lacks_dump(triggers);
    }
    if (stall.lasts || triggers->cpu.is_high)
        incident_prolong(&triggers->incident, run_time_ns(session));

    incident_dump_collect(&triggers->dump, triggers->awaits_dump || stall.is_near || triggers->cpu.is_near);
    if (triggers->awaits_dump && incident_dump_has_enough(&triggers->dump, session))
        take_dump(triggers, session, false);
    return triggers->awaits_dump ? session->period_ns : excess(stall.due_ns, run_time_ns(session));
}

void triggers_close_incident(struct triggers *triggers)
{
    incident_close(&triggers->incident);
    incident_dump_drop(&triggers->dump);
    triggers->awaits_dump = false;
}
