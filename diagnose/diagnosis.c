#include "diagnose/diagnosis.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text_stream.h"
#include "diagnose/verdict/findings.h"
#include "diagnose/verdict/words.h"
#include "diagnose/waits/waits.h"

enum { FINDINGS_OF_A_KIND = 3, SMALL_PROCESS_THREADS = 4 };

static const char *const finding_names[] = {
    [FINDING_DEADLOCK] = "deadlock",
    [FINDING_ABANDONED_LOCK] = "abandoned_lock",
    [FINDING_STOPPED] = "stopped",
    [FINDING_TIMED_CYCLE] = "timed_cycle",
    [FINDING_POSSIBLE_CYCLE] = "possible_cycle",
    [FINDING_DISK] = "disk",
    [FINDING_QUEUE] = "queue",
    [FINDING_SPIN] = "spin",
    [FINDING_BUSY] = "busy",
    [FINDING_SEEN] = "seen",
};

const char *finding_kind_name(enum finding_kind kind)
{
    return finding_names[kind];
}

static bool is_worth_examining(struct inquiry *inquiry, const struct examined_thread *thread,
                               bool proven_only)
{
    enum wait_kind kind = thread->class.kind;
    /* The call alone can take a parked thread for a semaphore's waiter, and knows no more of a stripped
     * musl's. */
    bool may_hang = wait_can_name_others(kind) || kind == WAIT_SEMAPHORE || kind == WAIT_FUTEX;
    if (thread->is_target)
        return may_hang || !proven_only;
    return monotonic_ns() < inquiry->deadline_ns &&
           (may_hang || inquiry_process(inquiry, thread->pid)->thread_count <= SMALL_PROCESS_THREADS);
}

/* The list grows meanwhile, by the threads of the processes that are waited for. */
static void examine_threads(struct inquiry *inquiry, bool proven_only)
{
    for (size_t i = 0; i < inquiry->diagnosis->thread_count; i++) {
        struct examined_thread *thread = inquiry->diagnosis->threads[i];
        const struct wait *wait = &thread->wait;
        thread->wait = is_worth_examining(inquiry, thread, proven_only) ? wait_examine(inquiry, thread)
                                                                        : wait_outline(inquiry, thread);
        if (thread->activity == ACTIVITY_BLOCKED)
            thread->state = wait_kind_state(wait->kind);
        if (wait->holder == HOLDER_ALIVE && inquiry_find_thread(inquiry, wait->owner_tid) == NO_ID)
            inquiry_list_threads(inquiry, wait->owner_pid);
        for (size_t peer = 0; peer < wait->peer_count; peer++)
            inquiry_list_threads(inquiry, wait->peers[peer]);
    }
}

/* Stable, since each part has put its own findings in order. */
static void put_gravest_first(struct diagnosis *diagnosis)
{
    struct finding *sorted = NULL;
    size_t count = 0;
    for (enum finding_kind kind = 0; kind <= FINDING_SEEN; kind++)
        for (size_t i = 0; i < diagnosis->finding_count; i++)
            if (diagnosis->findings[i].kind == kind)
                *APPEND(sorted, count) = diagnosis->findings[i];
    free(diagnosis->findings);
    diagnosis->findings = sorted;
}

struct diagnosis *diagnosis_create(const struct session *session, const struct lookout *lookout,
                                   const pid_t *targets, size_t target_count)
{
    SCOPED(inquiry_end) struct inquiry inquiry;
    inquiry_begin(&inquiry, session, lookout);
    for (size_t i = 0; session->trouble.message[0] && i < target_count; i++)
        inquiry_add_target(&inquiry, targets[i]);
    examine_threads(&inquiry, false);
    find_cycles(&inquiry, false);
    find_abandoned_locks(&inquiry);
    find_stopped_processes(&inquiry);
    bool is_explained = inquiry.diagnosis->finding_count > 0;
    find_disk_waits(&inquiry);
    find_queues(&inquiry, lookout);
    find_spins(&inquiry, lookout);
    group_by_stack(&inquiry);
    if (!is_explained)
        tell_what_was_seen(&inquiry);
    put_gravest_first(inquiry.diagnosis);
    for (size_t i = 0; i < inquiry.diagnosis->thread_count; i++)
        inquiry.diagnosis->threads[i]->doing =
            words_for_doing(&inquiry, inquiry.diagnosis->threads[i], false);
    return inquiry.diagnosis;
}

void diagnosis_destroy(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        free(diagnosis->findings[i].details);
        free(diagnosis->findings[i].tids);
    }
    for (size_t i = 0; i < diagnosis->group_count; i++)
        free(diagnosis->groups[i].threads);
    for (size_t i = 0; i < diagnosis->thread_count; i++)
        free(diagnosis->threads[i]);
    free(diagnosis->findings);
    free(diagnosis->groups);
    free(diagnosis->threads);
    intern_clear(&diagnosis->texts);
    free(diagnosis);
}

static char *spell_findings(const struct diagnosis *diagnosis, bool proven_only)
{
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    size_t of_kind[FINDING_SEEN + 1] = {0}, left_out = 0;
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        if (proven_only && !finding->proven)
            continue;
        if (++of_kind[finding->kind] > FINDINGS_OF_A_KIND) {
            left_out++;
            continue;
        }
        fprintf(out, "%s\n", finding->headline);
        for (size_t line = 0; line < finding->detail_count; line++)
            fprintf(out, "  %s\n", finding->details[line]);
    }
    if (left_out)
        fprintf(out, "And %zu more like these, which `stakeout dump -f json` lists\n", left_out);
    return text_stream_close(&text);
}

char *diagnosis_verdict(const struct diagnosis *diagnosis)
{
    return spell_findings(diagnosis, false);
}

char *diagnose_proven_hang(const struct session *session)
{
    struct inquiry inquiry;
    inquiry_begin(&inquiry, session, NULL);
    examine_threads(&inquiry, true);
    find_cycles(&inquiry, true);
    find_abandoned_locks(&inquiry);
    inquiry_end(&inquiry);
    SCOPED(free_memory) char *verdict = spell_findings(inquiry.diagnosis, true);
    diagnosis_destroy(inquiry.diagnosis);
    return *verdict ? TAKE(verdict) : NULL;
}
