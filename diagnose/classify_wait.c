#include "diagnose/classify_wait.h"

#include "base/compat.h"
#include "base/memory.h"
#include "base/text.h"
#include "diagnose/java/classify.h"
#include "diagnose/python/classify.h"
#include "diagnose/syscall_table.h"
#include "runtime/runtime.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

enum { FRAMES_SEARCHED = 7, LOWEST_ADDRESS = 4096 };

static const struct {
    const char *name, *text;
    enum state state;
} kinds[WAIT_KIND_COUNT] = {
    [WAIT_NONE] = {"none", "nothing", STATE_OTHER},
    [WAIT_MUTEX] = {"mutex", "mutex", STATE_LOCK},
    [WAIT_RWLOCK] = {"rwlock", "rwlock", STATE_LOCK},
    [WAIT_LIBC_LOCK] = {"libc_lock", "internal libc lock", STATE_LOCK},
    [WAIT_OTHER_LOCK] = {"lock", "lock", STATE_LOCK},
    [WAIT_MONITOR] = {"monitor", "monitor", STATE_LOCK},
    [WAIT_SAFEPOINT] = {"safepoint", "the end of a safepoint", STATE_SAFEPOINT},
    [WAIT_GIL] = {"gil", "the GIL", STATE_GIL},
    [WAIT_ONCE] = {"once", "one-time initialisation", STATE_LOCK},
    [WAIT_FILE_LOCK] = {"file_lock", "file lock", STATE_LOCK},
    [WAIT_CONDITION] = {"condition", "condition variable", STATE_CONDITION},
    [WAIT_SEMAPHORE] = {"semaphore", "semaphore", STATE_CONDITION},
    [WAIT_BARRIER] = {"barrier", "barrier", STATE_CONDITION},
    [WAIT_FUTEX] = {"futex", "futex", STATE_CONDITION},
    [WAIT_JOIN] = {"join", "join", STATE_CHILD},
    [WAIT_CHILD] = {"child", "child process", STATE_CHILD},
    [WAIT_READ] = {"read", "read", STATE_IO},
    [WAIT_WRITE] = {"write", "write", STATE_IO},
    [WAIT_ACCEPT] = {"accept", "accept", STATE_IO},
    [WAIT_CONNECT] = {"connect", "connect", STATE_IO},
    [WAIT_OPEN] = {"open", "open", STATE_IO},
    [WAIT_IO] = {"io", "I/O", STATE_IO},
    [WAIT_POLL] = {"poll", "poll", STATE_POLL},
    [WAIT_SLEEP] = {"sleep", "sleep", STATE_SLEEP},
    [WAIT_SIGNAL] = {"signal", "signal", STATE_SLEEP},
    [WAIT_PAGE_FAULT] = {"page_fault", "page fault", STATE_OTHER},
    [WAIT_SYSCALL] = {"syscall", "system call", STATE_OTHER},
};

const char *wait_kind_name(enum wait_kind kind)
{
    return kinds[kind].name;
}

const char *wait_kind_description(enum wait_kind kind)
{
    return kinds[kind].text;
}

const char *wait_kind_preposition(enum wait_kind kind)
{
    if (kinds[kind].state == STATE_LOCK || kinds[kind].state == STATE_CHILD || kind == WAIT_GIL ||
        kind == WAIT_SAFEPOINT)
        return "for";
    return kinds[kind].state == STATE_CONDITION ? "on" : "in";
}

enum state wait_kind_state(enum wait_kind kind)
{
    return kinds[kind].state;
}

bool wait_can_name_others(enum wait_kind kind)
{
    return kind == WAIT_MUTEX || kind == WAIT_RWLOCK || kind == WAIT_JOIN || kind == WAIT_FILE_LOCK ||
           kind == WAIT_CHILD || kind == WAIT_READ || kind == WAIT_WRITE;
}

/* The value of a lock for which threads wait. */
enum { CONTENDED = 2 };

struct name_rule {
    const char *text;
    enum wait_kind kind;
};

