#include "cli/context_feed.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/lock_table.h"
#include "diagnose/sampled_locks.h"
#include "target/live/live_target.h"

/* Examining may take a twentieth of the time. */
#define SHORTEST_EXAMINING_PAUSE_NS (20 * NS_PER_MS)
enum { PAUSE_PER_EXAMINING_TIME = 20 };

/* Where over a fifth of a thread's waits end before the copy, one that lasts has probably seen several
 * holders.
 */
enum { MISS_WEIGHT = 4, MOST_MISSED_WEIGHT = 4 * MISS_WEIGHT };

/* Each lock gives its waiters' and holders' stacks new rows in the profile, and a program may have one for
 * each object. Beyond this many, only long waits name theirs. */
enum { MOST_LOCKS = 1024 };
#define LONG_WAIT_NS (100 * NS_PER_MS)

/* It owns its texts: a long run drops those of its profile. */
struct fed_thread {
    pid_t inner_tid; /* its id in its own PID namespace; 0 until that is needed */
    char *title;     /* of its latest context, or NULL */
    /* Its latest wait for a lock. */
    struct lock_wait_call wait;
    struct lock_id lock;
    uint64_t wait_tick;
    bool needs_examining, awaits_examining;
    unsigned missed_weight; /* of its recent waits that had ended before their lock was copied */
};

struct context_feed {
    struct profile *profile;
    struct profile_builder *builder;
    struct target *target;
    struct lock_table locks;
    struct intern_table named_locks; /* by pid and address */
    uint64_t keep_ns, locks_forgotten_ns;
    struct fed_thread *threads;
    size_t thread_count;

    bool examines, has_unexamined;
    uint64_t examining_due_ns;
    uint64_t last_departure_tick; /* at which a thread last left a lock that needs examining */
};

static struct fed_thread *thread_at(struct context_feed *feed, uint32_t id)
{
    while (feed->thread_count <= id)
        *APPEND(feed->threads, feed->thread_count) = (struct fed_thread){0};
    return &feed->threads[id];
}

static void fed_thread_clear(struct fed_thread *fed)
{
    free(fed->title);
    free((void *)fed->lock.name);
    *fed = (struct fed_thread){0};
}

/* Takes the name, which is printable. */
static void set_lock(struct fed_thread *fed, struct lock_id lock)
{
    free((void *)fed->lock.name);
    fed->lock = lock;
}

/* Whether that has changed it. */
static bool set_title(struct fed_thread *fed, const char *title)
{
    if (strcmp(fed->title ?: "", title) == 0)
        return false;
    free(fed->title);
    fed->title = text_copy(title);
    return true;
}

/* A thread that waits for a lock has not got it, whatever was read a moment later. */
static const struct stack_context *make_context(struct context_feed *feed, const char *title,
                                                struct lock_id awaited, const struct lock_id *held,
                                                size_t count)
{
    SCOPED(free_memory) struct lock_id *others = NULL;
    size_t other_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_same_lock(held[i], awaited))
            *APPEND(others, other_count) = held[i];
    return profile_add_context(feed->profile, title, awaited, others, other_count);
}

/* What to replace in the contexts of a thread's samples. */
struct context_change {
    struct context_feed *feed;
    const char *const *title;
    const struct lock_id *awaited;
    const struct thread_locks *locks;
};

static uint32_t change_stack(void *data, uint32_t stack)
{
    const struct context_change *change = data;
    struct profile *profile = change->feed->profile;
    const struct stack_context *old = context_or_none(profile->stacks[stack].context);
    return profile_stack_in_context(
        profile, stack,
        make_context(change->feed, change->title ? *change->title : old->title,
                     change->awaited ? *change->awaited : old->awaited,
                     change->locks ? change->locks->held : old->held,
                     change->locks ? change->locks->held_count : old->held_count));
}

static void on_held_changed(void *data, uint32_t thread, uint64_t tick)
{
    struct context_feed *feed = data;
    builder_replace_stacks(feed->builder, thread, tick, change_stack,
                           &(struct context_change){feed, .locks = lock_table_thread(&feed->locks, thread)});
}

