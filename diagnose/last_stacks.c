#include "diagnose/last_stacks.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/signal_name.h"
#include "base/text.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"
#include "diagnose/verdict/findings.h"
#include "diagnose/waits/examine.h"

#include <string.h>
#include <sys/wait.h>

char *describe_command_death(pid_t pid, int wait_status)
{
    return text_format("the command (pid %d) died of %s (%s)%s", pid, signal_name(WTERMSIG(wait_status)).text,
                       strsignal(WTERMSIG(wait_status)), WCOREDUMP(wait_status) ? ", and left a core" : "");
}

/* The process is gone, so a wait is known only by its call and its frames. */
static const char *name_wait(struct dump_context *context, const struct dump_thread *thread)
{
    const struct wait *wait = &thread->wait;
    const char *kind = wait_kind_description(wait->kind);
    if (thread->call.number == NO_SYSCALL)
        return "the kernel";
    if (wait->kind == WAIT_JOIN)
        return "the end of a thread";
    if (strcmp(wait_preposition(wait), "in") == 0)
        return wait->text;
    return text_starts_with(kind, "the ") ? kind
                                          : context_format(context, "%s %s", *kind == 'i' ? "an" : "a", kind);
}

static void add_thread(struct dump_context *context, const struct session_thread *last)
{
    struct diagnosis *diagnosis = context->diagnosis;
    const struct session *session = diagnosis->session;
    struct dump_thread thread = {
        .pid = session->command_pid,
        .tid = last->tid,
        .name = context_format(context, "%s", last->name),
        .process_name = context_format(context, "%s", session->last_stacks.process_name ?: ""),
        .is_target = true,
        .sampled = last,
        .frames = last->frames,
        .depth = last->depth,
        .truncated = last->last.truncated,
        .times = last->last.times,
        .activity = last->last.activity,
        .state = state_of(session, last),
        .call = last->last.call,
        .class = wait_classify(session, last),
        .role = activity_lasts(last->last.activity) ? ROLE_NONE : ROLE_BUSY,
    };
    thread.wait = wait_outline(context, &thread);
    thread.wait.text = name_wait(context, &thread);
    thread.activity_text = describe_activity(context, &thread, false);
    *APPEND(diagnosis->threads, diagnosis->thread_count) = duplicate(&thread, sizeof thread);
}

struct diagnosis *diagnose_command_death(struct target *target, const struct session *session)
{
    int status;
    if (!session_command_has_ended(session, &status) || !WIFSIGNALED(status))
        return NULL;
    SCOPED(context_end) struct dump_context context;
    context_begin(&context, target, session);
    struct diagnosis *diagnosis = context.diagnosis;
    diagnosis->signal = WTERMSIG(status);
    for (size_t i = 0; i < session->last_stacks.count; i++)
        add_thread(&context, &session->last_stacks.threads[i]);
    group_by_stack(&context);
    SCOPED(free_memory) char *death = describe_command_death(session->command_pid, status);
    struct finding *finding =
        finding_add(&context, FINDING_SIGNAL, context_format(&context, "Signal: %s", death));
    if (diagnosis->thread_count == 0) {
        finding_detail(finding, "it was too short-lived to be sampled");
        return diagnosis;
    }
    SCOPED(thread_group_clear) struct thread_group all = {0};
    for (size_t i = 0; i < diagnosis->group_count; i++)
        for (size_t member = 0; member < diagnosis->groups[i].count; member++)
            thread_group_add(&all, diagnosis->groups[i].threads[member]);
    finding_detail(finding, "in the last samples, which need not show where it died:");
    finding_describe_all(&context, finding, &all);
    return diagnosis;
}
