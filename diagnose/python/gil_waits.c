#include "diagnose/python/waits.h"

#include "base/clock.h"
#include "diagnose/python/processes.h"
#include "runtime/python/gil.h"

/* A GIL with waiters is free, or being updated, only for a moment. */
enum { MOST_READS = 20, LAST_TO_SHARE_STATES = 12 };
#define READ_PAUSE_NS (NS_PER_MS / 4)

static const char gil_name[] = "the GIL";

/* One whose GIL has the thread's futex. With musl none does; then any will do, if all share one GIL. */
static uint64_t find_interpreter(const struct python_reader *reader, const struct dump_thread *thread)
{
    enum { MOST_INTERPRETERS = 256 };
    uint64_t interpreter = python_first_interpreter(reader), last = 0, last_gil = 0;
    bool is_shared = true;
    struct python_gil gil;
    for (int i = 0; interpreter && i < MOST_INTERPRETERS && python_gil_read(reader, interpreter, &gil); i++) {
        if (python_gil_contains(gil.address, thread->call.arguments[0]))
            return interpreter;
        is_shared &= !last_gil || last_gil == gil.address;
        last = interpreter;
        last_gil = gil.address;
        interpreter = python_next_interpreter(reader, interpreter);
    }
    return is_shared && thread->class.caller == CALLER_MUSL ? last : 0;
}

/* Up to 3.12, this module lets any thread run a subinterpreter with the thread state of its creator, which
 * is that interpreter's oldest. */
static bool may_be_in_other_thread(struct dump_context *context, const struct python_reader *reader,
                                   const struct python_thread *state)
{
    if (reader->runtime->layout.minor > LAST_TO_SHARE_STATES || state->next ||
        !python_next_interpreter(reader, state->interpreter))
        return false;
    struct python_states states = python_states_of(context, reader);
    return !states.count ||
           python_module(reader, states.items[states.count - 1].interpreter, "_xxsubinterpreters");
}

struct gil_facts {
    uint64_t address, switches;
    pid_t holder; /* or 0 */
};

/* Read once for all waiters, so that they name the same holder. */
static struct gil_facts read_facts(struct dump_context *context, const struct python_reader *cached,
                                   uint64_t interpreter)
{
    struct cache_key key = {"GIL", (uint64_t)cached->pid, interpreter};
    const struct gil_facts *known = cache_find(context, key);
    if (known)
        return *known;
    struct python_reader reader =
        python_reader_for(context->target, cached->pid, cached->tid, cached->runtime);
    struct python_gil gil = {0};
    for (int reads = 1; python_gil_read(&reader, interpreter, &gil) && (!gil.holder || gil.is_changing) &&
                        reads < MOST_READS;
         reads++)
        sleep_for(READ_PAUSE_NS);
    struct gil_facts facts = {gil.address, gil.switches, 0};
    struct python_thread state;
    if (gil.holder && !gil.is_changing && python_thread_read(&reader, gil.holder, &state) &&
        !may_be_in_other_thread(context, cached, &state))
        facts.holder = python_thread_id(context, cached, state.pthread);
    cache_store(context, key, &facts, sizeof facts);
    return facts;
}

bool examine_gil(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    struct python_reader reader;
    if (!python_reader_of(context, thread, &reader))
        return false;
    bool is_main = python_is_main_gil(reader.runtime, thread->call.arguments[0]);
    if (wait->kind != WAIT_GIL && !is_main)
        return false;
    wait->kind = WAIT_GIL;
    wait->text = wait->lock = gil_name;
    uint64_t interpreter = find_interpreter(&reader, thread);
    /* Then the stack has misled: it is a library's condition variable, linked into the interpreter. */
    if (!interpreter && thread->class.caller != CALLER_MUSL && !is_main) {
        wait->kind = WAIT_CONDITION;
        wait->text = wait->lock = "a condition variable";
        wait->timed = true;
    }
    if (!interpreter)
        return true;
    struct gil_facts facts = read_facts(context, &reader, interpreter);
    wait->address = facts.address;
    wait->gil_switches = facts.switches;
    wait->has_ended = facts.holder == thread->tid;
    if (facts.holder && !wait->has_ended) {
        wait->holder = HOLDER_ALIVE;
        wait->owner_pid = thread->pid;
        wait->owner_tid = facts.holder;
        wait->text = context_format(context, "%s, held by %d", gil_name, facts.holder);
    }
    return true;
}