struct context_feed *context_feed_create(struct profile *profile, struct profile_builder *builder,
                                         bool examines, uint64_t keep_ns)
{
    struct context_feed *feed = NEW(struct context_feed);
    *feed = (struct context_feed){profile,
                                  builder,
                                  live_target_create(),
                                  .locks = {.held_changed = on_held_changed, .context = feed},
                                  .keep_ns = keep_ns,
                                  .examines = examines};
    return feed;
}

void context_feed_destroy(struct context_feed *feed)
{
    lock_table_clear(&feed->locks);
    intern_clear(&feed->named_locks);
    live_target_destroy(feed->target);
    for (size_t i = 0; i < feed->thread_count; i++)
        fed_thread_clear(&feed->threads[i]);
    free(feed->threads);
    free(feed);
}

static uint64_t tick_at(const struct session *session, uint64_t monotonic_time_ns)
{
    return excess(monotonic_time_ns, session->start_monotonic_ns) / session->period_ns;
}

static pid_t inner_tid_of(struct context_feed *feed, const struct session *session, uint32_t id)
{
    struct fed_thread *fed = thread_at(feed, id);
    const struct session_thread *thread = &session->threads[id];
    struct thread_status status;
    if (!fed->inner_tid)
        fed->inner_tid = feed->target->thread_status(feed->target, thread->tid, thread->tid, &status)
                             ? status.tids[status.namespace_depth]
                             : thread->tid;
    return fed->inner_tid;
}

static uint32_t find_thread(struct context_feed *feed, const struct session *session, uint32_t waiter,
                            pid_t inner_tid)
{
    bool is_in_namespace = inner_tid && inner_tid_of(feed, session, waiter) != session->threads[waiter].tid;
    for (uint32_t id = 0; inner_tid && id < session->thread_count; id++) {
        const struct session_thread *thread = &session->threads[id];
        if (!thread->ended && thread->process == session->threads[waiter].process &&
            (is_in_namespace ? inner_tid_of(feed, session, id) : thread->tid) == inner_tid)
            return id;
    }
    return NO_ID;
}

/* A copy is made after its tick. It holds for that tick only if a waiter shows that the lock has not changed
 * hands in between. Otherwise it holds from a later one, unless a waiter comes or goes by then. */
static void take_copy(struct context_feed *feed, const struct session *session,
                      const struct observation *seen, const struct lock_copy *copy, bool still_waits)
{
    const struct fed_thread *fed = thread_at(feed, seen->thread);
    struct contended_lock *lock = lock_table_find(&feed->locks, fed->lock);
    if (!lock || copy->address != fed->wait.call.arguments[0] || fed->needs_examining)
        return;
    struct lock_facts facts;
    read_copied_lock(&fed->wait, copy, &facts);
    uint32_t holder = find_thread(feed, session, seen->thread, facts.inner_tid);
    if (still_waits && fed->missed_weight < MISS_WEIGHT * 2)
        lock->steady = (struct steady_holder){holder, seen->tick + 1};
    bool is_steady = lock->steady.thread == holder && lock->steady.end_tick == seen->tick + 1;
    uint64_t from_tick = is_steady ? seen->tick : MAX(tick_at(session, copy->taken_ns), seen->tick + 1);
    lock_table_hand_over(&feed->locks, lock, seen->tick, holder, MAX(from_tick, lock->unclear_until));
}

static bool is_within_limit(struct context_feed *feed, pid_t pid, uint64_t address)
{
    uint64_t key[] = {(uint64_t)pid, address};
    if (feed->named_locks.count < MOST_LOCKS)
        intern(&feed->named_locks, key, sizeof key, NULL);
    return intern_find(&feed->named_locks, key, sizeof key) != NO_ID;
}

