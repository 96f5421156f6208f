/* No symbol leads to the table of handlers, so it is found by its contents. */
#include "runtime/python/signals.h"

#include "base/memory.h"
#include "runtime/python/objects.h"
#include "runtime/python/threads.h"

#include <signal.h>

enum { BLOCK_BYTES = 4096, MOST_BYTES_SEARCHED = 4 << 20, FIRST_WITH_TABLE_IN_RUNTIME = 12 };

struct handler {
    int32_t is_tripped;
    uint64_t function;
};

/* Every signal has an object, and SIGKILL and SIGSTOP both have the int SIG_DFL. Before 3.10, a variable just
 * in front of the table points to the default handler too. */
static bool is_table(const struct python_reader *reader, uint64_t address)
{
    struct handler table[SIGSTOP + 1];
    if (!python_read(reader, address, table, sizeof table))
        return false;
    for (int signal = 0; signal <= SIGSTOP; signal++)
        if ((table[signal].function != 0) != (signal != 0))
            return false;
    return table[SIGKILL].function == table[SIGSTOP].function &&
           python_type_is(reader, table[SIGKILL].function, "int");
}

static bool block_has_entry(const struct python_reader *reader, uint64_t block, uint64_t function)
{
    uint64_t words[BLOCK_BYTES / sizeof(uint64_t)];
    size_t entry = SIGINT * sizeof(struct handler) + offsetof(struct handler, function);
    bool is_read = python_read(reader, block, words, sizeof words);
    for (size_t i = 0; is_read && i < COUNT_OF(words); i++)
        if (words[i] == function && is_table(reader, block + i * sizeof *words - entry))
            return true;
    return false;
}

bool python_has_default_sigint(const struct python_reader *reader, uint64_t interpreter)
{
    const struct python_runtime *runtime = reader->runtime;
    uint64_t function =
        python_attribute(reader, python_module(reader, interpreter, "_signal"), "default_int_handler");
    /* Otherwise it is in .bss, at the file's end. */
    bool is_in_runtime = runtime->layout.minor >= FIRST_WITH_TABLE_IN_RUNTIME;
    uint64_t first = (is_in_runtime ? runtime->address : runtime->file_end - 1) / BLOCK_BYTES * BLOCK_BYTES;
    for (uint64_t done = 0; function && done < MOST_BYTES_SEARCHED; done += BLOCK_BYTES) {
        uint64_t block = is_in_runtime ? first + done : first - done;
        if (!python_is_in_file(runtime, block, 1))
            break;
        if (block_has_entry(reader, block, function))
            return true;
    }
    return false;
}
