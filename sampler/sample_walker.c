#include "sampler/sample_walker.h"

#include "arch/registers.h"
#include "base/clock.h"
#include "base/cpu_pin.h"
#include "base/intern.h"
#include "base/memory.h"
#include "sampler/python/mixed_stacks.h"
#include "sampler/stack_copy.h"
#include "sampler/unwind_worker.h"
#include "sampler/virtual_machines.h"
#include "symbols/kernel_symbols.h"
#include "target/live/live_target.h"
#include "target/live/memory.h"
#include "unwind/unwind.h"

/* A thread may be held meanwhile, and its whole pause is to stay under a millisecond. */
#define HELD_READ_TIMEOUT_NS (250 * NS_PER_US)
/* A sample whose stack cannot be read is taken again, until the read has been blocked for this long. */
#define MARK_AFTER_NS (100 * NS_PER_MS)
/* Copying the maps lengthens the pause, so it lasts only while short-lived libraries keep turning up. */
#define BRING_MAPS_FOR_NS NS_PER_S
/* Code that is replaced twice between two walks looks unchanged, so a replacement is expected to recur. */
#define REPLACING_LASTS_NS NS_PER_S

enum { FEWEST_RETRIES = 2, MOST_RETRIES = 4096 };
/* A thread that changes between stacks, as Go's do, is on the one that a perf event copies at many samples.
 */
enum { WALKS_TO_TRUST_PERF_COPY = 100 };

struct sample_walker {
    pthread_mutex_t lock;
    struct unwinder *unwinder;
    struct channel_writer *channel;
    struct rule_service *rules;
    struct mixed_stacks *mixed;
    struct virtual_machines machines;
};

/* The sample whose thread is held during this walk, or NULL. */
static _Thread_local struct raw_sample *held_sample;

/* What a walk reads of a held thread joins its snapshot, and is looked for again in later ones. */
static size_t read_resident(struct target *target, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                            size_t size)
{
    (void)target;
    struct raw_sample *held = held_sample;
    struct stack_reader reader = {pid, tid, held ? HELD_READ_TIMEOUT_NS : WALK_READ_TIMEOUT_NS};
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
    channel_add_module(((struct sample_walker *)context)->channel, module, file);
}

static void on_module_closed(void *context, uint32_t module)
{
    CHANNEL_ADD(((struct sample_walker *)context)->channel, WIRE_MODULE_END, module);
}

static void on_module_forgotten(void *context, uint32_t module)
{
    struct sample_walker *walker = context;
    unwind_workers_forget_module(walker->rules, module);
    mixed_stacks_forget_module(walker->mixed, module);
    CHANNEL_ADD(walker->channel, WIRE_MODULE_FORGOTTEN, module);
}

static void on_module_loaded(void *context, uint32_t process, const struct module_load *load)
{
    struct wire_load message = {process, *load};
    CHANNEL_ADD(((struct sample_walker *)context)->channel, WIRE_LOAD, message);
}

struct sample_walker *sample_walker_create_for(struct target *target, struct channel_writer *channel,
                                               struct rule_service *rules, bool reuses_module_ids)
{
    struct sample_walker *walker = NEW(struct sample_walker);
    *walker = (struct sample_walker){.lock = PTHREAD_MUTEX_INITIALIZER, .channel = channel, .rules = rules};
    walker->unwinder = unwinder_create(&(struct unwind_host){target, on_module_found, on_module_loaded,
                                                             walker, rules, on_module_closed,
                                                             reuses_module_ids ? on_module_forgotten : NULL});
    struct listed_functions *functions = listed_functions_create(channel, walker->unwinder);
    walker->mixed = mixed_stacks_create(channel, functions, rules);
    walker->machines = (struct virtual_machines){channel, rules, .functions = functions};
    return walker;
}

struct sample_walker *sample_walker_create(struct channel_writer *channel, struct rule_service *rules,
                                           bool reuses_module_ids)
{
    struct target *target = live_target_create();
    target->read_resident = read_resident;
    return sample_walker_create_for(target, channel, rules, reuses_module_ids);
}

