#include "arch/syscall.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

const struct legacy_syscall *arch_legacy_syscall(UNUSED int64_t number)
{
    return NULL;
}

/* No descriptors, and no timeout. */
bool arch_stands_for_pause(const struct syscall_entry *call)
{
    return call->number == SYS_ppoll && call->arguments[1] == 0 && call->arguments[2] == 0;
}

/* The frame record that an exception leaves has the interrupted pc. These are the entries from the kernel's
 * own code, since Linux 5.14 and before. */
bool arch_is_kernel_interrupt_entry(const char *function)
{
    static const char *const entries[] = {"el1h_64_irq", "el1h_64_fiq", "el1h_64_sync", "el1_irq",
                                          "el1_sync"};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (strcmp(function, entries[i]) == 0)
            return true;
    return false;
}

bool arch_is_kernel_entry_function(const char *function)
{
    static const char *const starts[] = {
        "el0_svc", "el0_sync", "el0t_64_sync", "do_el0_svc", "invoke_syscall", "__switch_to", NULL};
    return text_starts_with_any(function, starts);
}
