#include "runtime/python/gil.h"

/* From the holder on. A condition variable has the same size in glibc and in musl. */
struct gil_fields {
    uint64_t last_holder;
    int32_t locked;
    uint64_t switch_number;
    unsigned char condition[48];
    uint64_t mutex_start; /* 0 while the mutex that guards the rest is free */
};

/* With a second condition variable and mutex, at their largest on any processor. */
enum { GIL_BYTES = 232 };

bool python_gil_read(const struct python_reader *reader, uint64_t interpreter, struct python_gil *gil)
{
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t address = layout->runtime_gil ? reader->runtime->address + layout->runtime_gil
                                           : python_read_word(reader, interpreter, layout->interpreter_gil);
    struct gil_fields fields;
    if (!address || !python_read(reader, address + layout->gil_holder, &fields, sizeof fields))
        return false;
    *gil = (struct python_gil){address, fields.locked == 1 ? fields.last_holder : 0, fields.switch_number,
                               fields.mutex_start != 0};
    return true;
}

bool python_holds_gil(const struct python_reader *reader, const struct python_thread *thread)
{
    if (reader->runtime->layout.thread_gil_bit)
        return thread->claims_gil;
    struct python_gil gil;
    return python_gil_read(reader, thread->interpreter, &gil) && gil.holder == thread->address;
}

bool python_gil_contains(uint64_t gil, uint64_t futex)
{
    return futex - gil < GIL_BYTES;
}
