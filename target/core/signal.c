/* What the registers of the thread that took a core's signal, and the mappings, tell of its cause. */
#include "target/core/core.h"

#include "base/memory.h"

static bool is_code(const struct core *core, uint64_t address)
{
    const struct listed_mapping *mapping = mapping_table_find(&core->mappings, address);
    return mapping && mapping->executable;
}

/* The lowest address of the stack that sp is in, or has left at its end. */
static uint64_t stack_end_near(const struct core *core, uint64_t sp)
{
    size_t i = COUNT_LEADING(k, core->segment_count, core->segments[k].end <= sp);
    while (i < core->segment_count && !(core->segments[i].flags & PF_W))
        i++;
    return i < core->segment_count ? core->segments[i].start : 0;
}

/* Where the kernel finds no room for a handler's frame, it sends a new SIGSEGV, which has no address. */
static bool overflows_stack(const struct core *core, const struct core_signal *signal, uint64_t sp)
{
    uint64_t lowest_used = sp - STORE_BELOW_SP_BYTES;
    uint64_t address = signal->code == SI_KERNEL ? lowest_used : signal->address;
    return signal->number == SIGSEGV && signal->code > 0 && address >= lowest_used &&
           address < stack_end_near(core, sp);
}

/* raise() may block signals around its call. Inside a handler the signal is blocked anyway, and arrives once
 * that has returned: for one of abort(), to the end of its first call. */
static bool is_leaving_raise(struct ptrace_registers state)
{
    struct registers registers = arch_registers(&state);
    int64_t call = arch_returning_from(&state).number;
    if (call == NO_SYSCALL)
        return arch_entered_by_call(&registers, (struct bytes){0});
    return call == SYS_tgkill || call == SYS_tkill || call == SYS_rt_sigprocmask;
}

void core_examine_signal(struct core *core)
{
    struct core_signal *signal = &core->facts.signal;
    struct registers registers = arch_registers(&core->threads->state);
    if (!signal->has_details)
        return;
    signal->is_outside_code =
        signal->address == registers.pc && !is_code(core, registers.pc) && !core->facts.lacks_file_list;
    signal->overflows_stack = overflows_stack(core, signal, registers.sp);
}

void core_target_examine_raise(struct target *target)
{
    struct core *core = (struct core *)target;
    struct core_signal *signal = &core->facts.signal;
    signal->is_leaving_raise =
        signal->has_details && is_leaving_raise(core_thread_state(core, core->threads));
}
