#include "sampler/python/mixed_stacks.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/memory.h"
#include "sampler/python/functions.h"
#include "sampler/python/thread_states.h"
#include "sampler/thread_identity.h"
#include "sampler/unwind_worker.h"

/* A stop can meet a frame that is half written, or a thread state that is new. What fails more often in a row
 * is shown as it is, and marked. */
enum { MOST_RETAKES = 3 };
/* For such a thread, all thread states are listed only this often. */
#define LISTING_PAUSE_NS NS_PER_S

struct known_file {
    bool is_asked;
    struct python_file_facts facts;
};

struct known_code {
    bool is_evaluation;
    const char *built_in; /* or NULL */
};

struct mixed_stacks {
    struct channel_writer *channel;
    struct rule_service *rules;
    struct python_functions *functions;
    struct known_file *files; /* by module */
    struct intern_table code_keys, texts;
    struct known_code *codes;
    size_t file_count, code_count;
    uint64_t instance_count;
    unsigned gaps;

    /* Of the last walk, by level. */
    uint8_t roles[MAX_STACK_DEPTH];
    const char *built_ins[MAX_STACK_DEPTH];
    struct frame frames[MAX_STACK_DEPTH];
    size_t depth;
    bool holds_gil;
};

struct mixed_stacks *mixed_stacks_create(struct channel_writer *channel, struct listed_functions *functions,
                                         struct rule_service *rules)
{
    struct mixed_stacks *stacks = NEW(struct mixed_stacks);
    stacks->channel = channel;
    stacks->rules = rules;
    stacks->functions = python_functions_create(functions);
    return stacks;
}

unsigned mixed_stacks_gaps(const struct mixed_stacks *stacks)
{
    return stacks->gaps;
}

bool mixed_stacks_holds_gil(const struct mixed_stacks *stacks)
{
    return stacks->holds_gil;
}

void mixed_stacks_forget_module(struct mixed_stacks *stacks, uint32_t module)
{
    if (module >= stacks->file_count)
        return;
    /* Only an interpreter's code is asked about. */
    if (stacks->files[module].facts.is_interpreter) {
        intern_clear(&stacks->code_keys);
        stacks->code_count = 0;
    }
    stacks->files[module] = (struct known_file){0};
}

void python_process_clear(struct python_process *process)
{
    for (struct python_instance *instance; (instance = process->instances);) {
        process->instances = instance->earlier;
        free(instance->threads);
        free(instance);
    }
}

static const struct python_file_facts *facts_of_file(struct mixed_stacks *stacks, struct address_space *space,
                                                     uint32_t module)
{
    while (stacks->file_count <= module)
        *APPEND(stacks->files, stacks->file_count) = (struct known_file){0};
    struct known_file *file = &stacks->files[module];
    struct module_load load;
    if (!file->is_asked) {
        int fd = address_space_module_file(space, module, &load);
        file->is_asked = fd < 0 || unwind_workers_ask_python_file(stacks->rules, module, fd, &file->facts);
    }
    return &file->facts;
}

static struct known_code facts_of_code(struct mixed_stacks *stacks, struct address_space *space,
                                       struct frame frame)
{
    const uint64_t key[] = {frame.module, frame.address};
    uint32_t id = intern_find(&stacks->code_keys, key, sizeof key);
    if (id != NO_ID)
        return stacks->codes[id];
    struct python_code_facts facts;
    int fd = address_space_module_file(space, frame.module, &(struct module_load){0});
    if (fd < 0 || !unwind_workers_ask_python_code(stacks->rules, frame.module, fd, frame.address, &facts))
        return (struct known_code){0};
    intern(&stacks->code_keys, key, sizeof key, NULL);
    return *APPEND(stacks->codes, stacks->code_count) = (struct known_code){
               facts.is_evaluation, *facts.built_in ? intern_text(&stacks->texts, facts.built_in) : NULL};
}

/* The interpreter that the walk has passed through, or NO_ID. */
static uint32_t find_interpreter(struct mixed_stacks *stacks, struct address_space *space,
                                 const struct walk *walk)
{
    for (size_t i = 0; i < walk->depth; i++) {
        const struct python_file_facts *facts = facts_of_file(stacks, space, walk->frames[i].module);
        if (facts->is_interpreter && facts->runtime.layout.minor)
            return walk->frames[i].module;
        stacks->gaps |= facts->is_interpreter ? GAP_PYTHON_VERSION : 0;
    }
    return NO_ID;
}

