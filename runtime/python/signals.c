/* No symbol leads to the table of handlers, so it is found by its contents. */
#include "runtime/python/signals.h"

#include "base/memory.h"
#include "runtime/python/objects.h"
#include "runtime/python/threads.h"

#include <signal.h>

enum { BLOCK_BYTES = 4096, MOST_BYTES_SEARCHED = 4 << 20, FIRST_WITH_TABLE_IN_RUNTIME = 12 };
enum { LAST_SIGNAL = 64 };

struct handler {
    int32_t is_tripped;
    uint64_t function;
};

struct handler_table {
    struct handler of[LAST_SIGNAL + 1];
};

/* Every signal has an object, and those that cannot be handled have SIG_DFL. */
static bool is_table(const struct handler_table *table, uint64_t default_action)
{
    for (int signal = 0; signal <= LAST_SIGNAL; signal++)
        if ((table->of[signal].function != 0) != (signal != 0) || (uint32_t)table->of[signal].is_tripped > 1)
            return false;
    return table->of[SIGKILL].function == default_action && table->of[SIGSTOP].function == default_action;
}

static bool find_in_block(const struct python_reader *reader, uint64_t block, uint64_t default_action,
                          struct handler_table *table)
{
    uint64_t words[BLOCK_BYTES / sizeof(uint64_t)];
    size_t entry = offsetof(struct handler_table, of[SIGKILL].function);
    bool is_read = python_read(reader, block, words, sizeof words);
    for (size_t i = 0; is_read && i < COUNT_OF(words); i++)
        if (words[i] == default_action &&
            python_read(reader, block + i * sizeof *words - entry, table, sizeof *table) &&
            is_table(table, default_action))
            return true;
    return false;
}

static bool find_table(const struct python_reader *reader, uint64_t default_action,
                       struct handler_table *table)
{
    const struct python_runtime *runtime = reader->runtime;
    /* Otherwise it is in .bss, at the file's end. */
    bool is_in_runtime = runtime->layout.minor >= FIRST_WITH_TABLE_IN_RUNTIME;
    uint64_t first = (is_in_runtime ? runtime->address : runtime->file_end - 1) / BLOCK_BYTES * BLOCK_BYTES;
    for (uint64_t done = 0; default_action && done < MOST_BYTES_SEARCHED; done += BLOCK_BYTES) {
        uint64_t block = is_in_runtime ? first + done : first - done;
        if (!python_is_in_file(runtime, block, 1))
            break;
        if (find_in_block(reader, block, default_action, table))
            return true;
    }
    return false;
}

struct python_handlers python_handlers_read(const struct python_reader *reader, uint64_t interpreter)
{
    struct python_handlers handlers = {0};
    struct handler_table table;
    uint64_t module = python_module(reader, interpreter, "_signal");
    if (!find_table(reader, python_attribute(reader, module, "SIG_DFL"), &table))
        return handlers;
    uint64_t raiser = python_attribute(reader, module, "default_int_handler");
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
        uint64_t function = table.of[signal].function;
        /* SIG_DFL and SIG_IGN are numbers, and None stands for a handler that Python found in place. */
        if (python_type_is(reader, function, "int") || python_type_is(reader, function, "NoneType"))
            handlers.native |= SIGNAL_BIT(signal);
        else if (function == raiser)
            handlers.raising |= SIGNAL_BIT(signal);
    }
    return handlers;
}
