#include "diagnose/waits/examine.h"

#include "diagnose/java/waits.h"
#include "diagnose/python/waits.h"
#include "diagnose/syscall_table.h"
#include "diagnose/waits/descriptors.h"
#include "diagnose/waits/forks.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

/* With more threads than this, the length of each one's sleep is not worth a read of memory. */
enum { FEW_THREADS = 100, PATH_PIECE = 256 };

/* Read in aligned pieces, none of which can cross into an unmapped page. */
static void examine_path(struct dump_context *context, const struct dump_thread *thread, uint64_t address,
                         struct wait *wait)
{
    char text[4 * PATH_PIECE + 1] = "";
    size_t skipped = address % PATH_PIECE;
    for (size_t done = 0; done < sizeof text - 1; done += PATH_PIECE)
        if (!context_read_memory(context, thread, address - skipped + done, text + done, PATH_PIECE) ||
            skipped + strlen(text + skipped) < done + PATH_PIECE)
            break;
    if (text[skipped]) {
        wait->object = context_format(context, "%s", text + skipped);
        wait->text = context_format(context, "%s of %s", wait->call, wait->object);
    }
}

static void examine_sleep(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    const uint64_t *arguments = thread->call.arguments;
    uint64_t address = thread->class.call_number == SYS_nanosleep ? arguments[0] : 0;
    if (thread->class.call_number == SYS_clock_nanosleep && !(arguments[1] & TIMER_ABSTIME))
        address = arguments[2];
    struct timespec length;
    wait->text = "a sleep";
    if (address && context->diagnosis->thread_count <= FEW_THREADS &&
        context_read_memory(context, thread, address, &length, sizeof length))
        wait->text =
            context_format(context, "a sleep of %.6gs", (double)length.tv_sec + (double)length.tv_nsec / 1e9);
}

static void examine_subject(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    enum call_subject subject = syscall_info(thread->class.call_number).subject;
    if (subject == SUBJECT_FD)
        examine_descriptor(context, thread, wait);
    else if (subject == SUBJECT_PATH || subject == SUBJECT_PATH_AT)
        examine_path(context, thread, thread->call.arguments[subject == SUBJECT_PATH_AT], wait);
    else if (subject != SUBJECT_NONE)
        examine_poll(context, thread, wait);
}

static void examine_lock_word(struct dump_context *context, const struct dump_thread *thread,
                              struct wait *wait)
{
    bool is_runtimes = thread->class.call_number == SYS_futex &&
                       (examine_gil(context, thread, wait) || examine_python_lock(context, thread, wait) ||
                        examine_java_wait(context, thread, wait));
    if (!is_runtimes)
        examine_futex(context, thread, wait);
}

static bool is_in_wait(const struct dump_thread *thread)
{
    if (thread->activity == ACTIVITY_STOPPED)
        return thread->call.number != NO_SYSCALL;
    return thread->activity == ACTIVITY_BLOCKED || thread->activity == ACTIVITY_DISK;
}

struct wait wait_outline(struct dump_context *context, const struct dump_thread *thread)
{
    if (!is_in_wait(thread))
        return (struct wait){.fd = -1};
    int64_t number = thread->class.call_number;
    struct wait wait = {.kind = thread->class.kind,
                        .call = arch_stands_for_pause(&thread->call) ? "pause" : syscall_info(number).name,
                        .fd = -1,
                        .python_call = thread->class.python_call};
    wait.text = number == UNKNOWN_SYSCALL ? "the kernel"
                                           : wait.call ?: context_format(context, "system call %" PRId64, number);
    return wait;
}

bool waits_on_private_futex(const struct dump_thread *thread)
{
    uint64_t operation = thread->call.arguments[1];
    return is_in_wait(thread) && thread->class.call_number == SYS_futex && futex_is_plain_wait(operation) &&
           operation & FUTEX_PRIVATE_FLAG;
}

/* The futex of a wait in Java, or for the GIL, tells nothing of its timeout. */
static bool needs_own_thread(const struct dump_thread *thread, const struct wait *wait)
{
    return waits_on_private_futex(thread) && wait->holder == HOLDER_UNKNOWN && !wait->is_java &&
           wait->kind != WAIT_GIL;
}

struct wait wait_examine(struct dump_context *context, const struct dump_thread *thread)
{
    struct wait wait = wait_outline(context, thread);
    int64_t number = thread->class.call_number;
    if (wait.kind == WAIT_NONE || (call_lacks_first_argument(&thread->call) && wait.kind != WAIT_SIGNAL))
        return wait;
    bool on_lock_word = number == SYS_futex || wait.kind == WAIT_MUTEX;
    if (on_lock_word)
        examine_lock_word(context, thread, &wait);
    else if (wait.kind == WAIT_PAGE_FAULT)
        wait.text = "the kernel, outside any system call";
    else if (wait.kind == WAIT_SLEEP)
        examine_sleep(context, thread, &wait);
    else if (wait.kind == WAIT_SIGNAL)
        wait.text = context_format(context, "%s for a signal", wait.call);
    else if (wait.kind == WAIT_SEMAPHORE)
        wait.text = context_format(context, "System V semaphore set %d", (int)thread->call.arguments[0]);
    else if (wait.kind == WAIT_CHILD)
        examine_child(context, thread, &wait);
    else if (wait.kind == WAIT_FILE_LOCK)
        examine_file_lock(context, thread, &wait);
    else
        examine_subject(context, thread, &wait);
    if (wait.python_call && wait.lock != wait.python_call)
        wait.text = context_format(context, "%s, in %s", wait.text, wait.python_call);
    wait.needs_own_thread = needs_own_thread(thread, &wait);
    wait.may_be_inherited =
        wait.needs_own_thread && wait_kind_state(wait.kind) == STATE_LOCK && is_forked(context, thread->pid);
    /* A stop has ended the call. Only for a lock can we tell that the thread will have to wait again. */
    wait.open_ended |= thread->activity == ACTIVITY_STOPPED && (!on_lock_word || wait.needs_own_thread);
    return wait;
}