/* NULL if the module has gone. */
static struct python_instance *find_instance(struct mixed_stacks *stacks, struct sampled_process *process,
                                             uint32_t module)
{
    struct module_load load;
    if (address_space_module_file(process->space, module, &load) < 0)
        return NULL;
    struct python_instance wanted = {.earlier = process->python.instances,
                                     .runtime = stacks->files[module].facts.runtime,
                                     .module = module,
                                     .exec_count = address_space_exec_count(process->space)};
    const struct target_process *owner = address_space_process(process->space);
    wanted.core = owner->target->core ? owner->target : NULL;
    wanted.has_own_pids = owner->inner_pid != process->pid;
    wanted.runtime.address += load.bias;
    wanted.runtime.file_start = load.start;
    wanted.runtime.file_end = load.end;
    struct python_instance *instance = process->python.instances;
    while (instance && (instance->module != module || instance->runtime.address != wanted.runtime.address ||
                        instance->exec_count != wanted.exec_count))
        instance = instance->earlier;
    if (!instance) {
        wanted.id = ++stacks->instance_count;
        instance = process->python.instances = duplicate(&wanted, sizeof wanted);
    }
    if (atomic_exchange(&process->python.instance, instance) != instance) {
        struct wire_python message = {process->id, instance->runtime};
        CHANNEL_ADD(stacks->channel, WIRE_PYTHON, message);
        channel_flush_if_prompt(stacks->channel);
    }
    return instance;
}

/* Starts afresh if the hints are for another interpreter, or after an exec for one that has gone. */
static void set_instance(struct mixed_stacks *stacks, struct sampled_thread *thread, uint64_t instance)
{
    struct python_hints *hints = &thread->hints.python;
    hints->native_walks = instance ? 0 : MIN(hints->native_walks + 1, ENOUGH_NATIVE_WALKS);
    if (hints->instance == instance)
        return;
    hints->instance = instance;
    hints->pthread = hints->failures = 0;
    thread->hints.needs_stop = instance != 0;
    names_forget_runtime_name(stacks->channel, thread);
}

static void note_native_walk(struct mixed_stacks *stacks, struct sampled_thread *thread,
                             const struct walk *walk)
{
    struct sampled_process *process = thread->process;
    const struct python_instance *instance = process->python.instance;
    if (instance && instance->exec_count != address_space_exec_count(process->space))
        process->python.instance = NULL;
    if (walk->end == WALK_ROOT && (!process->python.instance || !thread->hints.python.instance))
        set_instance(stacks, thread, 0);
}

static struct native_stack describe_walk(struct mixed_stacks *stacks, struct address_space *space,
                                         const struct walk *walk, uint32_t interpreter)
{
    for (size_t i = 0; i < walk->depth; i++) {
        bool is_own = walk->frames[i].module == interpreter;
        struct known_code code =
            is_own ? facts_of_code(stacks, space, walk->frames[i]) : (struct known_code){0};
        stacks->roles[i] = code.is_evaluation ? NATIVE_EVALUATION
                           : is_own           ? NATIVE_INTERPRETER
                                              : NATIVE_FOREIGN;
        stacks->built_ins[i] = code.built_in;
    }
    return (struct native_stack){stacks->roles, walk->frame_sps, walk->depth, walk->end == WALK_ROOT};
}

struct capture_job {
    struct python_capture capture;
    struct python_stack *stack;
};

static void capture_frames(void *data)
{
    struct capture_job *job = data;
    job->stack = python_capture_run(&job->capture, NULL);
}

static void discard_frames(void *data)
{
    python_stack_destroy(((struct capture_job *)data)->stack);
}

/* For a thread that was blocked. NULL if it has run since. A stack that cannot be read is a broken one. */
static struct python_stack *read_blocked(const struct raw_sample *sample)
{
    struct sampled_thread *thread = sample->thread;
    struct capture_job job = {python_capture_prepare(thread->files.pid, thread->files.tid,
                                                     &thread->process->python, &thread->hints.python,
                                                     &sample->snapshot),
                              NULL};
    job.capture.request.most_new_codes = SIZE_MAX;
    struct python_target target = python_target_of(thread, thread->process->python.instance);
    bool is_read = python_task_run(&target, capture_frames, discard_frames, &job, sizeof job);
    SCOPED(destroy_python_stack) struct python_stack *stack = job.stack ?: NEW(struct python_stack);
    stack->end = is_read ? stack->end : CHAIN_BROKEN;
    return raw_sample_has_moved(sample) ? NULL : TAKE(stack);
}

static void add_frame(struct mixed_stacks *stacks, struct frame frame, struct walk *walk)
{
    if (stacks->depth < MAX_STACK_DEPTH)
        stacks->frames[stacks->depth++] = frame;
    else
        walk->end = WALK_TOO_DEEP;
}

/* Whether it is the outermost built-in among the interpreter's frames that follow each other there. */
static bool is_called_built_in(const struct mixed_stacks *stacks, size_t level, size_t depth)
{
    if (!stacks->built_ins[level])
        return false;
    while (++level < depth && stacks->roles[level] == NATIVE_INTERPRETER)
        if (stacks->built_ins[level])
            return false;
    return true;
}

