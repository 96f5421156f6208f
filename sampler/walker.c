#include "sampler/walker.h"

#include "attach/arch.h"
#include "attach/memory.h"
#include "base/clock.h"
#include "base/memory.h"
#include "unwind/unwind.h"

enum { FIRST_COPY = 32 << 10, SMALLEST_COPY = 4 << 10, TRUSTED_COPY = 256 << 10, LARGEST_COPY = 8 << 20 };
enum { LEAST_PATIENCE = 2, MOST_PATIENCE = 4096 };

struct walker {
    pthread_mutex_t lock;
    struct unwinder *unwinder;
    struct outbox *outbox;
};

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
    *walker = (struct walker){.outbox = outbox};
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&walker->lock, &recursive);
    walker->unwinder = unwinder_create(&(struct unwind_host){memory_read, on_module_found, on_module_loaded,
                                                             walker, sites, on_module_closed});
    return walker;
}

void walker_reserve(struct walker *walker)
{
    pthread_mutex_lock(&walker->lock);
}

void walker_unreserve(struct walker *walker)
{
    pthread_mutex_unlock(&walker->lock);
}

void walker_add_process(struct walker *walker, struct watched_process *process, pid_t live_tid)
{
    walker_reserve(walker);
    process->space = address_space_create(walker->unwinder, process->pid, process->id);
    address_space_prepare(process->space, live_tid);
    walker_unreserve(walker);
}

void walker_remove_process(struct walker *walker, struct watched_process *process)
{
    walker_reserve(walker);
    address_space_destroy(process->space);
    walker_unreserve(walker);
}

void walker_close_idle_modules(struct walker *walker)
{
    walker_reserve(walker);
    unwinder_close_idle_modules(walker->unwinder);
    walker_unreserve(walker);
}

static struct walk walk_dispatch(const struct dispatch *dispatch, enum walk_source source)
{
    const struct watched_thread *thread = dispatch->thread;
    return unwind_stack(thread->process->space, thread->task.tid, &dispatch->snapshot, source);
}

static size_t copy_size(const struct snapshot_hints *hints, uint64_t from)
{
    uint64_t largest = hints->largest_size, to_top = excess(hints->stack_top, from);
    /* A far top is more likely that of another coroutine's stack than the end of this one. */
    if (to_top > 0 && to_top <= MAX(4 * largest, TRUSTED_COPY))
        return MIN(to_top, LARGEST_COPY);
    return largest ? MIN(MAX(2 * largest, SMALLEST_COPY), LARGEST_COPY) : FIRST_COPY;
}

static void learn_extent(const struct dispatch *dispatch, const struct walk *walk)
{
    struct snapshot_hints *hints = &dispatch->thread->hints;
    uint64_t size = excess(walk->stack_top, dispatch->snapshot.registers.sp) + arch_red_zone;
    /* A cut walk has not seen the top, but what it did need counts. */
    if (walk->end == WALK_ROOT || walk->stack_top > hints->stack_top)
        hints->stack_top = walk->stack_top;
    hints->largest_size = MAX(hints->largest_size, MIN(size, LARGEST_COPY));
}

void walker_copy_stack(struct dispatch *dispatch)
{
    struct snapshot *snapshot = &dispatch->snapshot;
    pid_t tid = dispatch->thread->task.tid;
    snapshot->stack_address = snapshot->registers.sp - arch_red_zone;
    size_t size = copy_size(&dispatch->thread->hints, snapshot->stack_address);
    snapshot->stack = reallocate(NULL, size, 1);
    snapshot->stack_size = memory_read(tid, snapshot->stack_address, snapshot->stack, size);
    /* The red zone may reach into a page that is not there yet. */
    if (snapshot->stack_size == 0) {
        snapshot->stack_address = snapshot->registers.sp;
        snapshot->stack_size = memory_read(tid, snapshot->stack_address, snapshot->stack, size);
    }
    dispatch->kind = DISPATCH_SNAPSHOT;
}

void walker_capture(struct walker *walker, struct dispatch *dispatch, bool in_place)
{
    struct snapshot_hints *hints = &dispatch->thread->hints;
    if ((!in_place && hints->in_place_walks <= 0) || pthread_mutex_trylock(&walker->lock) != 0) {
        walker_copy_stack(dispatch);
        return;
    }
    struct walk walk = walk_dispatch(dispatch, WALK_IN_PLACE);
    learn_extent(dispatch, &walk);
    hints->in_place_walks -= !in_place;
    dispatch->kind = DISPATCH_WALKED;
    dispatch->frames = duplicate(walk.frames, walk.depth * sizeof *walk.frames);
    dispatch->depth = walk.depth;
    dispatch->observation.truncated = walk.end != WALK_ROOT;
    walker_unreserve(walker);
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
                       (observation.activity != ACTIVITY_UNKNOWN && observation.times.turns > 0);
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
    bool lacks_register = walk->end == WALK_NEEDS_REGISTER && !dispatch->stopped && !dispatch->cannot_stop;
    if (lacks_register)
        insist(hints, &hints->blocked_stops);
    if (walk->end == WALK_LEFT_COPY)
        insist(hints, &hints->in_place_walks);
    return lacks_register || walk->end == WALK_LEFT_COPY || walk->end == WALK_STALE;
}

static struct walk walk_snapshot(const struct dispatch *dispatch)
{
    struct sched_times times;
    struct walk walk = {.end = WALK_LEFT_COPY};
    if (dispatch->snapshot.stack)
        walk = walk_dispatch(dispatch, WALK_SNAPSHOT);
    if (walk.end != WALK_LEFT_COPY || dispatch->stopped)
        return walk;
    /* A thread that still rests can be read further. */
    walk = walk_dispatch(dispatch, WALK_RESTING);
    if (task_times(&dispatch->thread->task, &times) &&
        sched_times_equal(&times, &dispatch->observation.times))
        return walk;
    return (struct walk){.end = WALK_STALE, .stack_top = walk.stack_top};
}

void walker_report(struct walker *walker, const struct dispatch *dispatch)
{
    struct watched_thread *thread = dispatch->thread;
    struct observation observation = dispatch->observation;
    if (dispatch->kind != DISPATCH_SNAPSHOT) {
        send(walker, thread, observation, dispatch->frames, dispatch->depth);
        return;
    }
    walker_reserve(walker);
    struct walk walk = walk_snapshot(dispatch);
    learn_extent(dispatch, &walk);
    observation.truncated = walk.end != WALK_ROOT;
    if (ask_again(dispatch, &walk)) {
        observation.activity = ACTIVITY_UNKNOWN;
        walk.depth = 0;
        thread->stack_known = false;
        thread->hints.retake = true;
    }
    send(walker, thread, observation, walk.frames, walk.depth);
    walker_unreserve(walker);
}
