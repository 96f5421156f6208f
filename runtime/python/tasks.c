#include "runtime/python/tasks.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

enum { WORD = sizeof(uint64_t), TAG_BITS = 3, MOST_TASKS = 1 << 22 };

/* These follow each other in a Task, whose structure is in no header of CPython. */
struct task_fields {
    uint64_t awaited, coroutine, name, context;
};

static uint64_t fields_offset(const struct python_layout *layout)
{
    return layout->object_size + (layout->minor <= 12 ? 112 : layout->minor == 13 ? 96 : 104);
}

static void add_registered(const struct python_reader *reader, uint64_t interpreter, uint64_t deadline_ns,
                           uint64_t **tasks, size_t *count)
{
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t weak_set = python_attribute(reader, python_module(reader, interpreter, "asyncio.tasks"),
                                         layout->minor >= 12 ? "_scheduled_tasks" : "_all_tasks");
    size_t reference_count;
    SCOPED(free_memory)
    uint64_t *references =
        python_set_items(reader, python_attribute(reader, weak_set, "data"), &reference_count);
    for (size_t i = 0; i < reference_count && monotonic_ns() < deadline_ns; i++)
        *APPEND(*tasks, *count) = python_read_word(reader, references[i], layout->object_size);
}

/* From 3.14 on, each thread has a circular list of those that it has made. Its link follows their fields. */
static void add_linked(const struct python_reader *reader, uint64_t head, uint64_t deadline_ns,
                       uint64_t **tasks, size_t *count)
{
    uint64_t link_offset = fields_offset(&reader->runtime->layout) + sizeof(struct task_fields);
    for (uint64_t previous = head, link; *count < MOST_TASKS && monotonic_ns() < deadline_ns;
         previous = link) {
        link = python_read_word(reader, previous, 0);
        if (link == head || python_read_word(reader, link, WORD) != previous)
            return;
        *APPEND(*tasks, *count) = link - link_offset;
    }
}

uint64_t *python_tasks_list(const struct python_reader *reader, uint64_t interpreter,
                            const struct python_thread *threads, size_t thread_count, uint64_t deadline_ns,
                            size_t *count)
{
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t *tasks = NULL;
    *count = 0;
    add_registered(reader, interpreter, deadline_ns, &tasks, count);
    for (size_t i = 0; layout->thread_tasks && i < thread_count; i++)
        if (threads[i].interpreter == interpreter)
            add_linked(reader, threads[i].address + layout->thread_tasks, deadline_ns, &tasks, count);
    return tasks;
}

static bool is_compiled_task(const struct python_reader *reader, uint64_t object)
{
    return python_inherits(reader, python_type_of(reader, object), "_asyncio.Task");
}

bool python_is_task(const struct python_reader *reader, uint64_t object)
{
    return is_compiled_task(reader, object) ||
           python_inherits(reader, python_type_of(reader, object), "Task");
}

/* asyncio also has a Task that is written in Python, which nest_asyncio switches to. */
static bool read_fields(const struct python_reader *reader, uint64_t task, struct task_fields *fields)
{
    if (is_compiled_task(reader, task))
        return python_read(reader, task + fields_offset(&reader->runtime->layout), fields, sizeof *fields);
    *fields = (struct task_fields){python_attribute(reader, task, "_fut_waiter"),
                                   python_attribute(reader, task, "_coro"),
                                   python_attribute(reader, task, "_name"), 0};
    if (python_type_is(reader, fields->awaited, "NoneType"))
        fields->awaited = 0;
    return fields->coroutine != 0;
}

/* The coroutine or generator that awaiting this object runs, or 0. All three kinds have one layout. */
static uint64_t coroutine_of(const struct python_reader *reader, uint64_t object)
{
    static const char *const own[] = {"coroutine", "generator", "async_generator"};
    static const char *const wrappers[] = {"async_generator_asend", "async_generator_athrow",
                                           "coroutine_wrapper"};
    SCOPED(free_memory) char *type = python_type_name(reader, python_type_of(reader, object));
    for (size_t i = 0; type && i < COUNT_OF(own); i++) {
        if (strcmp(type, own[i]) == 0)
            return object;
        if (strcmp(type, wrappers[i]) == 0)
            return python_read_word(reader, object, reader->runtime->layout.object_size);
    }
    return 0;
}

/* Negative unless it runs or has finished. */
static int8_t state_of_coroutine(const struct python_reader *reader, uint64_t coroutine)
{
    return (int8_t)python_read_word(reader, coroutine, reader->runtime->layout.coroutine_state);
}

/* What a suspended frame awaits is on top of its operands. 0 after a plain yield, and before its start. */
static uint64_t awaited_by(const struct python_reader *reader, uint64_t coroutine,
                           const struct python_frame *frame)
{
    /* Up to 3.12 only the argument of the next instruction, a RESUME, tells an await from a yield. */
    enum { SUSPENDED_IN_AWAIT = -1, RESUME_ARGUMENT = 3, AFTER_YIELD_FROM = 2 };
    const struct python_layout *layout = &reader->runtime->layout;
    if (state_of_coroutine(reader, coroutine) != SUSPENDED_IN_AWAIT ||
        (layout->minor <= 12 &&
         (uint8_t)python_read_word(reader, frame->instruction, RESUME_ARGUMENT) < AFTER_YIELD_FROM))
        return 0;
    uint64_t top = python_read_word(reader, frame->address, layout->frame_stack_top);
    if (layout->minor < 14)
        top = frame->address + layout->frame_locals + (uint64_t)(uint32_t)top * WORD;
    return python_read_word(reader, top, -WORD) & ~(uint64_t)TAG_BITS;
}

bool python_task_read(const struct python_reader *reader, uint64_t address, struct python_task *task)
{
    struct task_fields fields;
    if (!read_fields(reader, address, &fields))
        return false;
    task->name = fields.name;
    task->awaited = fields.awaited;
    task->depth = 0;
    uint64_t coroutine = coroutine_of(reader, fields.coroutine);
    for (; coroutine && task->depth < MOST_AWAITS; task->depth++) {
        struct python_frame *frame = &task->frames[task->depth];
        if (state_of_coroutine(reader, coroutine) >= 0 ||
            !python_frame_read(reader, coroutine + reader->runtime->layout.coroutine_frame, frame) ||
            !frame->is_generator)
            return false;
        coroutine = coroutine_of(reader, awaited_by(reader, coroutine, frame));
    }
    task->is_truncated = coroutine != 0;
    return task->depth > 0 || task->awaited;
}

char *python_task_name(const struct python_reader *reader, const struct python_task *task)
{
    /* From 3.12 on, a default name is kept as its number. */
    uint64_t number = python_unsigned(reader, task->name);
    return number ? text_format("Task-%" PRIu64, number) : python_string(reader, task->name);
}
