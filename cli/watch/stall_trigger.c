#include "cli/watch/stall_trigger.h"

#include "aggregate/selection/filter.h"
#include "aggregate/stalls.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "diagnose/classify_wait.h"
#include "output/figures.h"
#include "target/live/proc.h"

#include <math.h>

/* A thread's past counts half as much after this long, so that it can change its habits. */
#define HALF_LIFE_NS (30 * NS_PER_S)

/* How seldom the samples of a thread with many short jobs may all miss its usual wait by chance. */
#define LEAST_CHANCE 1e-7

/* The kernel's count of sleep is good to about this part of a stall. */
enum { SLEEP_ERROR_PART = 32 };
/* Until a thread has a past, it is taken to have been busy for this many periods. */
enum { PRESUMED_PERIODS = 4 };
/* A stretch ends at a gap in its samples that is longer than these periods, and than this part of a stall. */
enum { BRIDGED_PERIODS = 2, BRIDGED_PART = 4 };
enum { KNOWN_WAITS = 6 };

/* A wait, by the hash of its functions' names. Two with one hash could only hide a stall. */
struct known_wait {
    uint64_t chain;
    enum state state;
    double score;
};

struct watched_thread {
    struct known_wait waits[KNOWN_WAITS]; /* the usual one first, if its score is not 0 */
    double life_score;                    /* of all its time outside stalls, with a factor of 1 */
    uint64_t scored_ns;
    /* The usual wait when a stall was last told of. A long stall may take its place, but it stays no stall.
     */
    uint64_t former_chain;

    /* Of the last observation. */
    uint64_t chain; /* 0 where it is in no call */
    uint64_t lock;  /* the address, in STATE_LOCK */
    enum state state;
    bool is_blocked;
    uint64_t time_ns, end_ns;
    struct sched_times times;

    /* Running samples outside the usual wait, between which it has not slept. `asleep_ns` is 0 for none. */
    struct {
        uint64_t start_ns, end_ns, asleep_ns;
    } awake;

    /* A stretch away from the usual wait; or for a thread without one, a wait for a lock. */
    bool is_in_stretch, is_told;
    uint64_t start_ns;
};

struct stall_trigger {
    uint64_t stall_ns;
    struct filter *filter;
    struct watched_thread *threads; /* by the session's id */
    size_t thread_count, stretch_count;
    char *reason, *process_name;
    pid_t tid;
    bool has_news, is_over;
    bool told_stall_has_ended; /* since the last check */
};

struct stall_trigger *stall_trigger_create(const struct options *options, struct error *err)
{
    struct filter *filter = filter_create(&(struct filters){.threads = options->report.filters.threads}, err);
    if (!filter)
        return NULL;
    struct stall_trigger *trigger = NEW(struct stall_trigger);
    *trigger = (struct stall_trigger){options->watch.stall_ns, .filter = filter};
    return trigger;
}

void stall_trigger_destroy(struct stall_trigger *trigger)
{
    if (!trigger)
        return;
    filter_destroy(trigger->filter);
    free(trigger->threads);
    free(trigger->reason);
    free(trigger->process_name);
    free(trigger);
}

/* FNV-1a. */
static uint64_t chain_of(const struct session *session, const struct session_thread *thread)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const struct frame *frame = thread->frames; thread->depth && frame < thread->frames + thread->depth;
         frame++) {
        struct symbol_answer answer = symbols_lookup_frame(session->modules[frame->module].symbols, *frame);
        for (size_t i = 0; i < answer.place_count; i++)
            for (const char *at = answer.places[i].function.name; *at; at++)
                hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    }
    return hash;
}

static int by_score(const void *a, const void *b)
{
    return COMPARE(((const struct known_wait *)b)->score, ((const struct known_wait *)a)->score);
}