/* Beginnings of names. A stripped libc shows few of them: its public functions mostly end in a tail call. */
static const struct name_rule libc_functions[] = {
    {"lll_lock_wait_private", WAIT_LIBC_LOCK},
    {"lockfile", WAIT_LIBC_LOCK},
    {"pthread_mutex_", WAIT_MUTEX},
    {"mtx_", WAIT_MUTEX},
    {"pthread_rwlock_", WAIT_RWLOCK},
    {"pthread_cond_signal", WAIT_LIBC_LOCK},
    {"pthread_cond_broadcast", WAIT_LIBC_LOCK},
    {"pthread_cond_", WAIT_CONDITION},
    {"cnd_", WAIT_CONDITION},
    {"sem_", WAIT_SEMAPHORE},
    {"pthread_barrier_", WAIT_BARRIER},
    {"pthread_once", WAIT_ONCE},
    {"pthread_join", WAIT_JOIN},
    {"pthread_clockjoin", WAIT_JOIN},
    {"pthread_timedjoin", WAIT_JOIN},
    {"thrd_join", WAIT_JOIN},
    {"poll", WAIT_POLL},
    {"nanosleep", WAIT_SLEEP},
    {"clock_nanosleep", WAIT_SLEEP},
};

/* Parts of names in the runtimes of C++, Rust and OpenMP, which call futex themselves. */
static const struct name_rule runtime_functions[] = {
    {"cxa_guard_acquire", WAIT_ONCE}, {"Once::call", WAIT_ONCE},   {"_contended", WAIT_OTHER_LOCK},
    {"lock_slow", WAIT_OTHER_LOCK},   {"Condvar", WAIT_CONDITION}, {"atomic_futex", WAIT_CONDITION},
    {"thread::park", WAIT_CONDITION}, {"Parker", WAIT_CONDITION},  {"barrier_wait", WAIT_BARRIER},
};

const char *libc_name_without_decoration(const char *name)
{
    name += strspn(name, "_");
    if (text_starts_with(name, "GI_") || text_starts_with(name, "new_"))
        name = strchr(name, '_');
    return name + strspn(name, "_");
}

static enum wait_kind kind_by_name(const char *name, enum futex_caller caller)
{
    for (size_t i = 0; caller == CALLER_FOREIGN && i < COUNT_OF(runtime_functions); i++)
        if (strstr(name, runtime_functions[i].text))
            return runtime_functions[i].kind;
    for (size_t i = 0; caller != CALLER_FOREIGN && i < COUNT_OF(libc_functions); i++)
        if (text_starts_with(name, libc_functions[i].text))
            return libc_functions[i].kind;
    enum runtime_wait wait = caller == CALLER_FOREIGN ? runtime_wait_in(name) : RUNTIME_NO_WAIT;
    return wait == RUNTIME_AWAITS_LOCK        ? WAIT_OTHER_LOCK
           : wait == RUNTIME_AWAITS_CONDITION ? WAIT_CONDITION
                                              : WAIT_NONE;
}

static enum futex_caller libc_by_path(const char *path)
{
    const char *name = path_base_name(path);
    if (text_starts_with(name, "ld-musl") || text_starts_with(name, "libc.musl") || !strcmp(name, "libc.so"))
        return CALLER_MUSL;
    if (text_starts_with(name, "libc.so.") || text_starts_with(name, "libc-2.") ||
        text_starts_with(name, "libpthread.so") || text_starts_with(name, "libpthread-2."))
        return CALLER_GLIBC;
    return CALLER_UNKNOWN;
}

bool is_runtime_module(const char *path)
{
    const char *name = path_base_name(path);
    return libc_by_path(path) != CALLER_UNKNOWN || strcmp(name, "[vdso]") == 0 || strstr(name, "c++.so");
}

