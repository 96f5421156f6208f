/* What a thread's registers in a core say of it. */
#include "target/core/core.h"

#include "arch/libc_thread.h"
#include "base/memory.h"

const struct core_thread *core_thread_of(const struct core *core, pid_t tid)
{
    uint32_t index = intern_find(&core->tids, &tid, sizeof tid);
    return index == NO_ID ? NULL : &core->threads[index];
}

struct ptrace_registers core_thread_state(struct core *core, const struct core_thread *thread)
{
    struct ptrace_registers state = thread->state;
    if (arch_needs_code(&state)) {
        unsigned char before[CALL_CODE_BYTES], at[CALL_CODE_BYTES];
        uint64_t pc = arch_registers(&state).pc;
        size_t before_size = core_read_memory(core, pc - sizeof before, before, sizeof before);
        size_t at_size = core_read_memory(core, pc, at, sizeof at);
        arch_take_code(&state, (struct bytes){.at = before, .size = before_size},
                       (struct bytes){.at = at, .size = at_size});
    }
    return state;
}

/* A writer that is woken in the middle returns what it has written so far. Those that wait for the GIL or for
 * a monitor time out again and again, only to look. */
static bool ends_a_wait(const struct syscall_entry *call, int64_t result)
{
    if (call_was_interrupted(result) || (call->number == SYS_futex && result == -ETIMEDOUT))
        return true;
    return (call->number == SYS_write || call->number == SYS_sendto) && result > 0 &&
           (uint64_t)result < call->arguments[2];
}

/* The kernel and gdb both wake every thread, so one that was blocked is leaving an interrupted call. */
bool core_thread_is_blocked(struct core *core, const struct core_thread *thread, struct blocked_at *blocked)
{
    struct ptrace_registers state = core_thread_state(core, thread);
    struct registers registers = arch_registers(&state);
    int64_t result = arch_result(&state);
    *blocked = (struct blocked_at){arch_returning_from(&state), registers.sp, registers.pc};
    if (blocked->call.number == NO_SYSCALL || !ends_a_wait(&blocked->call, result))
        return false;
    /* Whatever it waits for may be in the hands of a thread that is missing, so no verdict may build on it.
     * Nor on a futex without its address.
     */
    if (core->facts.lacks_threads ||
        (blocked->call.number == SYS_futex && call_lacks_first_argument(&blocked->call)))
        blocked->call = (struct syscall_entry){.number = UNKNOWN_SYSCALL};
    return true;
}

static uint64_t pthread_of(const struct core *core, const struct core_thread *thread)
{
    unsigned char below[BELOW_THREAD_POINTER_BYTES];
    uint64_t pointer = arch_thread_pointer(&thread->state);
    const struct core_segment *segment = core_segment_at(core, pointer - 1);
    size_t size = segment ? MIN(sizeof below, pointer - segment->start) : 0;
    bool is_read = core_read_stored(core, pointer - size, below, size) == size;
    return arch_libc_thread_of(pointer, (struct bytes){.at = below, .size = is_read ? size : 0});
}

/* 0 for a thread that the C library did not make. */
static pid_t id_in_libc(const struct core *core, const struct core_thread *thread)
{
    uint64_t pthread = pthread_of(core, thread), head[LIBC_THREAD_HEAD_WORDS];
    size_t offset = core_read_stored(core, pthread, head, sizeof head) == sizeof head
                        ? arch_libc_tid_offset(head, pthread)
                        : 0;
    pid_t tid;
    return offset && core_read_stored(core, pthread + offset, &tid, sizeof tid) == sizeof tid ? MAX(tid, 0)
                                                                                              : 0;
}

/* The kernel writes the ids that the process knows, and that its locks hold. gdb writes those of its own PID
 * namespace. */
static void find_inner_ids(struct core *core)
{
    pid_t inner_tid = id_in_libc(core, core->threads);
    core->has_own_pids = !core->facts.is_from_kernel && inner_tid && inner_tid != core->threads->tid;
    for (size_t i = 0; core->has_own_pids && i < core->thread_count; i++)
        core->threads[i].inner_tid = id_in_libc(core, &core->threads[i]);
}

/* gdb writes no segment for what it leaves out. Nor is there one where a stack has overflowed. */
static bool is_stack_omitted(const struct core *core, const struct core_thread *thread)
{
    const struct core_segment *segment = core_segment_at(core, arch_registers(&thread->state).sp);
    return segment ? segment->flags & PF_W && segment->stored_size == 0
                   : !core->facts.is_from_kernel && thread->tid != core->facts.signal.tid;
}

void core_examine_threads(struct core *core)
{
    find_inner_ids(core);
    for (size_t i = 0; i < core->thread_count; i++)
        core->facts.omitted_stack_count += is_stack_omitted(core, &core->threads[i]);
}

struct registers core_target_registers(struct target *target, pid_t tid)
{
    struct core *core = (struct core *)target;
    const struct core_thread *thread = core_thread_of(core, tid);
    struct ptrace_registers state = core_thread_state(core, thread);
    struct registers registers = arch_registers(&state);
    registers.pthread = pthread_of(core, thread);
    return registers;
}
