#include "diagnose/java/machines.h"

#include "base/memory.h"
#include "diagnose/dump_threads.h"
#include "diagnose/pid_namespace.h"
#include "runtime/hotspot/threads.h"

static struct java_machine *open_machine(struct target *target, const struct dump_thread *thread,
                                         const struct loaded_vm *library)
{
    struct java_machine *machine = NEW(struct java_machine);
    machine->process = target->open_process(target, thread->pid);
    machine->process->tid = thread->tid;
    machine->vm = hotspot_vm_open(machine->process, &library->exports, library->bias);
    if (machine->vm && !hotspot_vm_has_started(machine->vm))
        hotspot_vm_close(TAKE(machine->vm));
    return machine;
}

void java_machine_destroy(struct java_machine *machine)
{
    if (!machine)
        return;
    hotspot_thread_table_clear(&machine->threads);
    hotspot_vm_close(machine->vm);
    machine->process->target->close_process(machine->process);
    free(machine);
}

void java_machine_refresh(struct java_machine *machine)
{
    machine->heap = hotspot_heap_state_now(machine->vm);
    hotspot_memory_refresh(machine->vm->memory);
}

bool java_machine_heap_is_unmoved(const struct java_machine *machine)
{
    struct hotspot_heap_state now = hotspot_heap_state_now(machine->vm);
    return !machine->heap.is_collecting && !now.is_collecting && now.collections == machine->heap.collections;
}

struct java_machine *java_machine_of(struct dump_context *context, const struct dump_thread *thread)
{
    const struct session *session = context->diagnosis->session;
    const struct loaded_vm *library =
        thread->sampled ? &session->processes[thread->sampled->process].vm : NULL;
    if (!library || !library->bias)
        return NULL;
    struct dump_process *process = dump_process_get(context, thread->pid);
    struct java_machine *machine = process->java =
        process->java ?: open_machine(context->target, thread, library);
    machine->process->tid = thread->tid; /* the one that opened it may have ended */
    struct cache_key key = {"Java threads", (uint64_t)thread->pid, 0};
    if (machine->vm && !cache_find(context, key)) {
        java_machine_refresh(machine);
        hotspot_thread_table_read(&machine->threads, machine->vm);
        cache_store(context, key, "", 1);
    }
    return machine->vm ? machine : NULL;
}

uint64_t java_thread_of(struct dump_context *context, const struct java_machine *machine,
                        const struct dump_thread *thread)
{
    unsigned depth = dump_process_get(context, thread->pid)->namespace_depth;
    pid_t inner_tid = depth ? live_thread_id(context, thread->pid, thread->tid, depth) : thread->tid;
    return hotspot_thread_map_find(&machine->threads.tids, (uint64_t)inner_tid);
}

pid_t java_thread_id(struct dump_context *context, const struct java_machine *machine, uint64_t java_thread)
{
    pid_t inner_tid = hotspot_thread_id(machine->vm, java_thread);
    return java_thread && hotspot_thread_map_find(&machine->threads.tids, (uint64_t)inner_tid) == java_thread
               ? thread_by_inner_id(context, machine->process->pid, inner_tid)
               : 0;
}
