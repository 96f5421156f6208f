#include "arch/syscall.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

#define LEGACY(name, successor) [SYS_##name] = {#name, successor}

static const struct legacy_syscall legacy_syscalls[] = {
    LEGACY(stat, SYS_newfstatat),
    LEGACY(lstat, SYS_newfstatat),
    LEGACY(access, SYS_faccessat),
    LEGACY(readlink, SYS_readlinkat),
    LEGACY(unlink, SYS_unlinkat),
    LEGACY(rename, SYS_renameat),
    LEGACY(mkdir, SYS_mkdirat),
    LEGACY(rmdir, SYS_unlinkat),
    LEGACY(open, SYS_openat),
    LEGACY(creat, SYS_openat),
    LEGACY(poll, SYS_ppoll),
    LEGACY(select, SYS_pselect6),
    LEGACY(epoll_wait, SYS_epoll_pwait),
    LEGACY(pause, SYS_rt_sigsuspend),
    LEGACY(vfork, SYS_clone),
    LEGACY(fork, NO_SYSCALL),
};

const struct legacy_syscall *arch_legacy_syscall(int64_t number)
{
    bool listed = (uint64_t)number < COUNT_OF(legacy_syscalls) && legacy_syscalls[number].name;
    return listed ? &legacy_syscalls[number] : NULL;
}

bool arch_stands_for_pause(UNUSED const struct syscall_entry *call)
{
    return false;
}

bool arch_is_kernel_interrupt_entry(const char *function)
{
    /* The last two are those of kernels before 5.8. */
    return text_starts_with(function, "asm_") || text_ends_with(function, "_interrupt") ||
           strcmp(function, "ret_from_intr") == 0;
}

bool arch_is_kernel_entry_function(const char *function)
{
    return text_starts_with(function, "entry_SYSCALL") || text_starts_with(function, "do_syscall_") ||
           strstr(function, "_sys_call");
}
