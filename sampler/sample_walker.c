#include "sampler/sample_walker.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/stack_copy.h"
#include "target/live/memory.h"
#include "unwind/modules/timed_maps.h"
#include "unwind/unwind.h"

/* For a stopper's reads: a thread may be held meanwhile. */
#define STOPPER_READ_TIMEOUT_NS (250 * NS_PER_US)
/* A module's pages may have to come from a disk. */
#define MODULE_READ_TIMEOUT_NS (250 * NS_PER_MS)
/* A sample whose stack cannot be read is taken again, until the read has been blocked for this long. */
#define MARK_AFTER_NS (100 * NS_PER_MS)
#define BRING_MAPS_FOR_NS NS_PER_S

enum { LEAST_PATIENCE = 2, MOST_PATIENCE = 4096 };

struct walker {
    pthread_mutex_t lock;
    struct unwinder *unwinder;
    struct outbox *outbox;
};

/* What the unwinder's reads are for. */
struct read_context {
    pid_t pid;
    struct dispatch *held; /* or NULL */
};

static _Thread_local struct read_context reading;

static size_t read_module(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    return memory_read_within(MODULE_READ_TIMEOUT_NS, reading.pid, tid, address, buffer, size);
}

/* What a walk reads of a held thread joins its snapshot, and is looked for again in later ones. */
static size_t read_resident(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct dispatch *held = reading.held;
    struct stack_reader reader = {reading.pid, tid, held ? STOPPER_READ_TIMEOUT_NS : WALK_READ_TIMEOUT_NS};
    size = stack_read(&reader, address, buffer, size);
    if (held && buffer && size > 0) {
        *APPEND(held->snapshot.copies, held->snapshot.copy_count) =
            (struct memory_copy){address, size, duplicate(buffer, size)};
        stack_extent_add_extra(&held->thread->hints.extent, (struct address_range){address, address + size});
    }
    return size;
}

static void on_module_found(void *context, uint32_t module, const struct module_file *file)
{
    outbox_add_module(((struct walker *)context)->outbox, module, file);
}

static void on_module_closed(void *context, uint32_t module)
{
    OUTBOX_ADD(((struct walker *)context)->outbox, WIRE_MODULE_END, module);
}

static void on_module_loaded(void *context, uint32_t process, const struct module_load *load)
{
    struct wire_load message = {process, *load};
    OUTBOX_ADD(((struct walker *)context)->outbox, WIRE_LOAD, message);
}

struct walker *walker_create(struct outbox *outbox, struct site_service *sites)
{
    struct walker *walker = NEW(struct walker);
    *walker = (struct walker){.lock = PTHREAD_MUTEX_INITIALIZER, .outbox = outbox};
    walker->unwinder = unwinder_create(&(struct unwind_host){
        read_module, read_resident, on_module_found, on_module_loaded, walker, sites, on_module_closed});
    return walker;
}

void walker_add_process(struct walker *walker, struct watched_process *process, pid_t live_tid)
{
    pthread_mutex_lock(&walker->lock);
    process->space = address_space_create(walker->unwinder, process->pid, process->id);
    address_space_prepare(process->space, live_tid);
    pthread_mutex_unlock(&walker->lock);
}

void walker_remove_process(struct walker *walker, struct watched_process *process)
{
    pthread_mutex_lock(&walker->lock);
    address_space_destroy(process->space);
    pthread_mutex_unlock(&walker->lock);
}

void walker_close_idle_modules(struct walker *walker)
{
    pthread_mutex_lock(&walker->lock);
    unwinder_close_idle_modules(walker->unwinder);
    pthread_mutex_unlock(&walker->lock);
}

static struct walk walk_dispatch(const struct dispatch *dispatch, enum walk_source source)
{
    const struct watched_thread *thread = dispatch->thread;
    return unwind_stack(thread->process->space, thread->files.tid, &dispatch->snapshot, source);
}

static struct walk walk_held(struct dispatch *dispatch, enum walk_source source)
{
    const struct watched_thread *thread = dispatch->thread;
    uint64_t failures = timed_task_failures();
    reading = (struct read_context){thread->files.pid, dispatch};
    struct walk walk = unwind_cached(thread->process->space, thread->files.tid, &dispatch->snapshot, source);
    dispatch->timed_out = timed_task_failures() != failures;
    return walk;
}

static void learn_extent(const struct dispatch *dispatch, const struct walk *walk)
{
    dispatch->thread->hints.was_whole = walk->end == WALK_ROOT;
    struct stack_extent *extent = &dispatch->thread->hints.extent;
    if (walk->end == WALK_LEFT_COPY && !dispatch->is_complete)
        stack_extent_grow(extent, walk->largest_stack_size);
    else if (walk->end != WALK_STALE && walk->end != WALK_NEEDS_MAPS && walk->end != WALK_NEEDS_REGISTER)
        stack_extent_learn(extent, (struct address_range){walk->stack_low, walk->stack_top},
                           walk->largest_stack_size, walk->end == WALK_ROOT);
}