static enum futex_caller caller_by_leaf(const char *leaf, enum futex_caller by_path)
{
    if (strcmp(leaf, "syscall") == 0)
        return CALLER_FOREIGN;
    if (by_path != CALLER_UNKNOWN || !*leaf)
        return by_path;
    if (text_starts_with(leaf, "syscall_cp") || text_starts_with(leaf, "cp_") || !strcmp(leaf, "sccp") ||
        !strcmp(leaf, "wait") || !strcmp(leaf, "lockfile"))
        return CALLER_MUSL;
    if (text_starts_with(leaf, "lll_") || text_starts_with(leaf, "futex_abstimed") ||
        text_starts_with(leaf, "futex_lock_pi") || text_starts_with(leaf, "syscall_cancel"))
        return CALLER_GLIBC;
    return kind_by_name(leaf, CALLER_UNKNOWN) == WAIT_NONE ? CALLER_FOREIGN : CALLER_UNKNOWN;
}

static const char *frame_name(const struct session *session, struct frame frame)
{
    const char *name = symbols_function_name(session->modules[frame.module].symbols, frame.address);
    return name ? libc_name_without_decoration(name) : "";
}

/* Before 2.34, glibc's functions for threads are in libpthread, so libc itself waits only for its own locks.
 * It does not export the function for that. */
static bool is_libc_without_threads(const struct session_module *module)
{
    uint64_t address;
    /* A static program may lack pthread_join too. libpthread, or a file without symbols, lacks syscall. */
    return libc_by_path(module->path) == CALLER_GLIBC &&
           symbols_function_address(module->symbols, "syscall", &address) &&
           !symbols_function_address(module->symbols, "pthread_join", &address);
}

static struct futex_facts gather_futex_facts(const struct session *session,
                                             const struct session_thread *thread)
{
    const uint64_t *arguments = thread->last.call.arguments;
    struct futex_facts facts = {.operation = (uint32_t)arguments[1], .value = (uint32_t)arguments[2]};
    if (thread->depth == 0)
        return facts;
    struct frame leaf = thread->frames[0];
    facts.caller =
        caller_by_leaf(frame_name(session, leaf), libc_by_path(session->modules[leaf.module].path));
    for (size_t i = 0; i < MIN(thread->depth, FRAMES_SEARCHED) && facts.named == WAIT_NONE; i++) {
        /* A libc function beyond the program's frames has only called the program back, as pthread_once()
         * does. */
        if (facts.caller != CALLER_FOREIGN && thread->frames[i].module != leaf.module)
            break;
        facts.named = kind_by_name(frame_name(session, thread->frames[i]), facts.caller);
        facts.named_by_leaf = i == 0 && facts.named != WAIT_NONE;
    }
    if (facts.named == WAIT_NONE && facts.caller == CALLER_GLIBC && facts.operation == FUTEX_WAIT_PRIVATE &&
        facts.value == CONTENDED && is_libc_without_threads(&session->modules[leaf.module]))
        facts.named = WAIT_LIBC_LOCK;
    return facts;
}

uint32_t futex_command(uint64_t operation)
{
    return (uint32_t)operation & (uint32_t)FUTEX_CMD_MASK;
}

bool futex_takes_pi_lock(uint64_t operation)
{
    return futex_command(operation) == FUTEX_LOCK_PI || futex_command(operation) == FUTEX_LOCK_PI2;
}

bool futex_is_plain_wait(uint64_t operation)
{
    return futex_command(operation) == FUTEX_WAIT || futex_command(operation) == FUTEX_WAIT_BITSET;
}

bool futex_holds_thread_id(uint32_t value)
{
    return (value & FUTEX_WAITERS) && (value & FUTEX_TID_MASK) - 1 < LARGEST_TID;
}

static enum wait_kind kind_by_arguments(const struct futex_facts *facts, uint32_t command)
{
    enum { WRITE_HELD = 3, JOINING = FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME };
    if (facts->caller == CALLER_FOREIGN)
        return WAIT_FUTEX;
    if (futex_holds_thread_id(facts->value))
        return WAIT_MUTEX;
    if (facts->caller == CALLER_MUSL)
        return WAIT_FUTEX;
    if (facts->operation == JOINING && facts->value != 0)
        return WAIT_JOIN;
    if (facts->value == CONTENDED)
        return WAIT_MUTEX;
    if (command == FUTEX_WAIT_BITSET && facts->value == WRITE_HELD)
        return WAIT_RWLOCK;
    if (command == FUTEX_WAIT_BITSET && facts->value == 0 && facts->caller == CALLER_GLIBC)
        return WAIT_SEMAPHORE;
    return WAIT_FUTEX;
}

