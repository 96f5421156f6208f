/* Waits on a futex: which lock it belongs to, and what that says of its holder. */
#include "diagnose/waits/futex.h"

#include "arch/libc_thread.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/text.h"
#include "diagnose/dump_threads.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/forks.h"
#include "diagnose/waits/lock_holders.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <string.h>
#include <unistd.h>

enum { PARKING_FRAME_BYTES = 128, LARGEST_CONDITION_BYTES = 48 };

static bool read_futex_memory(struct dump_context *context, const struct dump_thread *thread,
                              struct futex_memory *memory)
{
    const uint64_t *arguments = thread->call.arguments;
    uint64_t address = arguments[0], first = address - BEFORE_FUTEX;
    *memory = (struct futex_memory){address, (uint32_t)arguments[1], (uint32_t)arguments[2], {0}};
    if (context_read_memory(context, thread, first, memory->bytes, sizeof memory->bytes))
        return true;
    /* The lock lies at the edge of its mapping. */
    uint64_t page_size = (uint64_t)getpagesize(), page = address & -page_size;
    uint64_t from = MAX(first, page), to = MIN(address + AFTER_FUTEX, page + page_size);
    return context_read_memory(context, thread, from, memory->bytes + (from - first), to - from);
}

static bool read_mutex(enum futex_caller caller, const struct futex_memory *memory, struct lock_facts *lock)
{
    bool inherits = futex_takes_pi_lock(memory->operation);
    bool may_be_musl =
        caller == CALLER_MUSL || (caller == CALLER_UNKNOWN && futex_holds_thread_id(memory->value));
    if (caller != CALLER_MUSL && caller != CALLER_FOREIGN && glibc_read_mutex(memory, lock))
        return true;
    if (may_be_musl && musl_read_mutex(memory, lock))
        return true;
    /* Whoever made the lock, the kernel requires its word to be the holder's id. */
    uint32_t word;
    memcpy(&word, memory->bytes + BEFORE_FUTEX, sizeof word);
    *lock = (struct lock_facts){memory->address, inherits ? (pid_t)(word & FUTEX_TID_MASK) : 0, 0,
                                !(memory->operation & FUTEX_PRIVATE_FLAG)};
    return inherits;
}

bool read_held_lock(const struct wait_class *class, const struct futex_memory *memory,
                    struct lock_facts *lock)
{
    if (class->kind == WAIT_MUTEX)
        return read_mutex(class->caller, memory, lock);
    return class->kind == WAIT_RWLOCK && class->caller != CALLER_MUSL && glibc_read_rwlock(memory, lock);
}

static bool read_glibc_join(struct dump_context *context, const struct dump_thread *thread,
                            struct lock_facts *lock)
{
    unsigned char bytes[GLIBC_THREAD_REACH];
    uint64_t address = thread->call.arguments[0];
    *lock = (struct lock_facts){0};
    if (context_read_memory(context, thread, address + GLIBC_BYTES_FROM_FUTEX - sizeof bytes, bytes,
                            sizeof bytes))
        lock->inner_tid = arch_glibc_thread_around(bytes, address);
    return lock->inner_tid != 0;
}

/* Reads the lock from memory. Returns its kind, which may differ from what the call suggested. */
static enum wait_kind read_lock(struct dump_context *context, const struct dump_thread *thread,
                                struct lock_facts *lock)
{
    enum wait_kind kind = thread->class.kind;
    enum futex_caller caller = thread->class.caller;
    bool may_be_musl = caller == CALLER_MUSL || caller == CALLER_UNKNOWN;
    bool in_doubt = kind == WAIT_FUTEX && may_be_musl && thread->call.arguments[2] != 0;
    struct futex_memory memory;
    if (kind == WAIT_JOIN && caller != CALLER_MUSL && read_glibc_join(context, thread, lock))
        return WAIT_JOIN;
    /* Older versions of glibc join with a plain wait, on the thread's id. */
    if (in_doubt && caller != CALLER_MUSL && read_glibc_join(context, thread, lock) &&
        lock->inner_tid == (pid_t)thread->call.arguments[2])
        return WAIT_JOIN;
    if ((wait_can_name_others(kind) || in_doubt) && read_futex_memory(context, thread, &memory)) {
        if (may_be_musl && musl_read_join(&memory, lock))
            return WAIT_JOIN;
        if (read_held_lock(&thread->class, &memory, lock))
            return kind;
        if (caller != CALLER_MUSL)
            kind = WAIT_FUTEX;
    }
    /* The two words that a condition variable's waiters use in turn share 8 bytes. */
    uint64_t alignment = kind == WAIT_CONDITION && caller == CALLER_GLIBC ? 8 : 1;
    *lock = (struct lock_facts){.address = thread->call.arguments[0] & -alignment};
    return kind;
}

