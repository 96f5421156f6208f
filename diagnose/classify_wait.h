/* What kind of thing a blocked thread waits for, judged from its system call and its stack alone. */
#pragma once

#include "diagnose/sample_state.h"
#include "sampler/sampler_client.h"

enum wait_kind {
    WAIT_NONE, /* the thread is not waiting */
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_LIBC_LOCK,  /* malloc's, stdio's and the like, which name no holder */
    WAIT_OTHER_LOCK, /* a language runtime's, or the program's own */
    WAIT_MONITOR,    /* Java's `synchronized` */
    WAIT_SAFEPOINT,
    WAIT_GIL,
    WAIT_ONCE,
    WAIT_FILE_LOCK,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
    WAIT_FUTEX, /* of unknown use */
    WAIT_JOIN,
    WAIT_CHILD,
    WAIT_READ,
    WAIT_WRITE,
    WAIT_ACCEPT,
    WAIT_CONNECT,
    WAIT_OPEN,
    WAIT_IO,
    WAIT_POLL,
    WAIT_SLEEP,
    WAIT_SIGNAL,
    WAIT_PAGE_FAULT,
    WAIT_SYSCALL, /* any other */
    WAIT_KIND_COUNT,
};

/* As JSON spells it: "mutex", "file_lock". */
const char *wait_kind_name(enum wait_kind kind);
/* For people: "condition variable". */
const char *wait_kind_description(enum wait_kind kind);
/* What follows "waits": "for", "on" or "in". */
const char *wait_kind_preposition(enum wait_kind kind);
enum state wait_kind_state(enum wait_kind kind);
/* Whether a wait of this kind can have a holder or peers. */
bool wait_can_name_others(enum wait_kind kind);

/* Whose code made a futex call, which decides what its arguments mean. */
enum futex_caller {
    CALLER_UNKNOWN, /* a stripped static program, say */
    CALLER_GLIBC,
    CALLER_MUSL,
    CALLER_FOREIGN, /* not a C library */
};

struct futex_facts {
    uint32_t operation, value;
    enum futex_caller caller;
    enum wait_kind named; /* what the innermost known function on the stack waits for, or WAIT_NONE */
    bool named_by_leaf;   /* that function made the call itself */
};

enum wait_kind futex_classify(const struct futex_facts *facts);

/* The same for a thread in a futex call, by its native frames alone. */
enum wait_kind futex_wait_kind(const struct session *session, const struct session_thread *thread);

/* "mutex" for "__GI___mutex" and "__new_mutex". */
const char *libc_name_without_decoration(const char *name);

/* Each takes a futex call's second argument, which is a command and flags. */
uint32_t futex_command(uint64_t operation);
bool futex_takes_pi_lock(uint64_t operation);
bool futex_is_plain_wait(uint64_t operation);

enum { LARGEST_TID = 1 << 22 };

/* Robust mutexes, and musl's, wait on their holder's id with the waiters bit set. */
bool futex_holds_thread_id(uint32_t value);

/* Whether a module is the C or C++ library, through which every wait passes. */
bool is_runtime_module(const char *path);

enum python_lock_use {
    PYTHON_NO_LOCK,
    PYTHON_OWN_LOCK,    /* the interpreter's kind, which only its own threads can release */
    PYTHON_IMPORT_LOCK, /* the one for all modules */
    PYTHON_SHARED_LOCK, /* of multiprocessing */
};

/* How a thread of a JVM has come to wait in the VM. */
enum java_wait {
    JAVA_NO_WAIT,
    JAVA_IN_VM, /* for a monitor, a class, or the VM's own reasons */
    JAVA_OBJECT_WAIT,
    JAVA_PARKED,
    JAVA_PARKED_SHARED, /* for what several may hold at once */
};

struct wait_class {
    enum wait_kind kind;
    int64_t call_number; /* with the original put in the place of restart_syscall, where that can be told */
    enum futex_caller caller;
    enum java_wait java_wait;
    bool is_jvms_own; /* it waits in the VM with no Java frame, as a collector or a compiler does */
    enum python_lock_use python_lock;
    const char *python_call; /* the standard library's function that waits, as "Queue.get"; or NULL */
    bool polls_child;        /* it sleeps or polls only until a child ends */
};

/* Of the thread's last observation, whatever its activity. Reads no /proc and no debug information. */
struct wait_class wait_classify(const struct session *session, const struct session_thread *thread);

/* The state of a thread's last observation. Called per sample: reads no /proc and no debug information. */
enum state state_of(const struct session *session, const struct session_thread *thread);
