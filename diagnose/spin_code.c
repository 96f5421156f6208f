#include "diagnose/spin_code.h"

#include "base/memory.h"

enum { LARGEST_FUNCTION = 1 << 20 };

struct spin_code spin_code_read(struct symbols *symbols, uint64_t start, uint64_t end)
{
    struct spin_code code = {0};
    if (end - start > LARGEST_FUNCTION)
        return code;
    SCOPED(free_memory) unsigned char *bytes = reallocate(NULL, end - start, 1);
    struct bytes read = {.at = bytes, .size = symbols_read_code(symbols, start, bytes, end - start)};
    code.ranges = arch_find_spin_code(read, start, &code.count);
    return code;
}

bool spin_code_has(const struct spin_code *code, uint64_t address)
{
    for (size_t i = 0; i < code->count; i++)
        if (address >= code->ranges[i].start && address < code->ranges[i].end)
            return true;
    return false;
}

void spin_code_clear(struct spin_code *code)
{
    free(code->ranges);
    *code = (struct spin_code){0};
}
