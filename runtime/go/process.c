#include "runtime/go/process.h"

#include "arch/instruction.h"
#include "base/memory.h"

enum { MOST_CODE_BYTES = 16384 };

static bool is_in_module(const struct go_process *process, uint64_t address, size_t size)
{
    return address >= process->load.start && address < process->load.end &&
           size <= process->load.end - address;
}

bool go_read_static(const struct go_process *process, uint64_t address, void *buffer, size_t size)
{
    struct target *target = process->target;
    return is_in_module(process, address, size) &&
           target->read_memory(target, process->pid, process->tid, address, buffer, size) == size;
}

bool go_begins_function(const struct go_process *process, uint64_t address)
{
    uint64_t own = address - process->load.bias;
    return is_in_module(process, address, 1) && symbols_lookup(process->symbols, own).start == own;
}

/* False for one that is of no use, or is there already. */
static bool add_reference(const struct go_process *process, struct go_references *references,
                          uint64_t address)
{
    if (references->count == MOST_GO_REFERENCES || address % WORD_BYTES ||
        !is_in_module(process, address, WORD_BYTES))
        return false;
    for (size_t i = 0; i < references->count; i++)
        if (references->addresses[i] == address)
            return false;
    references->addresses[references->count++] = address;
    return true;
}

struct go_references go_references_of(const struct go_process *process, const char *function)
{
    struct go_references references = {.count = 0};
    uint64_t start, stored;
    if (!symbols_function_address(process->symbols, function, &start))
        return references;
    unsigned char bytes[MOST_CODE_BYTES];
    size_t size = MIN(symbols_lookup(process->symbols, start).end - start, sizeof bytes);
    struct bytes code = {.at = bytes, .size = symbols_read_code(process->symbols, start, bytes, size)};
    for (size_t at = 0; at < code.size; at += arch_decode(bytes_from(code, at), 0).size) {
        uint64_t address = arch_variable_address(bytes_from(code, at), process->load.bias + start + at);
        if (add_reference(process, &references, address) &&
            go_read_static(process, address, &stored, sizeof stored))
            add_reference(process, &references, stored);
    }
    return references;
}