enum wait_kind futex_classify(const struct futex_facts *facts)
{
    uint32_t command = futex_command(facts->operation);
    if (futex_takes_pi_lock(facts->operation))
        return WAIT_MUTEX;
    /* glibc waits for a condition with FUTEX_WAIT_BITSET or, in old versions, in pthread_cond_wait() itself.
     * A plain wait in a function that it calls is therefore for the mutex, which it takes again. */
    bool retakes = facts->named == WAIT_CONDITION && facts->caller == CALLER_GLIBC && command == FUTEX_WAIT &&
                   !facts->named_by_leaf;
    if (retakes && kind_by_arguments(facts, command) == WAIT_MUTEX)
        return WAIT_MUTEX;
    return facts->named != WAIT_NONE ? facts->named : kind_by_arguments(facts, command);
}

enum wait_kind futex_wait_kind(const struct session *session, const struct session_thread *thread)
{
    struct futex_facts facts = gather_futex_facts(session, thread);
    return futex_classify(&facts);
}

/* A restarted call keeps its arguments. Only sleeps, poll and futex are restarted this way. */
static int64_t restarted_call(const struct session *session, const struct session_thread *thread)
{
    struct futex_facts facts = gather_futex_facts(session, thread);
    uint64_t first = thread->last.call.arguments[0];
    if (facts.named == WAIT_POLL)
        return SYS_ppoll;
    if (facts.named == WAIT_SLEEP)
        return first < LOWEST_ADDRESS ? SYS_clock_nanosleep : SYS_nanosleep;
    if (first >= LOWEST_ADDRESS && futex_is_plain_wait(facts.operation) &&
        (facts.operation != 0 || facts.named != WAIT_NONE))
        return SYS_futex;
    return SYS_restart_syscall;
}

/* Up to 2.28, glibc calls pause() for ever when the kernel refuses a priority-inheriting mutex. */
static bool pauses_in_mutex(const struct session *session, const struct session_thread *thread)
{
    for (size_t i = 0; i < MIN(thread->depth, 2); i++)
        if (text_starts_with(frame_name(session, thread->frames[i]), "pthread_mutex_"))
            return true;
    return false;
}

struct wait_class wait_classify(const struct session *session, const struct session_thread *thread)
{
    const struct syscall_entry *call = &thread->last.call;
    int64_t number = call->number == SYS_restart_syscall ? restarted_call(session, thread) : call->number;
    struct call_info info =
        arch_stands_for_pause(call) ? (struct call_info){.kind = WAIT_SIGNAL} : syscall_info(number);
    struct wait_class class = {.kind = info.kind, .call_number = number};
    if (number == SYS_futex) {
        struct futex_facts facts = gather_futex_facts(session, thread);
        class.kind = futex_classify(&facts);
        class.caller = facts.caller;
    } else if (class.kind == WAIT_SIGNAL && pauses_in_mutex(session, thread)) {
        class.kind = WAIT_MUTEX;
    }
    bool watches_nothing = (info.subject == SUBJECT_POLL_ARRAY && call->arguments[1] == 0) ||
                           (info.subject == SUBJECT_FD_SETS && call->arguments[0] == 0);
    if (watches_nothing)
        class.kind = WAIT_SLEEP;
    python_classify(session, thread, &class);
    java_classify(session, thread, &class);
    return class;
}

enum state state_of(const struct session *session, const struct session_thread *thread)
{
    switch (thread->last.activity) {
    case ACTIVITY_RUNNING:
        return STATE_RUNNING;
    case ACTIVITY_QUEUED:
        return STATE_RUNNABLE;
    case ACTIVITY_BLOCKED: {
        struct wait_class class = wait_classify(session, thread);
        return class.polls_child ? STATE_CHILD : wait_kind_state(class.kind);
    }
    case ACTIVITY_DISK:
        return STATE_DISK;
    case ACTIVITY_STOPPED:
        return STATE_STOPPED;
    default:
        return STATE_OTHER;
    }
}
