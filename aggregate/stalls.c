#include "aggregate/stalls.h"

#include "aggregate/recording.h"
#include "aggregate/selection/kernel_frames.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

/* What the thread did in a longer gap between samples is not known, so a stretch ends there. */
enum { BRIDGED_PERIODS = 2 };

/* One thread's time in one state and one chain of function names, whatever the addresses in them. */
struct chain_time {
    uint32_t path;
    enum state state;
    uint64_t wall_ns;
    uint64_t stretch; /* the last stretch in which it was sampled, and its time in that one */
    uint64_t stretch_ns;
};

struct thread_stalls {
    bool sampled;
    uint32_t usual_chain;
    double usual_score; /* 0 for a thread with no usual wait */
    uint64_t stretch;   /* the number of the current one */
    struct stall current;
    struct lock_span lock_wait; /* the latest in it */
    struct stall *longest;
    size_t longest_count;
    uint64_t shortest_kept_ns;
};

struct stall_search {
    const struct selection *selection;
    size_t per_thread;
    uint32_t *chains; /* by path */
    struct thread_stalls *threads;
    struct intern_table time_ids;
    struct chain_time *times;
    uint32_t time_count;
};

/* Gives each path the id of its chain. Chains come from the unfiltered stacks, since a filter may hide the
 * frames that tell a wait from work. They consist of names, so that merged recordings of two builds agree. */
static uint32_t *find_chains(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    uint32_t *chains = allocate(selection->path_count, sizeof *chains);
    SCOPED(intern_clear) struct intern_table ids = {0};
    SCOPED(free_memory) const char **names = NULL;
    for (uint32_t path = 0; path < selection->path_count; path++) {
        struct stack stack = stack_user_part(profile, &profile->stacks[selection->paths[path].stack]);
        size_t depth = 0;
        for (uint32_t level = 0; level < stack.depth; level++) {
            const struct location *location = &profile->locations[stack.locations[level]];
            for (uint32_t place = 0; place < location->place_count; place++)
                *APPEND(names, depth) = profile->functions[location->places[place].function].name;
        }
        chains[path] = intern(&ids, (const void *)names, depth * sizeof *names, NULL);
    }
    return chains;
}

static struct chain_time *chain_time_of(struct stall_search *search, const struct selection_entry *entry)
{
    uint32_t key[] = {entry->thread, search->chains[entry->path], entry->state};
    uint32_t id = intern(&search->time_ids, key, sizeof key, NULL);
    if (id == search->time_count)
        *APPEND(search->times, search->time_count) =
            (struct chain_time){.path = entry->path, .state = entry->state};
    return &search->times[id];
}

double idle_factor(enum state state)
{
    static const double weights[STATE_COUNT] = {
        [STATE_POLL] = 50, [STATE_CONDITION] = 10, [STATE_IO] = 1,
        [STATE_SLEEP] = 1, [STATE_CHILD] = 1,      [STATE_OTHER] = 1,
    };
    return weights[state];
}

static void find_usual_waits(struct stall_search *search)
{
    const struct selection *selection = search->selection;
    for (const struct selection_entry *entry = selection->entries;
         entry < selection->entries + selection->entry_count; entry++) {
        struct thread_stalls *thread = &search->threads[entry->thread];
        thread->sampled |= entry->weight.samples > 0;
        if (idle_factor(entry->state) == 0 || entry->weight.samples == 0)
            continue;
        struct chain_time *time = chain_time_of(search, entry);
        time->wall_ns += entry->weight.wall_ns;
        double score = (double)time->wall_ns * idle_factor(entry->state);
        if (score > thread->usual_score) {
            thread->usual_score = score;
            thread->usual_chain = search->chains[entry->path];
            thread->current.usual_path = time->path;
        }
    }
}

static int compare_stalls(const void *left, const void *right)
{
    const struct stall *a = left, *b = right;
    return COMPARE(b->duration_ns, a->duration_ns)
               ?: COMPARE(a->time_ns, b->time_ns)
                      ?: COMPARE(a->thread, b->thread);
}

static void keep_longest(struct thread_stalls *thread, size_t count)
{
    sort(thread->longest, thread->longest_count, sizeof *thread->longest, compare_stalls);
    if (thread->longest_count <= count)
        return;
    thread->longest_count = count;
    thread->shortest_kept_ns = thread->longest[count - 1].duration_ns;
}

static void end_stretch(struct thread_stalls *thread, size_t per_thread)
{
    if (thread->current.duration_ns > thread->shortest_kept_ns)
        *APPEND(thread->longest, thread->longest_count) = thread->current;
    if (thread->longest_count / 2 >= per_thread)
        keep_longest(thread, per_thread);
    thread->current.duration_ns = 0;
}

/* Compares Unix times, so that no stretch continues from one merged recording into the next. */
static bool continues(const struct profile *profile, const struct stall *stall, uint64_t time_ns)
{
    uint64_t end_ns = profile_clock_ns(profile, stall->time_ns) + stall->duration_ns;
    return profile_clock_ns(profile, time_ns) - end_ns <= BRIDGED_PERIODS * run_period_ns(&profile->run);
}

