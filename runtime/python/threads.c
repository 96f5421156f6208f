#include "runtime/python/threads.h"

#include "arch/libc_thread.h"
#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"
#include "runtime/python/objects.h"

enum { MOST_INTERPRETERS = 4096, MOST_THREADS = 1 << 16, LARGEST_STATE = 256 };

bool python_thread_read(const struct python_reader *reader, uint64_t address, struct python_thread *thread)
{
    const struct python_layout *layout = &reader->runtime->layout;
    unsigned char buffer[LARGEST_STATE];
    struct bytes state = {.at = buffer,
                          .size = MIN(layout->thread_pthread + sizeof(uint64_t), sizeof buffer)};
    if (!python_read(reader, address, buffer, state.size))
        return false;
    *thread = (struct python_thread){
        .address = address,
        .next = word_in(state, layout->thread_next),
        .interpreter = word_in(state, layout->thread_interpreter),
        .pthread = word_in(state, layout->thread_pthread),
        .frame = word_in(state, layout->thread_frame),
        .claims_gil = layout->thread_gil_bit &&
                      word_in(state, layout->thread_gil_bit / 8) >> layout->thread_gil_bit % 8 & 1};
    return true;
}

uint64_t python_first_interpreter(const struct python_reader *reader)
{
    return python_read_word(reader, reader->runtime->address, reader->runtime->layout.runtime_interpreters);
}

uint64_t python_next_interpreter(const struct python_reader *reader, uint64_t interpreter)
{
    return python_read_word(reader, interpreter, reader->runtime->layout.interpreter_next);
}

static bool is_first_visit(struct intern_table *visited, uint64_t address)
{
    bool is_new;
    intern(visited, &address, sizeof address, &is_new);
    return address && is_new;
}

struct python_thread *python_threads_newest(const struct python_reader *reader, size_t most_interpreters,
                                            size_t most, size_t *count)
{
    SCOPED(intern_clear) struct intern_table visited = {0};
    struct python_thread *threads = NULL, thread;
    *count = 0;
    for (uint64_t interpreter = python_first_interpreter(reader);
         most_interpreters-- > 0 && is_first_visit(&visited, interpreter);
         interpreter = python_next_interpreter(reader, interpreter)) {
        size_t end = MIN(*count + most, MOST_THREADS);
        for (uint64_t at = python_read_word(reader, interpreter, reader->runtime->layout.interpreter_threads);
             *count < end && is_first_visit(&visited, at) && python_thread_read(reader, at, &thread) &&
             thread.interpreter == interpreter;
             at = thread.next)
            *APPEND(threads, *count) = thread;
    }
    return threads;
}

/* The thread state has the id too from 3.11 on, but keeps the parent's after a fork in some versions. */
static bool read_inner_tid(const struct python_reader *reader, uint64_t pthread, pid_t *tid)
{
    uint64_t head[LIBC_THREAD_HEAD_WORDS];
    size_t offset = python_read(reader, pthread, head, sizeof head) ? arch_libc_tid_offset(head, pthread) : 0;
    return offset && python_read(reader, pthread + offset, tid, sizeof *tid);
}

pid_t python_inner_tid(const struct python_reader *reader, uint64_t pthread)
{
    pid_t tid;
    return read_inner_tid(reader, pthread, &tid) ? MAX(tid, 0) : 0;
}

bool python_thread_has_ended(const struct python_reader *reader, uint64_t pthread)
{
    pid_t tid;
    return read_inner_tid(reader, pthread, &tid) && tid <= 0;
}

struct python_thread *python_threads_list(const struct python_reader *reader, size_t *count)
{
    struct python_thread *threads = python_threads_newest(reader, MOST_INTERPRETERS, MOST_THREADS, count);
    for (size_t i = 0; i < *count; i++)
        threads[i].inner_tid = python_inner_tid(reader, threads[i].pthread);
    return threads;
}

uint64_t python_module(const struct python_reader *reader, uint64_t interpreter, const char *name)
{
    return python_dict_find(
        reader, python_read_word(reader, interpreter, reader->runtime->layout.interpreter_modules), name);
}

uint64_t python_thread_registry(const struct python_reader *reader)
{
    uint64_t interpreter = python_first_interpreter(reader);
    for (uint64_t i = 0, next; i < MOST_INTERPRETERS && (next = python_next_interpreter(reader, interpreter));
         i++)
        interpreter = next;
    return python_attribute(reader, python_module(reader, interpreter, "threading"), "_active");
}

char *python_thread_name(const struct python_reader *reader, uint64_t registry, uint64_t pthread)
{
    uint64_t thread = python_dict_find_hash(reader, registry, pthread);
    return python_type_is(reader, thread, "_DummyThread")
               ? NULL
               : python_string(reader, python_attribute(reader, thread, "_name"));
}