unsigned sample_walker_gaps(const struct sample_walker *walker)
{
    return mixed_stacks_gaps(walker->mixed) | walker->machines.gaps;
}

void sample_walker_announce_kernel(struct sample_walker *walker)
{
    channel_add_module(walker->channel, unwinder_take_module_id(walker->unwinder),
                       &(struct module_file){MODULE_KERNEL, KERNEL_MODULE_NAME, .fd = -1, .root_fd = -1});
}

void sample_walker_add_process(struct sample_walker *walker, struct sampled_process *process, pid_t live_tid)
{
    pthread_mutex_lock(&walker->lock);
    process->space = address_space_create(walker->unwinder, process->pid, process->id);
    address_space_prepare(process->space, live_tid);
    known_libraries_update(&process->libraries, process->space);
    perf_map_watch_init(&process->perf_map, address_space_process(process->space), process->start_ns);
    pthread_mutex_unlock(&walker->lock);
}

void sample_walker_remove_process(struct sample_walker *walker, struct sampled_process *process)
{
    pthread_mutex_lock(&walker->lock);
    address_space_destroy(process->space);
    known_libraries_clear(&process->libraries);
    perf_map_watch_clear(&process->perf_map);
    python_process_clear(&process->python);
    pthread_mutex_unlock(&walker->lock);
}

void sample_walker_close_idle_modules(struct sample_walker *walker)
{
    pthread_mutex_lock(&walker->lock);
    unwinder_close_idle_modules(walker->unwinder);
    pthread_mutex_unlock(&walker->lock);
}

bool sample_walker_renew_functions(struct sample_walker *walker, struct sampled_process *const *processes,
                                   size_t count)
{
    pthread_mutex_lock(&walker->lock);
    bool is_renewed = listed_functions_renew(walker->machines.functions);
    /* A virtual machine's walker keeps frames. The next walk opens a new one. */
    for (size_t i = 0; is_renewed && i < count; i++)
        if (processes[i]->space && address_space_vm(processes[i]->space)) {
            address_space_set_vm(processes[i]->space, NULL);
            processes[i]->vm.due_ns = processes[i]->vm.pause_ns = 0;
        }
    pthread_mutex_unlock(&walker->lock);
    return is_renewed;
}

static struct walk walk_sample(const struct raw_sample *sample, enum walk_source source)
{
    const struct sampled_thread *thread = sample->thread;
    return unwind_stack(thread->process->space, thread->files.tid, &sample->snapshot, source);
}

static struct walk walk_held(struct raw_sample *sample, enum walk_source source)
{
    const struct sampled_thread *thread = sample->thread;
    uint64_t failures = timed_task_failures();
    held_sample = sample;
    struct walk walk = unwind_cached(thread->process->space, thread->files.tid, &sample->snapshot, source);
    sample->timed_out = timed_task_failures() != failures;
    return walk;
}

static void learn_extent(const struct raw_sample *sample, const struct walk *walk)
{
    struct snapshot_hints *hints = &sample->thread->hints;
    hints->was_whole = walk->end == WALK_ROOT;
    if (sample->is_from_perf)
        hints->left_perf_copy = walk->end == WALK_LEFT_COPY && !sample->perf_copy_can_grow
                                    ? WALKS_TO_TRUST_PERF_COPY
                                    : MAX(hints->left_perf_copy - 1, 0);
    struct stack_extent *extent = &hints->extent;
    if (walk->end == WALK_LEFT_COPY && !sample->is_complete)
        stack_extent_grow(extent, walk->largest_stack_size);
    else if (walk->end != WALK_STALE && walk->end != WALK_NEEDS_MAPS && walk->end != WALK_NEEDS_REGISTER)
        stack_extent_learn(extent, (struct address_range){walk->stack_low, walk->stack_top},
                           walk->largest_stack_size, walk->end == WALK_ROOT);
}