static struct lock_id identify(struct context_feed *feed, const struct session *session,
                               const struct session_thread *thread, const struct lock_wait_call *wait)
{
    struct lock_facts facts;
    read_copied_lock(
        wait, thread->last.has_lock_copies ? &session->lock_copies.awaited : &(struct lock_copy){0}, &facts);
    pid_t pid = session->processes[thread->process].pid;
    if (!is_within_limit(feed, pid, facts.address))
        return (struct lock_id){0};
    SCOPED(free_memory)
    char *name = name_sampled_lock(session, thread->process, wait->class.kind, facts.address);
    return (struct lock_id){text_printable(name), facts.address, (uint64_t)pid};
}

/* A waiter is woken when the lock is released. Only a new copy or examination can name the next holder, and
 * there is no copy until the waiter has had a CPU. */
static void note_departure(struct context_feed *feed, uint32_t id, uint64_t tick)
{
    struct fed_thread *fed = thread_at(feed, id);
    struct contended_lock *lock = lock_table_thread(&feed->locks, id)->awaited;
    if (lock)
        lock_table_hand_over(&feed->locks, lock, tick, NO_ID, tick);
    if ((!lock && !fed->awaits_examining) || !fed->needs_examining)
        return;
    fed->awaits_examining = false;
    feed->last_departure_tick = MAX(feed->last_departure_tick, tick);
    if (!lock)
        return;
    for (uint32_t other = 0; other < MIN(feed->thread_count, feed->locks.thread_count); other++)
        if (other != id && feed->locks.threads[other].awaited == lock) {
            feed->has_unexamined = feed->threads[other].awaits_examining = true;
            break;
        }
}

static void note_wait(struct context_feed *feed, const struct session *session,
                      const struct session_thread *thread, bool awaits_lock)
{
    const struct observation *seen = &thread->last;
    const struct lock_copies *copies = seen->has_lock_copies ? &session->lock_copies : NULL;
    struct lock_wait_call wait = {.call = seen->call};
    if (awaits_lock)
        wait.class = wait_classify(session, thread);
    struct lock_id lock = awaits_lock && lock_is_named_by_call(&wait) ? identify(feed, session, thread, &wait)
                                                                      : (struct lock_id){0};
    note_departure(feed, seen->thread, seen->tick);
    lock_table_await(&feed->locks, seen->thread, lock, seen->tick);
    if (copies)
        take_copy(feed, session, seen, &copies->left, false);
    if (!awaits_lock)
        return;
    struct fed_thread *fed = thread_at(feed, seen->thread);
    set_lock(fed, lock);
    fed->wait = wait;
    fed->wait_tick = seen->tick;
    fed->awaits_examining = fed->needs_examining = !lock.name || lock_needs_examining(&wait);
    feed->has_unexamined |= fed->awaits_examining;
    if (!lock.name || !copies)
        return;
    fed->missed_weight = copies->still_waits ? (unsigned)excess(fed->missed_weight, 1)
                                             : MIN(fed->missed_weight + MISS_WEIGHT, MOST_MISSED_WEIGHT);
    if (!copies->still_waits)
        lock_table_find(&feed->locks, lock)->unclear_until = seen->tick + 1;
    take_copy(feed, session, seen, &copies->awaited, copies->still_waits);
}

struct examination {
    struct context_feed *feed;
    const struct session *session;
};

static bool is_in_unnamed_wait(struct context_feed *feed, const struct session *session, uint32_t id)
{
    const struct fed_thread *fed = thread_at(feed, id);
    return fed->wait.class.kind != WAIT_NONE && fed->wait_tick == session->threads[id].last.tick &&
           !fed->lock.name;
}

/* The lock has had this holder since the waiter came, unless another waiter has left meanwhile. The holder
 * may be such a waiter, whose next sample is still on its way. */