/* Counts the wait of the last observation, up to that moment. */
static void score_wait(struct watched_thread *thread, uint64_t until_ns)
{
    if (!thread->is_blocked || idle_factor(thread->state) == 0)
        return;
    struct known_wait *wait = thread->waits;
    while (wait < thread->waits + KNOWN_WAITS - 1 && wait->chain != thread->chain)
        wait++;
    if (wait->chain != thread->chain)
        *wait = (struct known_wait){thread->chain, .state = thread->state};
    double kept = exp2(-(double)excess(until_ns, thread->scored_ns) / HALF_LIFE_NS);
    for (size_t i = 0; i < KNOWN_WAITS; i++)
        thread->waits[i].score *= kept;
    wait->score += (double)excess(until_ns, thread->time_ns) * idle_factor(thread->state);
    thread->life_score = thread->life_score * kept + (double)excess(until_ns, thread->scored_ns);
    thread->scored_ns = until_ns;
    sort(thread->waits, KNOWN_WAITS, sizeof *thread->waits, by_score);
}

static bool has_usual_wait(const struct watched_thread *thread)
{
    return thread->waits->score > 0;
}

static bool is_in_usual_wait(const struct watched_thread *thread)
{
    return thread->chain &&
           (thread->chain == thread->waits->chain || thread->chain == thread->former_chain) &&
           thread->state != STATE_RUNNABLE && thread->state != STATE_STOPPED;
}

/* As a new thread's wait for work has, after the short waits of its start. */
static bool wait_has_become_usual(const struct watched_thread *thread, uint64_t until_ns)
{
    struct watched_thread scored = *thread;
    score_wait(&scored, until_ns);
    return is_in_usual_wait(&scored);
}

static void end_stretch(struct stall_trigger *trigger, struct watched_thread *thread)
{
    trigger->stretch_count -= thread->is_in_stretch;
    trigger->told_stall_has_ended |= thread->is_told;
    thread->is_in_stretch = thread->is_told = false;
}

static bool is_wanted(const struct stall_trigger *trigger, const struct session *session, uint32_t id)
{
    return filter_keeps_thread_named(trigger->filter, session->threads[id].tid, session->threads[id].name);
}

static bool queues_behind_told(const struct stall_trigger *trigger, const struct session *session,
                               uint32_t id)
{
    uint64_t lock = trigger->threads[id].lock;
    for (uint32_t other = 0; lock && other < trigger->thread_count; other++)
        if (trigger->threads[other].is_told && trigger->threads[other].lock == lock &&
            session->threads[other].process == session->threads[id].process)
            return true;
    return false;
}

static void keep_news(struct stall_trigger *trigger, const struct session *session, uint32_t id,
                      uint64_t until_ns, bool is_over)
{
    const struct watched_thread *thread = &trigger->threads[id];
    const struct session_thread *sampled = &session->threads[id];
    struct figure length = figure_seconds((double)(until_ns - thread->start_ns));
    free(trigger->reason);
    free(trigger->process_name);
    trigger->reason =
        has_usual_wait(thread)
            ? text_format("thread %d (%s) was away from its usual wait for %s, %s", sampled->tid,
                          sampled->name, length.text, state_description(thread->state))
            : text_format("thread %d (%s) waited for one lock for %s", sampled->tid, sampled->name,
                          length.text);
    trigger->process_name = text_copy(session->processes[sampled->process].name);
    trigger->tid = sampled->tid;
    trigger->has_news = true;
    trigger->is_over = is_over;
}

/* Samples do not show short returns to the usual wait. So one wait or one run must be long enough by the
 * kernel's count, or the samples must be too many for chance. */
static bool is_beyond_doubt(const struct stall_trigger *trigger, const struct watched_thread *thread,
                            uint64_t until_ns, uint64_t period_ns)
{
    if (!has_usual_wait(thread) || (thread->is_blocked && until_ns >= thread->time_ns + trigger->stall_ns) ||
        thread->awake.end_ns >= thread->awake.start_ns + trigger->stall_ns)
        return true;
    double usual_ns = thread->waits->score / idle_factor(thread->waits->state);
    double away_share =
        1 - usual_ns / (MAX(thread->life_score, usual_ns) + PRESUMED_PERIODS * (double)period_ns);
    return pow(away_share, (double)(until_ns - thread->start_ns) / (double)period_ns) < LEAST_CHANCE;
}

