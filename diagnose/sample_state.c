#include "diagnose/sample_state.h"

#include "base/memory.h"
#include "runtime/runtime.h"

#include <string.h>

static const struct {
    const char *name, *text;
} states[STATE_COUNT] = {
    [STATE_RUNNING] = {"running", "running"},
    [STATE_RUNNABLE] = {"runnable", "waiting for a CPU"},
    [STATE_LOCK] = {"lock", "waiting for a lock"},
    [STATE_CONDITION] = {"condition", "waiting on a condition"},
    [STATE_IO] = {"io", "waiting for I/O"},
    [STATE_POLL] = {"poll", "polling"},
    [STATE_SLEEP] = {"sleep", "sleeping"},
    [STATE_DISK] = {"disk", "in D state"},
    [STATE_STOPPED] = {"stopped", "stopped"},
    [STATE_CHILD] = {"child", "waiting for a child or thread"},
    [STATE_OTHER] = {"other", "in another wait"},
    [STATE_GIL] = {"gil", "waiting for the GIL"},
    [STATE_SAFEPOINT] = {"safepoint", "waiting for a JVM's safepoint"},
};

const char *state_name(enum state state)
{
    return states[state].name;
}

const char *state_description(enum state state)
{
    return states[state].text;
}

bool is_spin_lock_function(const char *name)
{
    /* POSIX, PostgreSQL, nginx, jemalloc, HotSpot, Abseil and TCMalloc, Folly and TBB. */
    static const char *const known[] = {
        "pthread_spin_lock",
        "s_lock",
        "perform_spin_delay",
        "ngx_spinlock",
        "malloc_mutex_lock_slow",
        "je_malloc_mutex_lock_slow",
        "SpinPause",
        "Thread::SpinAcquire",
        "ObjectMonitor::TrySpin",
        "SpinLock::SpinLoop",
        "absl::base_internal::SpinLock::SpinLoop",
        "folly::MicroSpinLock::lock",
        "tbb::detail::d1::spin_mutex::lock",
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name, known[i]) == 0)
            return true;
    return runtime_wait_in(name) == RUNTIME_SPINS;
}
