#include "diagnose/go/walker.h"

#include "arch/instruction.h"
#include "arch/registers.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/runtime.h"
#include "sampler/unwind_worker.h"

struct go_walker {
    const struct go_process *process;
    struct rule_service *rules;
    struct unwinder *unwinder;
    struct address_space *space;
};

/* No module is closed, so each comes once, in the order of the ids. */
static void on_module_found(void *context, uint32_t module, const struct module_file *file)
{
    (void)module;
    struct diagnosis *diagnosis = context;
    struct go_program *program = &diagnosis->go.programs[diagnosis->go.count - 1];
    *APPEND(program->modules, program->module_count) =
        (struct session_module){file->kind, text_copy(file->path),
                                .symbols = symbols_create(file, session_search(diagnosis->session))};
}

static void on_module_loaded(void *context, uint32_t process, const struct module_load *load)
{
    (void)context, (void)process, (void)load;
}

struct go_walker *go_walker_create(struct dump_context *context, const struct go_process *process)
{
    struct go_walker *walker = NEW(struct go_walker);
    walker->process = process;
    walker->rules = unwind_workers_create(NULL);
    walker->unwinder = unwinder_create(&(struct unwind_host){
        context->target, on_module_found, on_module_loaded, context->diagnosis, .rules = walker->rules});
    walker->space = address_space_create(walker->unwinder, process->pid, 0);
    return walker;
}

void go_walker_destroy(struct go_walker *walker)
{
    address_space_destroy(walker->space);
    unwinder_destroy(walker->unwinder);
    unwind_workers_destroy(walker->rules);
    free(walker);
}

static struct snapshot snapshot_at(uint64_t pc, uint64_t sp)
{
    struct blocked_at at = {.call.number = NO_SYSCALL, .sp = sp, .pc = pc};
    return (struct snapshot){.registers = arch_blocked_registers(&at)};
}

/* The saved pc is a return address, unless it begins a function: in a goroutine that has yet to start, and up
 * to Go 1.20 in one whose thread is on the system stack. */
static struct snapshot snapshot_of(const struct go_walker *walker, const struct goroutine *goroutine)
{
    uint64_t pc = goroutine->pc;
    bool is_entry = pc == goroutine->start_pc || go_begins_function(walker->process, pc);
    struct snapshot snapshot = snapshot_at(pc - !is_entry, goroutine->sp);
    if (HAS_LINK_REGISTER && goroutine->link) {
        snapshot.registers.by_dwarf_number[RETURN_ADDRESS_COLUMN] = goroutine->link;
        snapshot.registers.known |= UINT64_C(1) << RETURN_ADDRESS_COLUMN;
    }
    return snapshot;
}

struct walk go_walk_copy(struct go_walker *walker, const struct goroutine *goroutine, struct bytes stack)
{
    struct snapshot snapshot = snapshot_of(walker, goroutine);
    snapshot.copies = &(struct memory_copy){goroutine->sp, stack.size, (unsigned char *)stack.at};
    snapshot.copy_count = 1;
    /* A cached walk makes no system call. It needs no confirming, since Go never unloads code. */
    struct walk walk = unwind_cached(walker->space, walker->process->tid, &snapshot, WALK_SNAPSHOT);
    if (walk.end != WALK_NOT_CACHED)
        return walk;
    unwind_stack(walker->space, walker->process->tid, &snapshot, WALK_RESTING);
    return unwind_cached(walker->space, walker->process->tid, &snapshot, WALK_SNAPSHOT);
}

struct walk go_walk_in_place(struct go_walker *walker, const struct goroutine *goroutine)
{
    struct snapshot snapshot = snapshot_of(walker, goroutine);
    return unwind_stack(walker->space, walker->process->tid, &snapshot, WALK_RESTING);
}

bool go_walker_locate(struct go_walker *walker, uint64_t address, struct frame *frame)
{
    struct snapshot snapshot = snapshot_at(address, 0);
    struct walk walk = unwind_cached(walker->space, walker->process->tid, &snapshot, WALK_SNAPSHOT);
    if (walk.depth == 0 || walk.frames->kind != FRAME_GO)
        walk = unwind_stack(walker->space, walker->process->tid, &snapshot, WALK_RESTING);
    if (walk.depth == 0 || walk.frames->kind != FRAME_GO)
        return false;
    *frame = walk.frames[0];
    return true;
}