/* When the kernel refuses a priority-inheriting lock, as one that would close a cycle, libc parks the thread
 * for ever: in pause(), or on a futex word of 0 in its own stack frame. The latter looks like a wait on a
 * semaphore, but no semaphore of a caller's lies that close to the stack pointer. */
static bool is_parked(struct target *target, const struct dump_thread *thread)
{
    if (thread->class.call_number != SYS_futex)
        return true;
    const uint64_t *arguments = thread->call.arguments;
    bool by_libc = thread->class.kind == WAIT_MUTEX ||
                   (thread->class.kind == WAIT_SEMAPHORE && thread->class.caller == CALLER_GLIBC);
    if (!by_libc || !futex_is_plain_wait(arguments[1]) || (uint32_t)arguments[2] != 0)
        return false;
    struct blocked_at blocked;
    return thread->class.kind == WAIT_MUTEX ||
           (target->thread_call(target, thread->pid, thread->tid, &blocked) == CALL_BLOCKED &&
            blocked.call.arguments[0] == arguments[0] && arguments[0] - blocked.sp < PARKING_FRAME_BYTES);
}

const struct module_load *session_load_at(const struct session_process *process, uint64_t address)
{
    for (size_t i = process->load_count; i-- > 0;)
        if (address >= process->loads[i].start && address < process->loads[i].end)
            return &process->loads[i];
    return NULL;
}

char *name_lock_variable(const struct session *session, const struct module_load *load, enum wait_kind kind,
                         uint64_t address)
{
    uint64_t offset;
    const char *name =
        load ? symbols_variable_name(session->modules[load->module].symbols, address - load->bias, &offset)
             : NULL;
    bool is_inner_word = kind == WAIT_CONDITION || kind == WAIT_BARRIER;
    if (!name)
        return NULL;
    if (offset == 0 || (is_inner_word && offset < LARGEST_CONDITION_BYTES))
        return text_copy(name);
    return text_format("%s+0x%" PRIx64, name, offset);
}

char *name_lock_of_kind(enum wait_kind kind, const char *variable, uint64_t address)
{
    return variable ? text_format("%s %s", wait_kind_description(kind), variable)
                    : text_format("%s at 0x%" PRIx64, wait_kind_description(kind), address);
}

static const char *name_object(struct dump_context *context, const struct dump_thread *thread,
                               const struct wait *wait)
{
    const struct module_load *load = find_loaded_module(context, thread, wait->address);
    SCOPED(free_memory)
    char *name = name_lock_variable(context->diagnosis->session, load, wait->kind, wait->address);
    return name ? context_format(context, "%s", name) : NULL;
}

/* A thread outside the session has no stack, but the function that has made its call is enough for this. */
static bool awaits_libc_lock_outside(struct dump_context *context, const struct dump_thread *thread)
{
    struct blocked_at blocked;
    if (thread->sampled ||
        context->target->thread_call(context->target, thread->pid, thread->tid, &blocked) != CALL_BLOCKED)
        return false;
    const struct module_load *load = find_loaded_module(context, thread, blocked.pc);
    if (!load || blocked.call.arguments[0] != thread->call.arguments[0])
        return false;
    struct frame leaf = {blocked.pc - load->bias, load->module, FRAME_NATIVE, 0};
    struct session_thread located = {.last.call = thread->call, .frames = &leaf, .depth = 1};
    return futex_wait_kind(context->diagnosis->session, &located) == WAIT_LIBC_LOCK;
}

