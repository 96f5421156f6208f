#include "runtime/python/reader.h"

#include "target/target.h"

static void read_from_target(const struct python_reader *reader, struct memory_piece *pieces, size_t count)
{
    struct target *target = reader->source;
    for (struct memory_piece *piece = pieces; piece < pieces + count; piece++) {
        bool is_in_file = python_is_in_file(reader->runtime, piece->address, piece->size);
        size_t size = (is_in_file ? target->read_memory : target->read_resident)(
            target, reader->pid, reader->tid, piece->address, piece->buffer, piece->size);
        piece->is_read = size == piece->size;
    }
}

struct python_reader python_reader_for(struct target *target, pid_t pid, pid_t tid,
                                       const struct python_runtime *runtime)
{
    return (struct python_reader){runtime, read_from_target, target, pid, tid};
}

bool python_read(const struct python_reader *reader, uint64_t address, void *buffer, size_t size)
{
    struct memory_piece piece = {address, buffer, size, .is_read = size == 0};
    if (address && size > 0 && address + size > address)
        reader->read(reader, &piece, 1);
    return piece.is_read;
}

uint64_t python_read_word(const struct python_reader *reader, uint64_t base, int64_t offset)
{
    uint64_t word;
    return base && python_read(reader, base + (uint64_t)offset, &word, sizeof word) ? word : 0;
}
