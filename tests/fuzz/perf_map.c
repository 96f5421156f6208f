/* A perf map that grows, and the spellings of its names. */
#include "tests/fuzz/fuzzer.h"

static void look_up_each_line(struct symbols *symbols, const uint8_t *data, size_t size)
{
    SCOPED(free_memory) char *text = memcpy(allocate(size + 1, 1), data, size);
    for (char *rest = text; rest;)
        check_lookup(symbols, strtoull(strsep(&rest, "\n"), NULL, 16));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    close(write_input(ROOT "/tmp/perf-1.map", data, size / 2));
    struct symbols *symbols = symbols_in_root(-1);
    symbols_advice(symbols);
    close(write_input(ROOT "/tmp/perf-1.map", data, size));
    look_up_each_line(symbols, data, size);
    symbols_advice(symbols);
    symbols_destroy(symbols);
    return 0;
}