static const char *describe_holder(struct dump_context *context, const struct dump_thread *thread,
                                   const struct wait *wait)
{
    unsigned readers = wait->readers;
    switch (wait->holder) {
    case HOLDER_ALIVE:
        if (wait->owner_tid == wait->owner_pid && wait->owner_pid != thread->pid)
            return context_format(context, ", held by %s", describe_processes(context, &wait->owner_pid, 1));
        if (wait->owner_pid == thread->pid)
            return context_format(context, ", held by %d", wait->owner_tid);
        return context_format(context, ", held by %d in process %s", wait->owner_tid,
                              describe_processes(context, &wait->owner_pid, 1));
    case HOLDER_EXITED:
        return context_format(context, ", held by %d, which has exited", wait->owner_tid);
    case HOLDER_NOT_FOUND:
        return context_format(context, ", held by %d, which has exited or is in another PID namespace",
                              wait->owner_tid);
    case HOLDER_BEFORE_FORK:
        return context_format(context, ", held by %d when this process was forked", wait->owner_tid);
    default:
        if (wait->owner_tid)
            return context_format(context, ", held by %d, which is not in this core", wait->owner_tid);
        return readers ? context_format(context, ", held by %u reader%s", readers, readers == 1 ? "" : "s")
                       : "";
    }
}

static const char *describe_lock(struct dump_context *context, const struct wait *wait)
{
    if (wait->holder == HOLDER_REFUSED)
        return "a priority-inheriting mutex that the kernel refused";
    if (wait->kind == WAIT_JOIN)
        return wait->owner_tid ? context_format(context, "the end of thread %d", wait->owner_tid)
                               : "the end of a thread";
    SCOPED(free_memory) char *name = name_lock_of_kind(wait->kind, wait->object, wait->address);
    return context_format(context, "%s", name);
}

static void examine_uncached(struct dump_context *context, const struct dump_thread *thread,
                             struct wait *wait)
{
    struct lock_facts lock = {0};
    if (is_parked(context->target, thread)) {
        wait->kind = WAIT_MUTEX;
        if (!find_refused_mutex(context, thread, &lock.address, &lock.inner_tid))
            wait->holder = HOLDER_REFUSED;
    } else if (awaits_libc_lock_outside(context, thread)) {
        wait->kind = WAIT_LIBC_LOCK;
        lock.address = thread->call.arguments[0];
    } else {
        wait->kind = read_lock(context, thread, &lock);
    }
    wait->address = lock.address;
    wait->readers = lock.readers;
    if (lock.inner_tid)
        find_holder(context, thread, lock.inner_tid, lock.shared, wait);
    /* A join cannot be abandoned: the thread's exit wakes the joiner. */
    if (wait->kind == WAIT_JOIN && wait->holder != HOLDER_ALIVE)
        wait->holder = HOLDER_UNKNOWN;
    wait->object = name_object(context, thread, wait);
    wait->text = wait->lock = describe_lock(context, wait);
    if (wait->kind != WAIT_JOIN)
        wait->text = context_format(context, "%s%s", wait->lock, describe_holder(context, thread, wait));
}

void examine_futex(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    bool has_arguments = thread->class.call_number == SYS_futex;
    uint64_t subject = (uint64_t)thread->pid * WAIT_KIND_COUNT + wait->kind;
    struct cache_key key = {"futex", subject,
                            has_arguments ? thread->call.arguments[0] : (uint64_t)thread->tid};
    const struct wait *known = cache_find(context, key);
    if (known) {
        *wait = *known;
        wait->python_call = thread->class.python_call;
    } else {
        examine_uncached(context, thread, wait);
        cache_store(context, key, wait, sizeof *wait);
    }
    wait->timed = has_arguments && thread->call.arguments[3] != 0;
    if (wait->timed)
        wait->text = context_format(context, "%s, with a timeout", wait->text);
}
