/* A JVM that has stopped its threads for an operation of its own, or is trying to. */
#include "diagnose/verdict/findings.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/java/machines.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"
#include "runtime/hotspot/objects.h"
#include "runtime/hotspot/operation.h"

#include <string.h>
#include <sys/syscall.h>

/* A thread that runs at all reaches a safepoint in far less. */
#define HOLDING_UP_NS (10 * NS_PER_MS)

enum { SEARCHED_STACK_BYTES = 64 << 10, LAST_JDK_WITH_WHOLE_LINE = 11 };

/* In newer versions, the idle thread's frames lie over the last operation's line, and may leave part of it.
 * Only the idle thread waits on a condition there. Not every JDK 8 names its threads, nor does a core. */
static bool may_run_operation(struct dump_context *context, const struct java_machine *machine,
                              const struct dump_thread *thread)
{
    if (machine->vm->version > LAST_JDK_WITH_WHOLE_LINE && thread->wait.kind == WAIT_CONDITION)
        return false;
    return strcmp(thread->name, "VM Thread") == 0 ||
           ((machine->vm->version == 8 || !*thread->name) && !java_thread_of(context, machine, thread));
}

static const char *read_operation(struct dump_context *context, const struct dump_thread *thread)
{
    struct target *target = context->target;
    SCOPED(free_memory) unsigned char *stack = allocate(SEARCHED_STACK_BYTES, 1);
    size_t size = target->read_resident(target, thread->pid, thread->tid, thread->sampled->sp, stack,
                                        SEARCHED_STACK_BYTES);
    SCOPED(free_memory) char *name = hotspot_operation_on_stack((struct bytes){stack, size, false});
    return name ? context_format(context, "%s", name) : NULL;
}

/* Threads in native code, and blocked ones, need not stop. */
static bool has_yet_to_stop(struct dump_context *context, const struct java_machine *machine,
                            const struct dump_thread *thread)
{
    const struct hotspot_vm *vm = machine->vm;
    uint64_t java_thread = java_thread_of(context, machine, thread);
    uint64_t state = java_thread ? hotspot_get(vm, java_thread, VM_THREAD_STATE) : 0;
    return state && (state == vm->facts[VM_STATE_IN_JAVA] || state == vm->facts[VM_STATE_IN_VM]);
}

static struct thread_group find_unstopped(struct dump_context *context, struct java_machine *machine,
                                          const struct thread_group *candidates)
{
    struct thread_group found = {0};
    java_machine_refresh(machine);
    for (size_t i = 0; i < candidates->count; i++)
        if (has_yet_to_stop(context, machine, candidates->threads[i]))
            thread_group_add(&found, candidates->threads[i]);
    return found;
}

static void report_safepoint(struct dump_context *context, struct dump_thread *vm_thread,
                             const char *operation, const struct thread_group *all,
                             const struct thread_group *late)
{
    const char *process = describe_process(context, vm_thread->pid);
    struct finding *finding = finding_add(
        context, FINDING_SAFEPOINT,
        late->count
            ? context_format(context, "Safepoint: %s is trying to reach one for %s, and %s %s it up", process,
                             operation, describe_threads(context, late->threads, late->count),
                             late->count > 1 ? "hold" : "holds")
            : context_format(context, "Safepoint: %s is at one, for %s", process, operation));
    finding_involve(finding, late->count ? late->threads : &vm_thread, late->count ?: 1, ROLE_HOLDER);
    finding_describe_all(context, finding, late);
    SCOPED(thread_group_clear) struct thread_group held = {0};
    for (size_t i = 0; i < all->count; i++)
        if (all->threads[i]->wait.kind == WAIT_SAFEPOINT)
            thread_group_add(&held, all->threads[i]);
    finding_involve(finding, held.threads, held.count, ROLE_BEHIND);
    finding_describe_all(context, finding, &held);
}

/* By now it may be idle, with part of the line left. While it waits for threads to stop, it spins and naps.
 */
static bool has_become_idle(struct target *target, const struct java_machine *machine,
                            const struct dump_thread *vm_thread)
{
    struct blocked_at now;
    return machine->vm->version > LAST_JDK_WITH_WHOLE_LINE &&
           target->thread_call(target, vm_thread->pid, vm_thread->tid, &now) == CALL_BLOCKED &&
           now.call.number == SYS_futex;
}

/* The first look may have met a safepoint that was just beginning or ending. */
static void examine_operation(struct dump_context *context, struct java_machine *machine,
                              struct dump_thread *vm_thread, const char *operation,
                              const struct thread_group *all)
{
    SCOPED(thread_group_clear) struct thread_group early = find_unstopped(context, machine, all);
    uint32_t collections = hotspot_collections(machine->vm);
    if (early.count)
        sleep_for(HOLDING_UP_NS);
    SCOPED(thread_group_clear) struct thread_group late = find_unstopped(context, machine, &early);
    if (early.count &&
        (read_operation(context, vm_thread) != operation || hotspot_collections(machine->vm) != collections))
        return;
    if (!late.count || !has_become_idle(context->target, machine, vm_thread))
        report_safepoint(context, vm_thread, operation, all, &late);
}

static void find_safepoint(struct dump_context *context, const struct thread_group *all)
{
    struct java_machine *machine = java_machine_of(context, all->threads[0]);
    for (size_t i = 0; machine && i < all->count; i++) {
        struct dump_thread *thread = all->threads[i];
        const char *operation =
            may_run_operation(context, machine, thread) ? read_operation(context, thread) : NULL;
        if (operation)
            return examine_operation(context, machine, thread, operation, all);
    }
}

void find_safepoints(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(grouping_clear) struct grouping processes = {0};
    for (size_t i = 0; i < diagnosis->thread_count; i++)
        if (diagnosis->threads[i]->sampled)
            grouping_add(&processes, &diagnosis->threads[i]->pid, sizeof(pid_t), diagnosis->threads[i]);
    for (size_t i = 0; i < processes.count; i++)
        find_safepoint(context, &processes.groups[i]);
}