static void begin_snapshot(struct raw_sample *sample)
{
    sample->kind = SAMPLE_SNAPSHOT;
    sample->snapshot.taken_ns = monotonic_ns();
    sample->snapshot.taken_file_time_ns = clock_ns(CLOCK_REALTIME_COARSE);
    sample->map_state = perf_map_watch_peek(&sample->thread->process->perf_map);
}

static struct stack_reader quick_reader(const struct sampled_thread *thread)
{
    return (struct stack_reader){thread->files.pid, thread->files.tid, HELD_READ_TIMEOUT_NS};
}

static void copy_stack(struct raw_sample *sample, bool with_maps)
{
    struct sampled_thread *thread = sample->thread;
    struct stack_reader reader = quick_reader(thread);
    snapshot_clear(&sample->snapshot);
    enum maps_choice maps = sample->snapshot.taken_ns < thread->hints.no_maps_until_ns ? WITHOUT_MAPS
                            : with_maps                                                ? WITH_MAPS
                                                                                       : WITH_MAPS_IF_CHANGED;
    struct python_capture python = python_capture_prepare(reader.pid, reader.tid, &thread->process->python,
                                                          &thread->hints.python, &sample->snapshot);
    sample->timed_out = !stack_copy(&reader, &thread->hints.extent, &thread->process->libraries, maps,
                                    &python, &sample->snapshot);
    if (maps != WITHOUT_MAPS && (with_maps || sample->snapshot.changed_end) && !sample->timed_out &&
        !sample->snapshot.maps)
        thread->hints.no_maps_until_ns = sample->snapshot.taken_ns + BRING_MAPS_FOR_NS;
}

void sample_walker_copy_stack(struct raw_sample *sample)
{
    begin_snapshot(sample);
    copy_stack(sample, false);
}

void sample_walker_copy_stacks(struct raw_sample *samples, size_t count)
{
    struct batched_stack stacks[MOST_BATCHED_STACKS];
    for (size_t i = 0; i < count; i++)
        stacks[i] = (struct batched_stack){.tid = samples[i].thread->files.tid,
                                           .sp = samples[i].snapshot.registers.sp};
    if (count == 0 || !stack_copy_batch(samples->thread->files.pid, WALK_READ_TIMEOUT_NS, stacks, count))
        return;
    for (size_t i = 0; i < count; i++) {
        begin_snapshot(&samples[i]);
        samples[i].snapshot.copies = stacks[i].copies;
        samples[i].snapshot.copy_count = stacks[i].copy_count;
    }
}

static void note_new_code(const struct raw_sample *sample)
{
    struct sampled_process *process = sample->thread->process;
    if (perf_map_watch_has_changed(&process->perf_map, sample->map_state))
        address_space_note_new_code(process->space);
}

/* False if the unwinder is busy, would have to read a file, or knows a library that has gone. */
static bool walk_in_place(struct sample_walker *walker, struct raw_sample *sample)
{
    if (pthread_mutex_trylock(&walker->lock) != 0)
        return false;
    note_new_code(sample);
    struct walk walk = walk_held(sample, WALK_IN_PLACE);
    const struct sampled_thread *thread = sample->thread;
    if (walk.end != WALK_NOT_CACHED && walk.depth > 0 && !sample->timed_out &&
        !visited_library_has_changed(thread->files.pid, thread->files.tid, HELD_READ_TIMEOUT_NS,
                                     &thread->process->libraries, walk.visits, walk.visit_count)) {
        learn_extent(sample, &walk);
        sample->kind = SAMPLE_WALKED;
        sample->frames = duplicate(walk.frames, walk.depth * sizeof *walk.frames);
        sample->depth = walk.depth;
        sample->visits = duplicate(walk.visits, walk.visit_count * sizeof *walk.visits);
        sample->visit_count = walk.visit_count;
        sample->observation.truncated = walk.end != WALK_ROOT;
    }
    pthread_mutex_unlock(&walker->lock);
    return sample->kind == SAMPLE_WALKED;
}

