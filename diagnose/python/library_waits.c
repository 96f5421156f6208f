#include "diagnose/python/library_waits.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/python/python.h"

#include <string.h>

/* Before 3.11 a function's class is not known, so those of one name are told apart by what they call. */
static const char nothing[] = "", condition_wait[] = "Condition.wait";

static const struct rule {
    const char *file, *function, *call;
    enum wait_kind purpose;
    bool blocks_itself; /* on a lock that stands for its purpose */
    const char *callee; /* the rule holds only above this call, if that is not NULL */
} rules[] = {
    {"/threading.py", "wait", condition_wait, WAIT_CONDITION, true, nothing},
    {"/threading.py", "wait", "Event.wait", WAIT_CONDITION, false, condition_wait},
    {"/threading.py", "acquire", "Semaphore.acquire", WAIT_CONDITION, false, condition_wait},
    {"/threading.py", "_wait", "Barrier.wait", WAIT_CONDITION, false, condition_wait},
    {"/threading.py", "_enter", "Barrier.wait", WAIT_CONDITION, false, condition_wait},
    {"/threading.py", "start", "Thread.start", WAIT_CONDITION, false, NULL},
    {"/threading.py", "_wait_for_tstate_lock", "Thread.join", WAIT_JOIN, true, NULL},
    {"/threading.py", "join", "Thread.join", WAIT_JOIN, true, NULL},
    {"/threading.py", "_shutdown", "the interpreter's shutdown", WAIT_JOIN, true, NULL},
    {"/multiprocessing/queues.py", "get", "multiprocessing's Queue.get", WAIT_CONDITION, false, NULL},
    {"/multiprocessing/queues.py", "put", "multiprocessing's Queue.put", WAIT_CONDITION, false, NULL},
    {"/multiprocessing/queues.py", "join", "JoinableQueue.join", WAIT_CONDITION, false, NULL},
    {"/multiprocessing/synchronize.py", "wait", "multiprocessing's Event.wait or Condition.wait",
     WAIT_CONDITION, false, NULL},
    {"/multiprocessing/process.py", "join", "Process.join", WAIT_CHILD, false, NULL},
    {"/multiprocessing/pool.py", "get", "AsyncResult.get", WAIT_CONDITION, false, NULL},
    {"/multiprocessing/pool.py", "join", "Pool.join", WAIT_CHILD, false, NULL},
    {"/queue.py", "get", "Queue.get", WAIT_CONDITION, false, NULL},
    {"/queue.py", "put", "Queue.put", WAIT_CONDITION, false, NULL},
    {"/queue.py", "join", "Queue.join", WAIT_CONDITION, false, NULL},
    {"/concurrent/futures/_base.py", "result", "Future.result", WAIT_CONDITION, false, NULL},
    {"/concurrent/futures/_base.py", "wait", "futures.wait", WAIT_CONDITION, false, NULL},
    {"/concurrent/futures/_base.py", "as_completed", "futures.as_completed", WAIT_CONDITION, false, NULL},
    {"/subprocess.py", "wait", "Popen.wait", WAIT_CHILD, false, NULL},
    {"/subprocess.py", "communicate", "Popen.communicate", WAIT_CHILD, false, NULL},
};

bool python_function_is(const char *function, const char *name)
{
    size_t length = strcspn(function, " ");
    const char *dot = memrchr(function, '.', length), *own = dot ? dot + 1 : function;
    return text_span_is(own, length - (size_t)(own - function), name);
}

bool is_import_function(const char *file, const char *function, const char *name)
{
    return (strcmp(file, "<frozen importlib._bootstrap>") == 0 ||
            text_ends_with(file, "/importlib/_bootstrap.py")) &&
           python_function_is(function, name);
}

static bool applies(const struct rule *rule, const struct library_wait *wait, const char *file,
                    const char *function)
{
    return python_function_is(function, rule->function) && text_ends_with(file, rule->file) &&
           (!rule->callee || rule->callee == (wait->call ?: nothing));
}

bool library_wait_add(struct library_wait *wait, const char *file, const char *function)
{
    if (!python_is_library_path(file) || strstr(file, "-packages/"))
        return false;
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (!applies(rule, wait, file, function))
            continue;
        wait->call = rule->call;
        wait->purpose = rule->purpose;
        if (wait->depth == 0 && rule->blocks_itself)
            wait->lock_purpose = rule->purpose;
        break;
    }
    return ++wait->depth < LIBRARY_DEPTH;
}