/* The thread's stretch is known to have lasted until then. */
static void tell_if_long(struct stall_trigger *trigger, const struct session *session, uint32_t id,
                         uint64_t until_ns, bool is_over)
{
    struct watched_thread *thread = &trigger->threads[id];
    if (!thread->is_in_stretch || thread->is_told || until_ns < thread->start_ns + trigger->stall_ns)
        return;
    if (wait_has_become_usual(thread, until_ns) || !is_wanted(trigger, session, id))
        return end_stretch(trigger, thread);
    if (!is_beyond_doubt(trigger, thread, until_ns, session->period_ns))
        return;
    if ((!trigger->has_news || trigger->is_over) && !queues_behind_told(trigger, session, id))
        keep_news(trigger, session, id, until_ns, is_over);
    thread->is_told = true;
    thread->former_chain = thread->waits->chain;
}

static void take_observation(struct watched_thread *thread, const struct session *session,
                             const struct session_thread *sampled)
{
    const struct observation *last = &sampled->last;
    thread->state = state_of(session, sampled);
    thread->is_blocked = activity_lasts(last->activity);
    thread->chain = thread->is_blocked || last->call.number != NO_SYSCALL ? chain_of(session, sampled) : 0;
    /* What is left of its stack cannot tell it from the usual wait. */
    if (last->truncated && has_usual_wait(thread) && thread->state == thread->waits->state)
        thread->chain = thread->waits->chain;
    thread->lock = thread->state == STATE_LOCK ? last->call.arguments[0] : 0;
    thread->time_ns = last->tick * session->period_ns;
    thread->end_ns = thread->time_ns + last->ticks * session->period_ns;
    thread->times = last->times;
}

static void note_sleep(const struct stall_trigger *trigger, struct watched_thread *thread, uint64_t asleep_ns)
{
    bool is_away = !thread->is_blocked && !is_in_usual_wait(thread);
    if (is_away && !asleep_ns)
        return;
    if (!is_away || !thread->awake.asleep_ns ||
        excess(asleep_ns, thread->awake.asleep_ns) > trigger->stall_ns / SLEEP_ERROR_PART) {
        thread->awake.start_ns = thread->time_ns;
        thread->awake.asleep_ns = is_away ? asleep_ns : 0;
    }
    thread->awake.end_ns = is_away ? thread->end_ns : 0;
}

/* Whether the stretch of `before` goes on in `now`. */
static bool continues(const struct stall_trigger *trigger, const struct watched_thread *before,
                      const struct watched_thread *now, uint64_t period_ns)
{
    /* A thread that has run may have had the lock meanwhile. */
    if (!has_usual_wait(now))
        return now->lock == before->lock &&
               (before->is_told || sched_times_equal(&now->times, &before->times));
    uint64_t gap_ns = excess(now->time_ns, before->end_ns);
    return !is_in_usual_wait(now) &&
           (before->is_told || gap_ns <= MAX(BRIDGED_PERIODS * period_ns, trigger->stall_ns / BRIDGED_PART));
}

