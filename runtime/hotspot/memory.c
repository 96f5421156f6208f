#include "runtime/hotspot/memory.h"

#include "base/memory.h"
#include "base/timed_task.h"

#include <stdlib.h>
#include <string.h>

/* A block lies within one page, whatever their size. */
enum { BLOCK_BYTES = 4096, SLOT_COUNT = 251 };

struct block {
    uint64_t number, generation;
    bool is_readable;
    unsigned char bytes[BLOCK_BYTES];
};

struct hotspot_memory {
    const struct target_process *process;
    uint64_t generation;
    struct block *slots[SLOT_COUNT];
};

struct hotspot_memory *hotspot_memory_create(const struct target_process *process)
{
    struct hotspot_memory *memory = NEW(struct hotspot_memory);
    memory->process = process;
    memory->generation = 1;
    return memory;
}

void hotspot_memory_destroy(struct hotspot_memory *memory)
{
    for (size_t i = 0; i < SLOT_COUNT; i++)
        free(memory->slots[i]);
    free(memory);
}

void hotspot_memory_refresh(struct hotspot_memory *memory)
{
    memory->generation++;
}

/* Pages are faulted in: the VM may never have touched the names in libjvm or in its archive of classes. */
static const struct block *find_block(struct hotspot_memory *memory, uint64_t number)
{
    struct block **slot = &memory->slots[number % SLOT_COUNT];
    struct block *block = *slot = *slot ?: NEW(struct block);
    if (block->number == number && block->generation == memory->generation)
        return block;
    uint64_t failures = timed_task_failures();
    block->number = number;
    block->is_readable = number > 0 && target_read_memory(memory->process, number * BLOCK_BYTES, block->bytes,
                                                          BLOCK_BYTES) == BLOCK_BYTES;
    /* A timeout is not kept, or the next reader would take it for a page that is not there. */
    block->generation = timed_task_failures() == failures ? memory->generation : 0;
    return block;
}

size_t hotspot_read_some(const void *memory, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        const struct block *block =
            find_block((struct hotspot_memory *)memory, (address + done) / BLOCK_BYTES);
        if (!block->is_readable)
            break;
        size_t offset = (address + done) % BLOCK_BYTES, count = MIN(size - done, BLOCK_BYTES - offset);
        memcpy((char *)buffer + done, block->bytes + offset, count);
        done += count;
    }
    return done;
}

bool hotspot_read(struct hotspot_memory *memory, uint64_t address, void *buffer, size_t size)
{
    return hotspot_read_some(memory, address, buffer, size) == size;
}

uint64_t hotspot_number(struct hotspot_memory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return hotspot_read(memory, address, &number, MIN(size, sizeof number)) ? number : 0;
}

uint64_t hotspot_word(struct hotspot_memory *memory, uint64_t address)
{
    return hotspot_number(memory, address, sizeof address);
}

bool hotspot_text(struct hotspot_memory *memory, uint64_t address, char *text, size_t size)
{
    for (size_t done = 0, count; done < size; done += count) {
        count = MIN(size - done, BLOCK_BYTES - (address + done) % BLOCK_BYTES);
        if (!hotspot_read(memory, address + done, text + done, count))
            break;
        if (memchr(text + done, '\0', count))
            return true;
    }
    *text = '\0';
    return false;
}