static void take_examined(void *data, const struct examined_lock *found)
{
    const struct examination *examination = data;
    struct context_feed *feed = examination->feed;
    const struct session *session = examination->session;
    struct fed_thread *fed = thread_at(feed, found->waiter);
    pid_t pid = found->address ? session->processes[session->threads[found->waiter].process].pid : 0;
    bool is_long = tick_at(session, monotonic_ns() - LONG_WAIT_NS) > fed->wait_tick;
    if (!is_long && !is_within_limit(feed, pid, found->address)) {
        feed->has_unexamined = fed->awaits_examining = true;
        return;
    }
    set_lock(fed, (struct lock_id){text_copy(found->name), found->address, (uint64_t)pid});
    lock_table_await(&feed->locks, found->waiter, fed->lock, fed->wait_tick);
    builder_replace_stacks(feed->builder, found->waiter, fed->wait_tick, change_stack,
                           &(struct context_change){feed, .awaited = &fed->lock});
    uint64_t tick = MAX(fed->wait_tick, feed->last_departure_tick);
    struct contended_lock *lock = lock_table_find(&feed->locks, fed->lock);
    bool may_be_new = found->holder != NO_ID && is_in_unnamed_wait(feed, session, found->holder);
    lock_table_hand_over(&feed->locks, lock, tick, found->holder,
                         may_be_new ? tick_at(session, monotonic_ns()) : tick);
}

void context_feed_examine(struct context_feed *feed, const struct session *session)
{
    if (!feed->examines || !feed->has_unexamined || monotonic_ns() < feed->examining_due_ns)
        return;
    SCOPED(free_memory) uint32_t *ids = NULL;
    size_t count = 0;
    for (uint32_t id = 0; id < feed->thread_count; id++) {
        if (feed->threads[id].awaits_examining)
            *APPEND(ids, count) = id;
        feed->threads[id].awaits_examining = false;
    }
    feed->has_unexamined = false;
    uint64_t start_ns = monotonic_ns();
    if (count > 0)
        examine_sampled_locks(feed->target, session, ids, count, take_examined,
                              &(struct examination){feed, session});
    feed->examining_due_ns =
        start_ns + MAX(PAUSE_PER_EXAMINING_TIME * (monotonic_ns() - start_ns), SHORTEST_EXAMINING_PAUSE_NS);
}

const struct stack_context *context_feed_observe(struct context_feed *feed, const struct session *session,
                                                 const struct session_thread *thread, enum state state)
{
    const struct observation *seen = &thread->last;
    const char *title = session->processes[thread->process].title;
    if (seen->source == SOURCE_COUNTER)
        return make_context(feed, title, (struct lock_id){0}, NULL, 0);
    lock_table_advance(&feed->locks, seen->tick);
    note_wait(feed, session, thread, state == STATE_LOCK);
    const struct thread_locks *locks = lock_table_thread(&feed->locks, seen->thread);
    set_title(thread_at(feed, seen->thread), title);
    return make_context(feed, title, locks->awaited ? locks->awaited->id : (struct lock_id){0}, locks->held,
                        locks->held_count);
}

void context_feed_end_thread(struct context_feed *feed, const struct session *session, uint32_t thread)
{
    uint64_t tick = session->threads[thread].end_ns / session->period_ns;
    note_departure(feed, thread, tick);
    lock_table_end_thread(&feed->locks, thread, tick);
    fed_thread_clear(thread_at(feed, thread));
}

/* A thread that stays blocked has no new sample to bring a title that another thread has set. */
static void update_titles(struct context_feed *feed, const struct session *session)
{
    for (uint32_t id = 0; id < MIN(feed->thread_count, session->thread_count); id++) {
        const struct session_thread *thread = &session->threads[id];
        const char *title = session->processes[thread->process].title;
        if (!thread->ended && set_title(&feed->threads[id], title))
            builder_replace_stacks(feed->builder, id, session->checkpoint.ticks, change_stack,
                                   &(struct context_change){feed, .title = &title});
    }
}

static void forget_old_locks(struct context_feed *feed, uint64_t now_ns)
{
    if (!feed->keep_ns || now_ns < feed->locks_forgotten_ns + feed->keep_ns)
        return;
    feed->locks_forgotten_ns = now_ns;
    intern_clear(&feed->named_locks);
}

void context_feed_settle(struct context_feed *feed, const struct session *session)
{
    lock_table_advance(&feed->locks, session->checkpoint.ticks);
    context_feed_examine(feed, session);
    update_titles(feed, session);
    forget_old_locks(feed, session->checkpoint.time_ns);
}