/* A walk shows what else the copy needs. Where it cannot be made yet, that has to be guessed. */
static void complete_copy(struct sample_walker *walker, struct raw_sample *sample)
{
    if (pthread_mutex_trylock(&walker->lock) == 0) {
        sample->is_complete = walk_held(sample, WALK_RESTING).end != WALK_NOT_CACHED;
        pthread_mutex_unlock(&walker->lock);
    }
    struct stack_reader reader = quick_reader(sample->thread);
    if (!sample->is_complete && !sample->timed_out)
        sample->timed_out = !stack_copy_others(&reader, &sample->thread->hints.extent, &sample->snapshot);
}

void sample_walker_capture(struct sample_walker *walker, struct raw_sample *sample, bool in_place)
{
    struct snapshot_hints *hints = &sample->thread->hints;
    begin_snapshot(sample);
    if (in_place && !hints->needs_stop && (walk_in_place(walker, sample) || sample->timed_out))
        return;
    copy_stack(sample, sample->snapshot.taken_ns < hints->maps_until_ns);
    if (hints->held_walks > 0 && !sample->timed_out) {
        hints->held_walks--;
        complete_copy(walker, sample);
    }
}

static void send(struct sample_walker *walker, const struct raw_sample *sample,
                 struct observation observation, const struct frame *frames, size_t depth)
{
    struct sampled_thread *thread = sample->thread;
    observation.is_dying = sample->stat.flags & THREAD_KILLED;
    if (observation.same_stack && !thread->stack_known)
        observation.activity = ACTIVITY_UNKNOWN;
    if (observation.activity == ACTIVITY_UNKNOWN) {
        observation.same_stack = true;
    } else if (observation.source != SOURCE_COUNTER) {
        thread->stack_known = true;
        thread->is_observed |= observation.activity <= ACTIVITY_QUEUED || observation.times.timeslices > 0;
    }
    if (sample->kernel.size && !observation.same_stack)
        channel_add(walker->channel, sample->kernel.is_text ? WIRE_KERNEL_TEXT : WIRE_KERNEL_PCS, NULL, 0,
                    sample->kernel.bytes, sample->kernel.size);
    channel_add(walker->channel, WIRE_OBSERVATION, &observation, sizeof observation, frames,
                depth * sizeof *frames);
}

/* Has the next snapshots taken another way, for longer each time that it proves necessary. */
static void raise_retries(struct snapshot_hints *hints, atomic_int *count)
{
    if (*count <= 0)
        hints->retries = MIN(MAX(2 * hints->retries, FEWEST_RETRIES), MOST_RETRIES);
    *count = hints->retries;
}

/* Whether a better try would give more: a stack that is truncated only because we copied too little is not
 * shown. */
static bool wants_retake(const struct raw_sample *sample, const struct walk *walk)
{
    struct snapshot_hints *hints = &sample->thread->hints;
    if (sample->is_from_core)
        return false;
    /* Once the thread has other samples, they would get this one's time. */
    bool can_wait = sample->precedes_following && !sample->thread->is_observed;
    if (walk->end == WALK_NEEDS_REGISTER && !sample->stopped && !sample->cannot_stop)
        raise_retries(hints, &hints->blocked_stops);
    else if (walk->end == WALK_LEFT_COPY && sample->perf_copy_can_grow)
        hints->outgrew_perf_copy = true;
    else if (walk->end == WALK_LEFT_COPY && (!sample->is_complete || can_wait))
        raise_retries(hints, &hints->held_walks);
    else if (walk->end == WALK_NEEDS_MAPS)
        return !sample->cannot_stop && !(sample->is_from_perf && sample->thread->process->has_sanitizer) &&
               sample->snapshot.taken_ns >= hints->no_maps_until_ns;
    else
        return walk->end == WALK_STALE;
    return true;
}

static struct walk walk_snapshot(const struct raw_sample *sample)
{
    struct walk walk = {.end = WALK_LEFT_COPY};
    if (sample->snapshot.taken_ns && !sample->timed_out)
        walk = walk_sample(sample, WALK_SNAPSHOT);
    if (walk.met_unsettled_code)
        sample->thread->hints.maps_until_ns = monotonic_ns() + BRING_MAPS_FOR_NS;
    if ((walk.end != WALK_LEFT_COPY && walk.end != WALK_NEEDS_MAPS && !walk.vm_may_have_changed) ||
        sample->stopped || sample->is_from_perf)
        return walk;
    /* A thread that is still blocked can be read further. */
    walk = walk_sample(sample, WALK_RESTING);
    if (raw_sample_has_moved(sample))
        walk.end = WALK_STALE;
    return walk;
}