static void begin_snapshot(struct dispatch *dispatch)
{
    dispatch->kind = DISPATCH_SNAPSHOT;
    dispatch->snapshot.taken_ns = monotonic_ns();
    dispatch->snapshot.taken_file_time_ns = clock_ns(CLOCK_REALTIME_COARSE);
}

static struct stack_reader stoppers_reader(const struct watched_thread *thread)
{
    return (struct stack_reader){thread->files.pid, thread->files.tid, STOPPER_READ_TIMEOUT_NS};
}

static void copy_stack(struct dispatch *dispatch, bool with_maps)
{
    struct watched_thread *thread = dispatch->thread;
    struct stack_reader reader = stoppers_reader(thread);
    snapshot_clear(&dispatch->snapshot);
    dispatch->timed_out = !stack_copy(&reader, &thread->hints.extent, with_maps, &dispatch->snapshot);
    if (with_maps && !dispatch->timed_out && !dispatch->snapshot.maps)
        thread->hints.no_maps_until_ns = dispatch->snapshot.taken_ns + BRING_MAPS_FOR_NS;
}

void walker_copy_stack(struct dispatch *dispatch)
{
    begin_snapshot(dispatch);
    copy_stack(dispatch, false);
}

void walker_copy_stacks(struct dispatch *dispatches, size_t count)
{
    struct batched_stack stacks[MOST_BATCHED_STACKS];
    for (size_t i = 0; i < count; i++)
        stacks[i] = (struct batched_stack){.tid = dispatches[i].thread->files.tid,
                                           .sp = dispatches[i].snapshot.registers.sp};
    if (count == 0 || !stack_copy_batch(dispatches->thread->files.pid, WALK_READ_TIMEOUT_NS, stacks, count))
        return;
    for (size_t i = 0; i < count; i++) {
        begin_snapshot(&dispatches[i]);
        dispatches[i].snapshot.copies = stacks[i].copies;
        dispatches[i].snapshot.copy_count = stacks[i].copy_count;
    }
}

/* False if the unwinder is busy, or would have to read a file. */
static bool walk_in_place(struct walker *walker, struct dispatch *dispatch)
{
    if (pthread_mutex_trylock(&walker->lock) != 0)
        return false;
    struct walk walk = walk_held(dispatch, WALK_IN_PLACE);
    if (walk.end != WALK_NOT_CACHED && walk.depth > 0 && !dispatch->timed_out) {
        learn_extent(dispatch, &walk);
        dispatch->kind = DISPATCH_WALKED;
        dispatch->frames = duplicate(walk.frames, walk.depth * sizeof *walk.frames);
        dispatch->depth = walk.depth;
        dispatch->visits = duplicate(walk.visits, walk.visit_count * sizeof *walk.visits);
        dispatch->visit_count = walk.visit_count;
        dispatch->observation.truncated = walk.end != WALK_ROOT;
    }
    pthread_mutex_unlock(&walker->lock);
    return dispatch->kind == DISPATCH_WALKED;
}

/* A walk shows what else the copy needs. Where it cannot be made yet, that has to be guessed. */
static void complete_copy(struct walker *walker, struct dispatch *dispatch)
{
    if (pthread_mutex_trylock(&walker->lock) == 0) {
        dispatch->is_complete = walk_held(dispatch, WALK_RESTING).end != WALK_NOT_CACHED;
        pthread_mutex_unlock(&walker->lock);
    }
    struct stack_reader reader = stoppers_reader(dispatch->thread);
    if (!dispatch->is_complete && !dispatch->timed_out)
        dispatch->timed_out =
            !stack_copy_others(&reader, &dispatch->thread->hints.extent, &dispatch->snapshot);
}

void walker_capture(struct walker *walker, struct dispatch *dispatch, bool in_place)
{
    struct snapshot_hints *hints = &dispatch->thread->hints;
    begin_snapshot(dispatch);
    if (in_place && (walk_in_place(walker, dispatch) || dispatch->timed_out))
        return;
    uint64_t now_ns = dispatch->snapshot.taken_ns;
    copy_stack(dispatch, now_ns < hints->maps_until_ns && now_ns >= hints->no_maps_until_ns);
    if (hints->held_walks > 0 && !dispatch->timed_out) {
        hints->held_walks--;
        complete_copy(walker, dispatch);
    }
}

static void send(struct walker *walker, struct watched_thread *thread, struct observation observation,
                 const struct frame *frames, size_t depth)
{
    if (observation.same_stack && !thread->stack_known)
        observation.activity = ACTIVITY_UNKNOWN;
    if (observation.activity == ACTIVITY_UNKNOWN)
        observation.same_stack = true;
    else
        thread->stack_known = true;
    thread->settled |= observation.activity <= ACTIVITY_QUEUED ||
                       (observation.activity != ACTIVITY_UNKNOWN && observation.times.timeslices > 0);
    outbox_add(walker->outbox, WIRE_OBSERVATION, &observation, sizeof observation, frames,
               depth * sizeof *frames);
}

