#include "diagnose/python/core_handlers.h"

#include "diagnose/dump_threads.h"
#include "diagnose/python/processes.h"
#include "runtime/python/signals.h"

void recall_python_handlers(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    struct python_reader reader;
    if (!context->target->core || diagnosis->thread_count == 0 ||
        !python_reader_of(context, diagnosis->threads[0], &reader))
        return;
    struct python_states states = python_states_of(context, &reader);
    uint64_t native =
        states.count ? python_handlers_read(&reader, states.items[states.count - 1].interpreter).native : 0;
    /* SIGKILL is among them if the table was found. */
    if (native)
        dump_process_get(context, reader.pid)->caught_signals = ~native;
}