static void prolong_stretch(struct stall_search *search, struct thread_stalls *thread,
                            const struct selection_entry *entry)
{
    struct stall *stall = &thread->current;
    weight_add(&stall->weight, &entry->weight);
    struct chain_time *time = chain_time_of(search, entry);
    time->stretch_ns = (time->stretch == thread->stretch ? time->stretch_ns : 0) + entry->weight.wall_ns;
    time->stretch = thread->stretch;
    if (time->stretch_ns >= stall->path_ns) {
        stall->path = entry->path;
        stall->state = entry->state;
        stall->path_ns = time->stretch_ns;
    }
}

/* A waiter that is woken in vain runs for a moment, and its wait goes on. */
static void note_lock_wait(struct thread_stalls *thread, struct lock_id lock, uint64_t time_ns,
                           uint64_t period_ns)
{
    struct lock_span *wait = &thread->lock_wait, *longest = &thread->current.longest_lock_wait;
    if (!lock.name)
        return;
    if (!lock_id_equal(wait->lock, lock) || time_ns > wait->to_ns + period_ns)
        *wait = (struct lock_span){lock, time_ns, time_ns};
    wait->to_ns = thread->current.time_ns + thread->current.duration_ns;
    if (excess(wait->to_ns, wait->from_ns) > longest->to_ns - longest->from_ns)
        *longest = *wait;
}

static bool add_sample(void *context, const struct selection_entry *entry, uint64_t time_ns, uint64_t span_ns)
{
    struct stall_search *search = context;
    struct thread_stalls *thread = &search->threads[entry->thread];
    if (thread->usual_score == 0 || span_ns == 0)
        return true;
    struct stall *stall = &thread->current;
    bool in_usual_wait = search->chains[entry->path] == thread->usual_chain &&
                         entry->state != STATE_RUNNABLE && entry->state != STATE_STOPPED;
    if (stall->duration_ns > 0 && (in_usual_wait || !continues(search->selection->profile, stall, time_ns)))
        end_stretch(thread, search->per_thread);
    if (in_usual_wait)
        return true;
    if (stall->duration_ns == 0) {
        *stall = (struct stall){.thread = entry->thread, .usual_path = stall->usual_path, .time_ns = time_ns};
        thread->stretch++;
        thread->lock_wait = (struct lock_span){0};
    }
    /* The last tick's period can reach beyond the run. */
    stall->duration_ns =
        excess(MIN(time_ns + span_ns, search->selection->profile->run.duration_ns), stall->time_ns);
    prolong_stretch(search, thread, entry);
    note_lock_wait(thread, entry_awaited_lock(search->selection, entry), time_ns,
                   run_period_ns(&search->selection->profile->run));
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct stall *)left)->time_ns, ((const struct stall *)right)->time_ns);
}

/* Leaves each thread with its longest stalls, in order of time. */
static void end_stretches(struct stall_search *search)
{
    for (uint32_t id = 0; id < search->selection->profile->thread_count; id++) {
        struct thread_stalls *thread = &search->threads[id];
        end_stretch(thread, search->per_thread);
        keep_longest(thread, search->per_thread);
        sort(thread->longest, thread->longest_count, sizeof *thread->longest, compare_starts);
    }
}

static bool add_count(void *context, const struct selection_entry *entry, uint64_t time_ns,
                      const struct counts *counts)
{
    (void)counts;
    struct thread_stalls *thread = &((struct stall_search *)context)->threads[entry->thread];
    size_t begun = COUNT_LEADING(i, thread->longest_count, thread->longest[i].time_ns <= time_ns);
    struct stall *stall = begun ? &thread->longest[begun - 1] : NULL;
    if (stall && time_ns - stall->time_ns < stall->duration_ns)
        weight_add(&stall->weight, &entry->weight);
    return true;
}

static void gather(struct stalls *stalls, struct stall_search *search)
{
    for (uint32_t id = 0; id < search->selection->profile->thread_count; id++) {
        struct thread_stalls *thread = &search->threads[id];
        stalls->threads_without_wait += thread->sampled && thread->usual_score == 0;
        for (size_t i = 0; i < thread->longest_count; i++)
            *APPEND(stalls->stalls, stalls->count) = thread->longest[i];
        free(thread->longest);
    }
    sort(stalls->stalls, stalls->count, sizeof *stalls->stalls, compare_stalls);
}

bool stalls_find(struct stalls *stalls, const struct selection *selection, size_t per_thread,
                 struct error *err)
{
    *stalls = (struct stalls){0};
    struct stall_search search = {
        .selection = selection,
        .per_thread = MAX(per_thread, 1),
        .chains = find_chains(selection),
        .threads = allocate(selection->profile->thread_count, sizeof *search.threads),
    };
    find_usual_waits(&search);
    bool read = selection_each_sample(selection, PLACED_BY_TICKS, add_sample, &search, err);
    end_stretches(&search);
    read = read && selection_each_count(selection, add_count, &search, err);
    gather(stalls, &search);
    free(search.chains);
    free(search.threads);
    free(search.times);
    intern_clear(&search.time_ids);
    return read;
}

void stalls_clear(struct stalls *stalls)
{
    free(stalls->stalls);
}