/* Has the next snapshots taken another way, for longer each time that it proves necessary. */
static void insist(struct snapshot_hints *hints, atomic_int *count)
{
    if (*count <= 0)
        hints->patience = MIN(MAX(2 * hints->patience, LEAST_PATIENCE), MOST_PATIENCE);
    *count = hints->patience;
}

/* Whether a better try would give more: a stack that is cut by our own haste is not worth showing. */
static bool ask_again(const struct dispatch *dispatch, const struct walk *walk)
{
    struct snapshot_hints *hints = &dispatch->thread->hints;
    if (walk->end == WALK_NEEDS_REGISTER && !dispatch->stopped && !dispatch->cannot_stop)
        insist(hints, &hints->blocked_stops);
    else if (walk->end == WALK_LEFT_COPY && !dispatch->is_complete)
        insist(hints, &hints->held_walks);
    else if (walk->end == WALK_NEEDS_MAPS)
        return dispatch->snapshot.taken_ns >= hints->no_maps_until_ns;
    else
        return walk->end == WALK_STALE;
    return true;
}

static struct walk walk_snapshot(const struct dispatch *dispatch)
{
    struct sched_times times;
    struct walk walk = {.end = WALK_LEFT_COPY};
    if (dispatch->snapshot.taken_ns && !dispatch->timed_out)
        walk = walk_dispatch(dispatch, WALK_SNAPSHOT);
    if (walk.met_unsettled_code)
        dispatch->thread->hints.maps_until_ns = monotonic_ns() + BRING_MAPS_FOR_NS;
    if ((walk.end != WALK_LEFT_COPY && walk.end != WALK_NEEDS_MAPS) || dispatch->stopped ||
        dispatch->is_complete)
        return walk;
    /* A thread that still rests can be read further. */
    walk = walk_dispatch(dispatch, WALK_RESTING);
    if (!thread_files_times(&dispatch->thread->files, &times) ||
        !sched_times_equal(&times, &dispatch->observation.times))
        walk.end = WALK_STALE;
    return walk;
}

static struct walk confirm_frames(const struct dispatch *dispatch)
{
    const struct watched_thread *thread = dispatch->thread;
    if (!unwind_confirm(thread->process->space, thread->files.tid, &dispatch->snapshot, dispatch->visits,
                        dispatch->visit_count))
        return (struct walk){.end = WALK_STALE};
    return (struct walk){.frames = dispatch->frames,
                         .depth = dispatch->depth,
                         .end = dispatch->observation.truncated ? WALK_NO_RULE : WALK_ROOT};
}

/* For a thread whose memory does not answer: its leaf, if that can be named from what is known. */
static struct walk walk_without_memory(const struct dispatch *dispatch)
{
    struct watched_thread *thread = dispatch->thread;
    if (!timed_task_is_blocked(thread->files.pid, thread->files.tid, MARK_AFTER_NS))
        return (struct walk){.end = WALK_STALE};
    struct snapshot bare = {.registers = dispatch->snapshot.registers};
    struct walk walk = unwind_cached(thread->process->space, thread->files.tid, &bare, WALK_SNAPSHOT);
    walk.end = WALK_NO_RULE;
    thread->hints.retake = true;
    return walk;
}

static struct walk find_frames(const struct dispatch *dispatch)
{
    reading = (struct read_context){.pid = dispatch->thread->files.pid};
    if (dispatch->timed_out && dispatch->stopped)
        return walk_without_memory(dispatch);
    uint64_t failures = timed_task_failures();
    struct walk walk = dispatch->kind == DISPATCH_WALKED ? confirm_frames(dispatch) : walk_snapshot(dispatch);
    if (timed_task_failures() != failures)
        return walk_without_memory(dispatch);
    if (dispatch->kind == DISPATCH_SNAPSHOT)
        learn_extent(dispatch, &walk);
    return walk;
}

void walker_report(struct walker *walker, const struct dispatch *dispatch)
{
    struct watched_thread *thread = dispatch->thread;
    struct observation observation = dispatch->observation;
    if (dispatch->kind == DISPATCH_NO_STACK) {
        send(walker, thread, observation, NULL, 0);
        return;
    }
    pthread_mutex_lock(&walker->lock);
    struct walk walk = find_frames(dispatch);
    observation.truncated = walk.end != WALK_ROOT;
    if (ask_again(dispatch, &walk)) {
        observation.activity = ACTIVITY_UNKNOWN;
        walk.depth = 0;
        thread->stack_known = false;
        thread->hints.retake = true;
    }
    send(walker, thread, observation, walk.frames, walk.depth);
    pthread_mutex_unlock(&walker->lock);
}
