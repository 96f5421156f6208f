#include "cli/watch/hang_trigger.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/classify_wait.h"
#include "diagnose/diagnosis.h"
#include "target/live/live_target.h"

#include <string.h>
#include <sys/resource.h>

/* A wait is looked into once it has lasted this long. */
#define REST_NS (900 * NS_PER_MS)
/* A hang can also be closed by a process that we do not sample. */
#define SEARCH_ANYWAY_NS (30 * NS_PER_S)
#define LONGEST_PAUSE_NS (120 * NS_PER_S)

/* The pause after a search, as a multiple of its CPU time. An idle service has long waits for pipes and
 * children, and hardly any for a lock. */
enum { PAUSE_FACTOR = 2000, LOCK_PAUSE_FACTOR = 100 };
/* A proof can fail now and then, as where a waiter wakes only to wait again. */
enum { MISSES_THAT_END_A_HANG = 3 };

struct resting_thread {
    bool may_hang;      /* by the kind of its wait */
    bool is_unexamined; /* no search has seen that wait */
    bool is_in_hang;    /* perhaps: it was in this wait when one was proved */
    uint64_t since_ns;
    uint64_t lock; /* the address, in STATE_LOCK */
};

void hang_trigger_clear(struct hang_trigger *trigger)
{
    free(trigger->threads);
    free(trigger->known);
}

void hang_trigger_observe(struct hang_trigger *trigger, const struct session *session, uint32_t id)
{
    while (trigger->thread_count <= id)
        *APPEND(trigger->threads, trigger->thread_count) = (struct resting_thread){0};
    struct resting_thread *thread = &trigger->threads[id];
    const struct session_thread *sampled = &session->threads[id];
    enum state state = state_of(session, sampled);
    uint64_t lock = state == STATE_LOCK ? sampled->last.call.arguments[0] : 0;
    if (!lock || lock != thread->lock)
        *thread = (struct resting_thread){.since_ns = sampled->last.tick * session->period_ns, .lock = lock};
    thread->is_unexamined = thread->may_hang =
        sampled->last.activity == ACTIVITY_BLOCKED && state != STATE_POLL && state != STATE_SLEEP;
}

void hang_trigger_end_thread(struct hang_trigger *trigger, uint32_t id)
{
    trigger->has_lost_thread = true;
    if (id >= trigger->thread_count)
        return;
    trigger->has_lost_waiter |= trigger->threads[id].is_in_hang;
    trigger->threads[id] = (struct resting_thread){0};
}

static bool is_at_rest(const struct resting_thread *thread, uint64_t now_ns)
{
    return now_ns >= thread->since_ns + REST_NS;
}

static bool search_is_due(const struct hang_trigger *trigger, uint64_t now_ns, bool is_urgent)
{
    bool has_new_wait = false, has_lock_wait = false;
    for (size_t id = 0; id < trigger->thread_count; id++) {
        const struct resting_thread *thread = &trigger->threads[id];
        if (!is_at_rest(thread, now_ns))
            continue;
        has_new_wait |= thread->is_unexamined;
        has_lock_wait |=
            thread->lock && (thread->is_unexamined || (trigger->has_lost_thread && !thread->is_in_hang));
    }
    uint64_t waited_ns = now_ns - trigger->searched_ns;
    if (trigger->has_lost_waiter || (is_urgent && (has_new_wait || has_lock_wait)))
        return true;
    uint64_t pause_ns =
        trigger->cost_ns * (has_lock_wait || trigger->missed_count ? LOCK_PAUSE_FACTOR : PAUSE_FACTOR);
    return (has_new_wait || has_lock_wait || trigger->missed_count || waited_ns >= SEARCH_ANYWAY_NS) &&
           waited_ns >= MIN(pause_ns, LONGEST_PAUSE_NS);
}

/* With that of the worker that reads the targets' memory. */
static uint64_t own_cpu_ns(void)
{
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) + timeval_to_ns(children.ru_utime) +
           timeval_to_ns(children.ru_stime);
}

static char *search(struct hang_trigger *trigger, const struct session *session)
{
    uint64_t before_ns = own_cpu_ns();
    struct target *target = live_target_create();
    char *verdict = diagnose_proven_hang(target, session, NULL);
    live_target_destroy(target);
    trigger->cost_ns = own_cpu_ns() - before_ns;
    trigger->searched_ns = session->checkpoint.time_ns;
    for (size_t id = 0; id < trigger->thread_count; id++)
        trigger->threads[id].is_unexamined &= !is_at_rest(&trigger->threads[id], trigger->searched_ns);
    return verdict;
}

/* Its other lines are indented, and change as more threads queue up. */
static size_t count_headlines(const char *verdict)
{
    size_t count = 0;
    for (const char *line = verdict; line && *line; line = strchr(line, '\n') + 1)
        count += *line != ' ';
    return count;
}

/* The first that `known` lacks, which the caller frees; or NULL. */
static char *find_new_headline(const char *verdict, const char *known)
{
    for (const char *line = verdict; line && *line; line = strchr(line, '\n') + 1) {
        int length = (int)strcspn(line, "\n");
        if (*line != ' ' && !(known && memmem(known, strlen(known), line, (size_t)length + 1)))
            return text_format("%.*s", length, line);
    }
    return NULL;
}

char *hang_trigger_check(struct hang_trigger *trigger, const struct session *session, bool is_urgent)
{
    if (!search_is_due(trigger, session->checkpoint.time_ns, is_urgent))
        return NULL;
    SCOPED(free_memory) char *verdict = search(trigger, session);
    size_t count = count_headlines(verdict), known_count = count_headlines(trigger->known);
    /* A headline changes as its hang grows, so a new one alone is no new hang. */
    char *headline =
        count > known_count || trigger->has_lost_waiter ? find_new_headline(verdict, trigger->known) : NULL;
    trigger->missed_count = count < known_count ? trigger->missed_count + 1 : 0;
    if (headline || trigger->has_lost_waiter || trigger->missed_count == MISSES_THAT_END_A_HANG) {
        free(trigger->known);
        trigger->known = TAKE(verdict);
        trigger->missed_count = 0;
    }
    for (size_t id = 0; headline && id < trigger->thread_count; id++)
        trigger->threads[id].is_in_hang = trigger->threads[id].may_hang;
    trigger->has_lost_thread = trigger->has_lost_waiter = false;
    return headline;
}
