#include "diagnose/python/classify.h"

#include "base/intern.h"
#include "base/text.h"
#include "diagnose/python/library_waits.h"
#include "runtime/python/gil.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

enum { FIRST_WITH_SEVERAL_GILS = 12 };

/* A stack from its leaf to the user's own code. */
struct python_leaf {
    uint32_t caller;      /* the module that called the C library, or NO_ID */
    const char *built_in; /* the one that the innermost Python frame has called, or "" */
    bool has_frames, is_in_queue_module;
    struct library_wait library;
};

static struct python_leaf read_leaf(const struct session *session, const struct session_thread *thread)
{
    struct python_leaf leaf = {.caller = NO_ID, .built_in = ""};
    for (const struct frame *frame = thread->frames; frame < thread->frames + thread->depth; frame++) {
        const struct session_module *module = &session->modules[frame->module];
        if (module->kind != MODULE_PYTHON) {
            if (leaf.caller == NO_ID && !is_runtime_module(module->path))
                leaf.caller = frame->module;
            leaf.is_in_queue_module |=
                !leaf.has_frames && text_starts_with(path_base_name(module->path), "_queue.");
            continue;
        }
        const struct symbol_place *place = symbols_lookup_frame(module->symbols, *frame).places;
        if (!place->file) {
            if (!leaf.has_frames && !*leaf.built_in)
                leaf.built_in = symbols_function_name(module->symbols, frame->address) ?: "";
            continue;
        }
        leaf.has_frames = true;
        if (!library_wait_add(&leaf.library, place->file, place->function.name))
            break;
    }
    return leaf;
}

uint32_t python_interpreter_module(const struct session_process *process)
{
    for (const struct module_load *load = process->loads; load < process->loads + process->load_count; load++)
        if (process->python.address - load->start < load->end - load->start)
            return load->module;
    return NO_ID;
}

static bool is_interpreter(const struct session_process *process, uint32_t module)
{
    return module != NO_ID && module == python_interpreter_module(process);
}

/* The address does not tell a subinterpreter's own GIL, nor any with musl. But the interpreter waits on no
 * other condition variable, unless it shares its file with a program that embeds it. */
static bool awaits_other_gil(const struct session *session, const struct session_thread *thread,
                             const struct wait_class *class, uint32_t caller)
{
    static const char *const names[] = {"python", "libpython", NULL};
    const struct session_process *process = &session->processes[thread->process];
    return class->kind == WAIT_CONDITION && thread->last.call.arguments[3] != 0 &&
           (class->caller == CALLER_MUSL || process->python.layout.minor >= FIRST_WITH_SEVERAL_GILS) &&
           is_interpreter(process, caller) &&
           text_starts_with_any(path_base_name(session->modules[caller].path), names);
}

static void classify_semaphore(const struct session *session, const struct session_thread *thread,
                               const struct python_leaf *leaf, struct wait_class *class)
{
    bool by_interpreter = is_interpreter(&session->processes[thread->process], leaf->caller);
    if (!(thread->last.call.arguments[1] & FUTEX_PRIVATE_FLAG)) {
        if (leaf->caller == NO_ID ||
            !(text_starts_with(leaf->built_in, "_multiprocessing.") ||
              text_starts_with(path_base_name(session->modules[leaf->caller].path), "_multiprocessing.")))
            return;
        class->python_lock = PYTHON_SHARED_LOCK;
        class->kind = leaf->library.purpose == WAIT_CONDITION ? WAIT_CONDITION : WAIT_OTHER_LOCK;
    } else if (by_interpreter && (leaf->is_in_queue_module || text_starts_with(leaf->built_in, "_queue."))) {
        class->python_lock = PYTHON_OWN_LOCK;
        class->kind = WAIT_CONDITION;
        class->python_call = "SimpleQueue.get";
    } else if (by_interpreter) {
        /* After its wait, a Condition takes its RLock again. */
        bool retakes = text_ends_with(leaf->built_in, "_acquire_restore");
        class->python_lock =
            strcmp(leaf->built_in, "_imp.acquire_lock") == 0 ? PYTHON_IMPORT_LOCK : PYTHON_OWN_LOCK;
        class->kind = leaf->library.lock_purpose && !retakes ? leaf->library.lock_purpose : WAIT_OTHER_LOCK;
    }
}

void python_classify(const struct session *session, const struct session_thread *thread,
                     struct wait_class *class)
{
    const struct python_runtime *runtime = thread->depth ? &session->processes[thread->process].python : NULL;
    if (!runtime || !runtime->layout.minor || thread->last.call.number == NO_SYSCALL)
        return;
    bool on_futex = class->call_number == SYS_futex && futex_is_plain_wait(thread->last.call.arguments[1]);
    if (on_futex && python_is_main_gil(runtime, thread->last.call.arguments[0])) {
        class->kind = WAIT_GIL;
        return;
    }
    struct python_leaf leaf = read_leaf(session, thread);
    if (on_futex && awaits_other_gil(session, thread, class, leaf.caller)) {
        class->kind = WAIT_GIL;
        return;
    }
    class->python_call = leaf.library.call;
    /* With a timeout, these sleep or poll in place of a wait for the child. */
    class->polls_child =
        leaf.library.purpose == WAIT_CHILD && (class->kind == WAIT_SLEEP || class->kind == WAIT_POLL);
    if (on_futex && class->kind == WAIT_SEMAPHORE && leaf.has_frames)
        classify_semaphore(session, thread, &leaf, class);
}
