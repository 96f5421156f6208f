/* A lock is a pointer to a semaphore, or from 3.13 or 3.14 on a PyMutex. Either follows the object's header,
 * and an RLock's owner comes next. These structures are in no header of CPython. */
#include "runtime/python/locks.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    WORD = sizeof(uint64_t),
    OPERANDS_SEARCHED = 48,
    LOCALS_SEARCHED = 32,
    TAG_BITS = 3,
    FIRST_TO_PARK = 13
};
/* In a ThreadHandle, from the thread's pthread_t to the event that its end sets. */
enum { IDENT_BEFORE_EVENT = 25 };

/* A thread that waits for a PyMutex or a PyEvent parks on a semaphore on its own stack, just after the
 * address of what it waits for. */
static uint64_t parked_address(const struct python_reader *reader, uint64_t futex)
{
    return reader->runtime->layout.minor >= FIRST_TO_PARK ? python_read_word(reader, futex, -WORD) : 0;
}

static bool read_lock(const struct python_reader *reader, uint64_t object, struct python_lock *lock)
{
    bool is_recursive = python_inherits(reader, python_type_of(reader, object), "_thread.RLock");
    if (!is_recursive && !python_type_is(reader, object, "_thread.lock"))
        return false;
    int64_t owner_at = reader->runtime->layout.object_size + WORD;
    *lock = (struct python_lock){object, is_recursive,
                                 is_recursive ? python_read_word(reader, object, owner_at) : 0};
    return true;
}

/* The lock, or a method that is bound to it, is an operand of the call in progress. Slots above those in use
 * are stale, but only the right lock points to this semaphore. */
static bool find_among_operands(const struct python_reader *reader, const struct python_frame *frame,
                                uint64_t semaphore, struct python_lock *lock)
{
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t names = python_read_word(reader, frame->code, layout->code_local_names);
    uint64_t operands =
        frame->address + layout->frame_locals + WORD * python_read_word(reader, names, layout->object_size);
    for (int64_t i = 0; frame->code && i < OPERANDS_SEARCHED; i++) {
        uint64_t object = python_read_word(reader, operands, i * WORD) & ~(uint64_t)TAG_BITS;
        if (python_type_is(reader, object, "builtin_function_or_method"))
            object = python_read_word(reader, object, layout->object_size + WORD);
        if (python_read_word(reader, object, layout->object_size) == semaphore &&
            read_lock(reader, object, lock))
            return true;
    }
    return false;
}

bool python_lock_find(const struct python_reader *reader, const struct python_frame *frame, uint64_t futex,
                      struct python_lock *lock)
{
    uint64_t parked = parked_address(reader, futex);
    return (parked && read_lock(reader, parked - reader->runtime->layout.object_size, lock)) ||
           find_among_operands(reader, frame, futex, lock);
}

static uint64_t self_of(const struct python_reader *reader, const struct python_frame *frame)
{
    SCOPED(unref_python_code) struct python_code *code = python_code_read(reader, frame->code);
    return code ? python_frame_local(reader, frame, code, "self") : 0;
}

static char *name_among(const struct python_reader *reader, const struct python_item *items, size_t count,
                        uint64_t value)
{
    for (size_t i = 0; i < count; i++)
        if (items[i].value == value)
            return python_string(reader, items[i].key);
    return NULL;
}

char *python_lock_global_name(const struct python_reader *reader, const struct python_frame *frame,
                              uint64_t lock)
{
    size_t count;
    SCOPED(free_memory) struct python_item *globals = python_dict_items(reader, frame->globals, &count);
    return name_among(reader, globals, count, lock);
}

static char *name_as_attribute(const struct python_reader *reader, uint64_t object, uint64_t lock)
{
    size_t count;
    SCOPED(free_memory) struct python_item *attributes = python_attributes(reader, object, &count);
    SCOPED(free_memory) char *name = name_among(reader, attributes, count, lock);
    SCOPED(free_memory) char *type = name ? python_type_name(reader, python_type_of(reader, object)) : NULL;
    return type ? text_format("%s.%s", type, name) : NULL;
}

char *python_lock_local_name(const struct python_reader *reader, const struct python_frame *frame,
                             uint64_t lock)
{
    size_t count;
    SCOPED(unref_python_code) struct python_code *code = python_code_read(reader, frame->code);
    SCOPED(free_memory) uint64_t *names = python_tuple_items(reader, code ? code->local_names : 0, &count);
    uint64_t variable = 0;
    for (size_t i = 0; i < MIN(count, LOCALS_SEARCHED); i++) {
        uint64_t object = python_frame_local_at(reader, frame, i);
        char *attribute = name_as_attribute(reader, object, lock);
        if (attribute)
            return attribute;
        if (object == lock && !variable)
            variable = names[i];
    }
    return variable ? python_string(reader, variable) : NULL;
}

uint64_t python_module_lock_owner(const struct python_reader *reader, const struct python_frame *frame,
                                  uint64_t lock, char **module)
{
    uint64_t self = self_of(reader, frame);
    bool awaits_owner = lock && python_attribute(reader, self, "wakeup") == lock;
    *module = awaits_owner ? python_string(reader, python_attribute(reader, self, "name")) : NULL;
    return *module ? python_unsigned(reader, python_attribute(reader, self, "owner")) : 0;
}

/* Up to 3.12, each Thread has a lock that its end releases. */
static uint64_t thread_with_lock(const struct python_reader *reader, const struct python_frame *frame,
                                 uint64_t lock)
{
    uint64_t self = self_of(reader, frame);
    if (python_attribute(reader, self, "_tstate_lock") == lock)
        return self;
    size_t count;
    SCOPED(free_memory)
    struct python_item *threads =
        python_dict_items(reader, python_dict_find(reader, frame->globals, "_active"), &count);
    for (size_t i = 0; i < count; i++)
        if (python_attribute(reader, threads[i].value, "_tstate_lock") == lock)
            return threads[i].value;
    return 0;
}

uint64_t python_joined_thread(const struct python_reader *reader, const struct python_frame *frame,
                              uint64_t futex)
{
    if (reader->runtime->layout.minor >= FIRST_TO_PARK)
        return python_read_word(reader, parked_address(reader, futex), -IDENT_BEFORE_EVENT);
    struct python_lock lock;
    uint64_t thread =
        python_lock_find(reader, frame, futex, &lock) ? thread_with_lock(reader, frame, lock.object) : 0;
    return python_unsigned(reader, python_attribute(reader, thread, "_ident"));
}