static void splice(struct mixed_stacks *stacks, const struct sampled_thread *thread,
                   const struct python_instance *instance, const struct placement *placement,
                   struct walk *walk)
{
    struct python_target target = python_target_of(thread, instance);
    size_t next = 0;
    stacks->depth = 0;
    for (size_t level = 0; level <= placement->native_depth; level++) {
        for (; next < placement->count && placement->calls[next].level == level; next++)
            add_frame(stacks,
                      python_frame_of_call(stacks->functions, thread->process, &target,
                                           placement->calls[next].call),
                      walk);
        if (level == placement->native_depth)
            break;
        if (next < placement->count && is_called_built_in(stacks, level, walk->depth))
            add_frame(stacks,
                      python_frame_of_built_in(stacks->functions, thread->process, stacks->built_ins[level]),
                      walk);
        add_frame(stacks, walk->frames[level], walk);
    }
    walk->frames = stacks->frames;
    walk->frame_sps = NULL;
    walk->depth = stacks->depth;
    walk->end = placement->outcome == PLACED_WHOLE ? walk->end : WALK_NO_RULE;
}

static void placement_clear(struct placement *placement)
{
    free(TAKE(placement->calls));
}

static bool is_final(const struct python_stack *stack, const struct placement *placement)
{
    return stack && !stack->lacks_codes && placement->outcome <= PLACED_CUT;
}

/* Samples that were taken before the last failure was noticed do not count again. */
static bool deserves_retake(struct python_hints *hints, const struct raw_sample *sample)
{
    if (sample->snapshot.taken_ns > hints->failed_ns) {
        hints->failures += hints->failures <= MOST_RETAKES;
        hints->failed_ns = monotonic_ns();
    }
    return hints->failures <= MOST_RETAKES;
}

static bool merge(struct mixed_stacks *stacks, const struct raw_sample *sample,
                  struct python_instance *instance, struct walk *walk)
{
    struct sampled_thread *thread = sample->thread;
    struct python_hints *hints = &thread->hints.python;
    struct native_stack native = describe_walk(stacks, thread->process->space, walk, instance->module);
    const struct python_stack *stack = (const struct python_stack *)sample->snapshot.heap_frames;
    stack = stack && stack->owner == instance->id ? stack : NULL;
    SCOPED(placement_clear)
    struct placement placement = stack ? python_stack_place(stack, &native) : (struct placement){0};
    SCOPED(destroy_python_stack) struct python_stack *reread = NULL;
    if (!stack || placement.outcome == PLACED_INCOMPLETE)
        python_find_states(
            thread, instance,
            excess(sample->snapshot.taken_ns, hints->failures > MOST_RETAKES ? LISTING_PAUSE_NS : 0));
    if (!is_final(stack, &placement) && !sample->stopped) {
        if (!(stack = reread = read_blocked(sample)))
            return false;
        placement_clear(&placement);
        placement = python_stack_place(stack, &native);
    }
    if (is_final(stack, &placement))
        hints->failures = 0;
    else if (!stack || (!sample->is_from_core && deserves_retake(hints, sample)))
        return false;
    for (size_t i = 0;
         stack->state_count > 0 && placement.outcome != PLACED_INCOMPLETE && i < MOST_THREAD_STATES; i++)
        hints->states[i] = stack->states[i];
    hints->pthread = stack->pthread ?: hints->pthread;
    stacks->holds_gil = placement.holds_gil;
    splice(stacks, thread, instance, &placement, walk);
    return true;
}

bool mixed_stacks_merge(struct mixed_stacks *stacks, const struct raw_sample *sample, struct walk *walk)
{
    struct sampled_thread *thread = sample->thread;
    stacks->holds_gil = false;
    uint32_t module = find_interpreter(stacks, thread->process->space, walk);
    struct python_instance *instance =
        module == NO_ID ? NULL : find_instance(stacks, thread->process, module);
    if (!instance) {
        note_native_walk(stacks, thread, walk);
        return true;
    }
    set_instance(stacks, thread, instance->id);
    if (sample->snapshot.registers.pthread)
        thread->hints.python.pthread = sample->snapshot.registers.pthread;
    if (sample->yields_to_stop)
        return false;
    if (sample->is_from_perf) {
        stacks->gaps |= GAP_PYTHON_WITHOUT_STOP;
        if (!thread->hints.python.pthread)
            python_find_states(thread, instance, excess(sample->snapshot.taken_ns, LISTING_PAUSE_NS));
    } else if (sample->kind == SAMPLE_WALKED ||
               (!sample->timed_out && !merge(stacks, sample, instance, walk))) {
        return false;
    }
    if (python_update_name(thread, instance))
        names_send_thread(stacks->channel, thread, 0);
    return true;
}