void stall_trigger_observe(struct stall_trigger *trigger, const struct session *session, uint32_t id)
{
    while (trigger->thread_count <= id)
        *APPEND(trigger->threads, trigger->thread_count) = (struct watched_thread){0};
    struct watched_thread *thread = &trigger->threads[id];
    const struct session_thread *sampled = &session->threads[id];
    thread->scored_ns = MAX(thread->scored_ns, sampled->start_ns);
    if (thread->is_blocked)
        thread->end_ns = sampled->last.tick * session->period_ns;

    struct watched_thread next = *thread;
    score_wait(&next, thread->end_ns);
    bool was_usual = is_in_usual_wait(&next), is_known = sampled->last.activity != ACTIVITY_UNKNOWN;
    next.is_blocked = false;
    if (is_known) {
        take_observation(&next, session, sampled);
        note_sleep(trigger, &next, sampled->last.asleep_ns);
    }
    bool goes_on = !was_usual && (!is_known || continues(trigger, thread, &next, session->period_ns));
    tell_if_long(trigger, session, id, thread->end_ns, !goes_on);
    if (!goes_on && thread->is_told)
        next.scored_ns = MAX(next.scored_ns, thread->end_ns);
    if (!goes_on)
        end_stretch(trigger, thread);

    next.former_chain = thread->former_chain;
    next.is_in_stretch = thread->is_in_stretch;
    next.is_told = thread->is_told;
    *thread = next;
    if (is_known && !thread->is_in_stretch &&
        (has_usual_wait(thread) ? !is_in_usual_wait(thread) : thread->state == STATE_LOCK)) {
        thread->is_in_stretch = true;
        thread->start_ns = thread->time_ns;
        trigger->stretch_count++;
    }
    /* On a contended CPU the samples have gaps. */
    if (thread->awake.asleep_ns)
        thread->start_ns = MIN(thread->start_ns, thread->awake.start_ns);
}

void stall_trigger_end_thread(struct stall_trigger *trigger, uint32_t thread)
{
    if (thread >= trigger->thread_count)
        return;
    end_stretch(trigger, &trigger->threads[thread]);
    trigger->threads[thread] = (struct watched_thread){0};
}

/* The sampler says nothing of a thread that stays blocked, and neither does a sampler that is late. */
static uint64_t blocked_until_ns(const struct watched_thread *thread, const struct session *session,
                                 uint32_t id, uint64_t now_ns)
{
    const struct session_thread *sampled = &session->threads[id];
    struct sched_times times;
    bool has_not_run = proc_times(session->processes[sampled->process].pid, sampled->tid, &times) &&
                       times.timeslices > 0 && sched_times_equal(&times, &thread->times);
    return has_not_run ? now_ns : excess(session->checkpoint.time_ns, BRIDGED_PERIODS * session->period_ns);
}

struct stall_status stall_trigger_check(struct stall_trigger *trigger, const struct session *session,
                                        uint64_t now_ns)
{
    struct stall_status status = {.lasts = trigger->told_stall_has_ended, .due_ns = UINT64_MAX};
    for (uint32_t id = 0; trigger->stretch_count > 0 && id < trigger->thread_count; id++) {
        const struct watched_thread *thread = &trigger->threads[id];
        uint64_t due_ns = thread->start_ns + trigger->stall_ns;
        if (thread->is_in_stretch && !thread->is_told && now_ns >= due_ns)
            tell_if_long(trigger, session, id,
                         thread->is_blocked ? blocked_until_ns(thread, session, id, now_ns) : thread->end_ns,
                         false);
        status.lasts |= thread->is_told;
        if (!thread->is_in_stretch || thread->is_told)
            continue;
        if (thread->is_blocked)
            status.due_ns = MIN(status.due_ns, now_ns < due_ns ? due_ns : now_ns + session->period_ns);
        else
            status.is_near |= thread->end_ns >= thread->start_ns + trigger->stall_ns / 4;
    }
    if (trigger->has_news) {
        status.reason = trigger->reason;
        status.process_name = trigger->process_name;
        status.tid = trigger->tid;
        status.is_over = trigger->is_over;
    }
    trigger->has_news = trigger->told_stall_has_ended = false;
    return status;
}

void stall_trigger_excuse_lock_waits(struct stall_trigger *trigger)
{
    for (size_t id = 0; id < trigger->thread_count; id++)
        trigger->threads[id].is_told |=
            trigger->threads[id].is_in_stretch && trigger->threads[id].state == STATE_LOCK;
}
