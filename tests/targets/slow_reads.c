/* Preloaded into stakeout. Each read of memory through the thread SLOW_TID sleeps first, as for a page: too
 * long for a copy during a stop, but not for the main loop. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t process_vm_readv(pid_t tid, const void *local, unsigned long local_count, const void *remote,
                         unsigned long remote_count, unsigned long flags)
{
    if (tid == atoi(getenv("SLOW_TID")))
        usleep(2000);
    return syscall(SYS_process_vm_readv, tid, local, local_count, remote, remote_count, flags);
}