static struct walk confirm_frames(const struct raw_sample *sample)
{
    const struct sampled_thread *thread = sample->thread;
    if (!unwind_confirm(thread->process->space, thread->files.tid, &sample->snapshot, sample->visits,
                        sample->visit_count))
        return (struct walk){.end = WALK_STALE};
    return (struct walk){.frames = sample->frames,
                         .depth = sample->depth,
                         .end = sample->observation.truncated ? WALK_NO_RULE : WALK_ROOT};
}

/* For a thread whose memory does not answer: its leaf, if that can be named from what is known. */
static struct walk walk_without_memory(const struct raw_sample *sample)
{
    struct sampled_thread *thread = sample->thread;
    if (!timed_task_is_blocked(thread->files.pid, thread->files.tid, MARK_AFTER_NS))
        return (struct walk){.end = WALK_STALE};
    struct snapshot bare = {.registers = sample->snapshot.registers};
    struct walk walk = unwind_cached(thread->process->space, thread->files.tid, &bare, WALK_SNAPSHOT);
    walk.end = WALK_NO_RULE;
    thread->hints.retake = true;
    return walk;
}

/* Rules for generated code come from the code as it is at the walk. Where a JIT has lately changed their
 * frames, and has listed code since the snapshot, they may not be those of its time. */
static void cut_at_newer_code(const struct raw_sample *sample, struct walk *walk)
{
    const struct sampled_process *process = sample->thread->process;
    if (!sample->map_state.modified_ns ||
        !address_space_met_new_code(process->space, excess(sample->snapshot.taken_ns, REPLACING_LASTS_NS)) ||
        map_state_equal(sample->map_state, perf_map_watch_peek(&process->perf_map)))
        return;
    for (size_t i = 0; i < walk->depth; i++)
        if (walk->frames[i].module == address_space_generated_module(process->space)) {
            walk->depth = i + 1;
            walk->end = WALK_NO_RULE;
        }
}

static struct walk find_frames(const struct raw_sample *sample)
{
    held_sample = NULL;
    if (sample->timed_out && sample->stopped)
        return walk_without_memory(sample);
    uint64_t failures = timed_task_failures();
    struct walk walk = sample->kind == SAMPLE_WALKED ? confirm_frames(sample) : walk_snapshot(sample);
    if (timed_task_failures() != failures)
        return walk_without_memory(sample);
    if (sample->kind == SAMPLE_SNAPSHOT) {
        learn_extent(sample, &walk);
        cut_at_newer_code(sample, &walk);
    }
    return walk;
}

static struct bytes read_code(const struct raw_sample *sample, uint64_t address, void *buffer, size_t size)
{
    struct stack_reader reader = {sample->thread->files.pid, sample->thread->files.tid, WALK_READ_TIMEOUT_NS};
    return (struct bytes){.at = buffer, .size = stack_read(&reader, address, buffer, size)};
}

/* Finds out what took the thread into the kernel, where only its code tells. */
static void classify_entry(const struct raw_sample *sample, struct observation *observation)
{
    const struct registers *registers = &sample->snapshot.registers;
    unsigned char code[sizeof(uint64_t)];
    if (sample->may_be_in_fault)
        observation->in_fault =
            arch_is_in_fault(registers, read_code(sample, registers->pc, code, sizeof code));
    if (sample->may_be_in_call &&
        arch_entered_by_call(registers,
                             read_code(sample, registers->pc - CALL_CODE_BYTES, code, CALL_CODE_BYTES))) {
        observation->in_fault = false;
        observation->call.number = UNKNOWN_SYSCALL;
    }
}

