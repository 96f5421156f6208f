#include "runtime/python/stack.h"

#include "base/intern.h"
#include "base/memory.h"
#include "runtime/python/gil.h"

/* A thread state that is not yet known is most likely among the newest. */
enum { INTERPRETERS_SEARCHED = 8, STATES_SEARCHED = 8 };

void python_stack_destroy(struct python_stack *stack)
{
    if (!stack)
        return;
    for (size_t i = 0; i < stack->count; i++)
        python_code_unref(stack->calls[i].code);
    free(stack->calls);
    free(stack);
}

static void destroy_header(struct heap_frames *header)
{
    python_stack_destroy((struct python_stack *)header);
}

struct stack_reading {
    const struct python_reader *reader;
    const struct python_stack_request *request;
    struct python_stack *stack;
    struct python_frame *frames; /* beside the stack's calls */
    size_t frame_count;
};

/* Up to 3.12, a thread may run a subinterpreter with the thread state of the one that created it. In 3.11
 * and 3.12, that points into its native stack. */
static bool is_threads_own(const struct stack_reading *reading, const struct python_thread *thread)
{
    const struct python_stack_request *request = reading->request;
    uint64_t *pthread = &reading->stack->pthread;
    if (!*pthread && python_inner_tid(reading->reader, thread->pthread) == request->inner_tid)
        *pthread = thread->pthread;
    return (*pthread && thread->pthread == *pthread) ||
           (reading->reader->runtime->layout.cframe_previous && thread->frame >= request->stack_low &&
            thread->frame < request->stack_high);
}

static void add_state(struct stack_reading *reading, const struct python_thread *thread)
{
    struct python_stack *stack = reading->stack;
    for (size_t i = 0; i < stack->state_count; i++)
        if (stack->states[i] == thread->address)
            return;
    if (stack->state_count == MOST_THREAD_STATES || !is_threads_own(reading, thread))
        return;
    bool holds_gil = python_holds_gil(reading->reader, thread);
    struct python_frames frames =
        python_frames_list(reading->reader, thread, reading->request->most_frames - stack->count);
    if (frames.count > 0) {
        reading->frames = reallocate(reading->frames, stack->count + frames.count, sizeof *reading->frames);
        stack->calls = reallocate(stack->calls, stack->count + frames.count, sizeof *stack->calls);
    }
    for (const struct python_frame *frame = frames.items; frame && frame < frames.items + frames.count;
         frame++) {
        reading->frames[reading->frame_count++] = *frame;
        stack->calls[stack->count++] = (struct python_call){.globals = frame->globals,
                                                            .anchor = frame->anchor,
                                                            .is_entry = frame->is_entry,
                                                            .holds_gil = holds_gil,
                                                            .state = (uint32_t)stack->state_count};
    }
    free(frames.items);
    stack->end = MAX(stack->end, frames.end);
    stack->holds_gil |= holds_gil;
    if (frames.count > 0)
        stack->states[stack->state_count++] = thread->address;
}

static void add_newest_states(struct stack_reading *reading)
{
    size_t count;
    SCOPED(free_memory)
    struct python_thread *threads =
        python_threads_newest(reading->reader, INTERPRETERS_SEARCHED, STATES_SEARCHED, &count);
    for (size_t i = 0; i < count; i++)
        add_state(reading, &threads[i]);
}

static void add_states(struct stack_reading *reading)
{
    const struct python_reader *reader = reading->reader;
    struct python_stack *stack = reading->stack;
    struct python_thread thread;
    stack->has_subinterpreters = python_next_interpreter(reader, python_first_interpreter(reader)) != 0;
    if (stack->has_subinterpreters)
        add_newest_states(reading);
    for (size_t i = 0; i < MOST_THREAD_STATES; i++)
        if (python_thread_read(reader, reading->request->states[i], &thread))
            add_state(reading, &thread);
    if (!stack->has_subinterpreters && stack->count == 0 && stack->end == CHAIN_WHOLE)
        add_newest_states(reading);
}

/* In the free-threaded 3.14, each thread runs its own copy of the bytecode. Gives their starts, by frame. */
static uint64_t *find_bytecode_copies(const struct stack_reading *reading,
                                      const struct code_request *requests, const uint32_t *request_of)
{
    uint64_t *starts = allocate(reading->frame_count, sizeof *starts);
    SCOPED(free_memory) struct memory_piece *pieces = NULL;
    size_t count = 0;
    for (size_t i = 0; i < reading->frame_count; i++) {
        const struct python_frame *frame = &reading->frames[i];
        if (frame->code && frame->bytecode_copy && requests[request_of[i]].code)
            *APPEND(pieces, count) =
                (struct memory_piece){python_bytecode_slot(frame, requests[request_of[i]].bytecode_copies),
                                      &starts[i], sizeof *starts, false};
    }
    if (pieces)
        reading->reader->read(reading->reader, pieces, count);
    return starts;
}

/* Ends the stack before the first frame that does not fit its code. */
static void set_codes(struct stack_reading *reading, const struct code_request *requests,
                      const uint32_t *request_of)
{
    struct python_stack *stack = reading->stack;
    SCOPED(free_memory) uint64_t *bytecodes = find_bytecode_copies(reading, requests, request_of);
    for (size_t i = 0; i < reading->frame_count; i++) {
        if (!reading->frames[i].code)
            continue;
        struct python_code *code = requests[request_of[i]].code;
        enum frame_progress progress = code ? python_frame_offset(reading->reader, &reading->frames[i], code,
                                                                  bytecodes[i], &stack->calls[i].offset)
                                            : FRAME_IS_WRONG;
        if (progress == FRAME_IS_WRONG) {
            stack->count = i;
            stack->end = CHAIN_BROKEN;
            return;
        }
        stack->calls[i].code = progress == FRAME_RUNS ? python_code_ref(code) : NULL;
    }
}

static void add_codes(struct stack_reading *reading, struct code_cache *cache)
{
    SCOPED(intern_clear) struct intern_table addresses = {0};
    SCOPED(free_memory) struct code_request *requests = allocate(reading->frame_count, sizeof *requests);
    SCOPED(free_memory) uint32_t *request_of = allocate(reading->frame_count, sizeof *request_of);
    for (size_t i = 0; i < reading->frame_count; i++) {
        uint64_t address = reading->frames[i].code;
        if (address)
            requests[request_of[i] = intern(&addresses, &address, sizeof address, NULL)].address = address;
    }
    reading->stack->lacks_codes = !code_cache_find(cache, reading->reader, reading->request->owner, requests,
                                                   addresses.count, reading->request->most_new_codes);
    set_codes(reading, requests, request_of);
    for (size_t i = 0; i < addresses.count; i++)
        python_code_unref(requests[i].code);
}

struct python_stack *python_stack_read(const struct python_reader *reader, struct code_cache *cache,
                                       const struct python_stack_request *request)
{
    struct python_stack *stack = NEW(struct python_stack);
    struct stack_reading reading = {reader, request, stack, NULL, 0};
    stack->owner = request->owner;
    stack->pthread = request->pthread;
    stack->has_anchors = reader->runtime->layout.minor >= 11;
    add_states(&reading);
    if (reading.frames)
        add_codes(&reading, cache);
    free(reading.frames);
    stack->header = (struct heap_frames){destroy_header, stack->count * sizeof *stack->calls};
    return stack;
}
