#include "sampler/virtual_machines.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/timed_task.h"
#include "sampler/thread_identity.h"
#include "sampler/unwind_worker.h"

/* A library that has just been mapped is ready within moments, and one of another version never. */
#define FIRST_PAUSE_NS NS_PER_MS
#define LAST_PAUSE_NS (10 * NS_PER_S)

static void note_library(void *context, const struct map_entry *entry)
{
    struct vm_library *library = context;
    if (!library->address && runtime_of_vm_library(entry->path, &library->runtime))
        library->address = entry->start;
}

/* Whether that has taken a walker away. */
static bool search_libraries(struct sampled_process *process)
{
    struct vm_library found = {.listed_ns = address_space_listed_ns(process->space),
                               .exec_count = address_space_exec_count(process->space)};
    if (found.listed_ns == process->vm.listed_ns)
        return false;
    process->vm.listed_ns = found.listed_ns;
    address_space_visit_libraries(process->space, note_library, &found);
    if (found.address == process->vm.address && found.exec_count == process->vm.exec_count)
        return false;
    process->vm = found;
    bool had_walker = address_space_vm(process->space);
    address_space_set_vm(process->space, NULL);
    return had_walker;
}

static struct frame list_function(const struct vm_host *host, enum module_kind kind, const char *package,
                                  struct symbol_function function)
{
    return listed_function_frame(host->functions, host->owner, kind, package, function);
}

static bool open_walker(struct virtual_machines *machines, struct sampled_thread *thread)
{
    struct sampled_process *process = thread->process;
    struct vm_library *library = &process->vm;
    library->pause_ns = MIN(MAX(2 * library->pause_ns, FIRST_PAUSE_NS), LAST_PAUSE_NS);
    library->due_ns = monotonic_ns() + library->pause_ns;
    uint32_t module = address_space_module_at(process->space, thread->files.tid, library->address);
    struct module_load load;
    struct vm_exports exports;
    int fd = address_space_module_file(process->space, module, &load);
    if (fd < 0 || !unwind_workers_ask_vm_exports(machines->rules, module, fd, library->runtime, &exports))
        return false;
    struct vm_host host = {address_space_process(process->space), list_function, machines->functions,
                           process};
    address_space_set_vm(process->space, runtime_open_walker(library->runtime, &host, &exports, load.bias));
    if (!address_space_vm(process->space))
        return false;
    struct wire_vm message = {process->id, {exports, load.bias}};
    CHANNEL_ADD(machines->channel, WIRE_VM, message);
    return true;
}

static bool has_generated_frame(const struct walk *walk)
{
    for (size_t i = 0; i < walk->depth; i++)
        if (walk->frames[i].kind == FRAME_GENERATED)
            return true;
    return false;
}

bool virtual_machines_update(struct virtual_machines *machines, struct sampled_thread *thread,
                             const struct walk *walk)
{
    struct sampled_process *process = thread->process;
    bool has_lost_walker = search_libraries(process);
    if (!process->vm.address || address_space_vm(process->space))
        return has_lost_walker;
    /* Once it runs generated code, it is as ready as it will ever be. */
    bool has_just_run = !process->vm.has_run && has_generated_frame(walk);
    if (!has_just_run && monotonic_ns() < process->vm.due_ns)
        return has_lost_walker;
    uint64_t failures = timed_task_failures();
    if (open_walker(machines, thread))
        return true;
    /* A read that has timed out says nothing of the version. */
    process->vm.has_run |= has_just_run && timed_task_failures() == failures;
    machines->gaps |= process->vm.has_run ? GAP_JAVA_VERSION : 0;
    return has_lost_walker;
}

void virtual_machines_name_thread(struct virtual_machines *machines, struct sampled_thread *thread)
{
    struct vm_walker *walker = address_space_vm(thread->process->space);
    if (!walker || !runtime_name_is_due(&thread->runtime_name))
        return;
    SCOPED(free_memory)
    char *name = walker->thread_name(walker, thread->files.tid, thread->counters.stat.name,
                                     *thread->runtime_name.text, THREAD_NAME_SIZE);
    if (runtime_name_set(&thread->runtime_name, name ?: ""))
        names_send_thread(machines->channel, thread, 0);
}