/* Unless STOPS_SHOW_CALLS, the kernel forgets the call of a thread that a signal kills, and may put it back
 * in front of that call. */
static void recall_last_call(const struct raw_sample *sample, struct observation *observation)
{
    const struct registers *registers = &sample->snapshot.registers;
    unsigned char code[sizeof(uint64_t)];
    if (STOPS_SHOW_CALLS || !(sample->stat.flags & THREAD_KILLED) || observation->call.number != NO_SYSCALL)
        return;
    if (arch_entered_by_call(registers, read_code(sample, registers->pc, code, CALL_CODE_BYTES)) ||
        arch_entered_by_call(registers,
                             read_code(sample, registers->pc - CALL_CODE_BYTES, code, CALL_CODE_BYTES)))
        observation->call.number = UNKNOWN_SYSCALL;
}

static void send_map_stamp(struct sample_walker *walker, const struct raw_sample *sample,
                           const struct walk *walk)
{
    struct sampled_process *process = sample->thread->process;
    uint32_t module = address_space_generated_module(process->space);
    perf_map_watch_note_walk(&process->perf_map, &sample->snapshot, address_space_exec_count(process->space));
    bool is_needed = false;
    for (size_t i = 0; module != NO_ID && i < walk->depth && !is_needed; i++)
        is_needed = walk->frames[i].module == module;
    if (is_needed && perf_map_watch_update(&process->perf_map, address_space_process(process->space),
                                           &sample->snapshot, sample->map_state)) {
        struct wire_map_stamp message = {module, process->perf_map.stamp};
        /* A map that has been written since then may list other code at the same addresses. */
        const struct core_facts *core = address_space_process(process->space)->target->core;
        if (core && !core_is_no_older_than(core, message.stamp.after.modified_ns))
            message.stamp = UNKNOWN_MAP_STAMP;
        CHANNEL_ADD(walker->channel, WIRE_MAP_STAMP, message);
    }
}

void sample_walker_report(struct sample_walker *walker, const struct raw_sample *sample)
{
    struct sampled_thread *thread = sample->thread;
    struct observation observation = sample->observation;
    if (sample->kind == SAMPLE_NO_STACK) {
        send(walker, sample, observation, NULL, 0);
        return;
    }
    SCOPED(cpu_pin_end) struct cpu_pin_scope scope = cpu_pin_begin();
    classify_entry(sample, &observation);
    recall_last_call(sample, &observation);
    pthread_mutex_lock(&walker->lock);
    note_new_code(sample);
    struct walk walk = find_frames(sample);
    if (virtual_machines_update(&walker->machines, thread, &walk))
        walk = find_frames(sample);
    virtual_machines_name_thread(&walker->machines, thread);
    known_libraries_update(&thread->process->libraries, thread->process->space);
    bool is_unwanted = sample->is_for_kernel && observation.activity == ACTIVITY_RUNNING &&
                       observation.call.number == NO_SYSCALL && !observation.in_fault;
    bool is_dropped =
        wants_retake(sample, &walk) || is_unwanted || !mixed_stacks_merge(walker->mixed, sample, &walk);
    observation.sp = sample->snapshot.registers.sp;
    observation.truncated = walk.end != WALK_ROOT;
    observation.holds_gil = !is_dropped && mixed_stacks_holds_gil(walker->mixed);
    walk.depth = is_dropped ? 0 : walk.depth;
    /* Many can be taken before the first is walked, and their time would go to the shallower stacks. */
    bool was_too_deep = sample->is_from_perf && walk.end == WALK_LEFT_COPY;
    if (is_dropped && sample->keeps_weight) {
        observation.truncated = sample->kernel.size > 0;
    } else if (is_dropped) {
        observation.activity = was_too_deep ? observation.activity : ACTIVITY_UNKNOWN;
        observation.truncated &= !was_too_deep;
        thread->stack_known = false;
        thread->hints.retake = true;
    }
    send_map_stamp(walker, sample, &walk);
    send(walker, sample, observation, walk.frames, walk.depth);
    pthread_mutex_unlock(&walker->lock);
}
