#include "diagnose/syscall_table.h"

#include "arch/syscall.h"
#include "base/compat.h"
#include "base/memory.h"

#include <sys/syscall.h>

#define CALL(name, kind, subject) [SYS_##name] = {#name, kind, subject}

static const struct call_info calls[] = {
    CALL(read, WAIT_READ, SUBJECT_FD),
    CALL(readv, WAIT_READ, SUBJECT_FD),
    CALL(pread64, WAIT_READ, SUBJECT_FD),
    CALL(preadv, WAIT_READ, SUBJECT_FD),
    CALL(preadv2, WAIT_READ, SUBJECT_FD),
    CALL(recvfrom, WAIT_READ, SUBJECT_FD),
    CALL(recvmsg, WAIT_READ, SUBJECT_FD),
    CALL(recvmmsg, WAIT_READ, SUBJECT_FD),
    CALL(mq_timedreceive, WAIT_READ, SUBJECT_FD),
    CALL(write, WAIT_WRITE, SUBJECT_FD),
    CALL(writev, WAIT_WRITE, SUBJECT_FD),
    CALL(pwrite64, WAIT_WRITE, SUBJECT_FD),
    CALL(pwritev, WAIT_WRITE, SUBJECT_FD),
    CALL(pwritev2, WAIT_WRITE, SUBJECT_FD),
    CALL(sendto, WAIT_WRITE, SUBJECT_FD),
    CALL(sendmsg, WAIT_WRITE, SUBJECT_FD),
    CALL(sendmmsg, WAIT_WRITE, SUBJECT_FD),
    CALL(sendfile, WAIT_WRITE, SUBJECT_FD),
    CALL(mq_timedsend, WAIT_WRITE, SUBJECT_FD),
    CALL(accept, WAIT_ACCEPT, SUBJECT_FD),
    CALL(accept4, WAIT_ACCEPT, SUBJECT_FD),
    CALL(connect, WAIT_CONNECT, SUBJECT_FD),
    CALL(splice, WAIT_IO, SUBJECT_FD),
    CALL(tee, WAIT_IO, SUBJECT_FD),
    CALL(vmsplice, WAIT_IO, SUBJECT_FD),
    CALL(copy_file_range, WAIT_IO, SUBJECT_FD),
    CALL(ioctl, WAIT_IO, SUBJECT_FD),
    CALL(close, WAIT_IO, SUBJECT_FD),
    CALL(fsync, WAIT_IO, SUBJECT_FD),
    CALL(fdatasync, WAIT_IO, SUBJECT_FD),
    CALL(syncfs, WAIT_IO, SUBJECT_FD),
    CALL(sync_file_range, WAIT_IO, SUBJECT_FD),
    CALL(fallocate, WAIT_IO, SUBJECT_FD),
    CALL(ftruncate, WAIT_IO, SUBJECT_FD),
    CALL(fstat, WAIT_IO, SUBJECT_FD),
    CALL(fstatfs, WAIT_IO, SUBJECT_FD),
    CALL(getdents64, WAIT_IO, SUBJECT_FD),
    CALL(statfs, WAIT_IO, SUBJECT_PATH),
    CALL(truncate, WAIT_IO, SUBJECT_PATH),
    CALL(chdir, WAIT_IO, SUBJECT_PATH),
    CALL(execve, WAIT_IO, SUBJECT_PATH),
    CALL(newfstatat, WAIT_IO, SUBJECT_PATH_AT),
    CALL(statx, WAIT_IO, SUBJECT_PATH_AT),
    CALL(faccessat, WAIT_IO, SUBJECT_PATH_AT),
    CALL(readlinkat, WAIT_IO, SUBJECT_PATH_AT),
    CALL(unlinkat, WAIT_IO, SUBJECT_PATH_AT),
    CALL(renameat, WAIT_IO, SUBJECT_PATH_AT),
    CALL(renameat2, WAIT_IO, SUBJECT_PATH_AT),
    CALL(mkdirat, WAIT_IO, SUBJECT_PATH_AT),
    CALL(sync, WAIT_IO, SUBJECT_NONE),
    CALL(msync, WAIT_IO, SUBJECT_NONE),
    CALL(msgrcv, WAIT_IO, SUBJECT_NONE),
    CALL(msgsnd, WAIT_IO, SUBJECT_NONE),
    CALL(io_getevents, WAIT_IO, SUBJECT_NONE),
    CALL(io_pgetevents, WAIT_IO, SUBJECT_NONE),
    CALL(io_submit, WAIT_IO, SUBJECT_NONE),
    CALL(getrandom, WAIT_IO, SUBJECT_NONE),
    CALL(openat, WAIT_OPEN, SUBJECT_PATH_AT),
    CALL(openat2, WAIT_OPEN, SUBJECT_PATH_AT),
    CALL(flock, WAIT_FILE_LOCK, SUBJECT_FD),
    CALL(fcntl, WAIT_FILE_LOCK, SUBJECT_FD),
    CALL(ppoll, WAIT_POLL, SUBJECT_POLL_ARRAY),
    CALL(pselect6, WAIT_POLL, SUBJECT_FD_SETS),
    CALL(epoll_pwait, WAIT_POLL, SUBJECT_EPOLL),
    CALL(epoll_pwait2, WAIT_POLL, SUBJECT_EPOLL),
    CALL(io_uring_enter, WAIT_POLL, SUBJECT_NONE),
    CALL(nanosleep, WAIT_SLEEP, SUBJECT_NONE),
    CALL(clock_nanosleep, WAIT_SLEEP, SUBJECT_NONE),
    CALL(rt_sigsuspend, WAIT_SIGNAL, SUBJECT_NONE),
    CALL(rt_sigtimedwait, WAIT_SIGNAL, SUBJECT_NONE),
    CALL(semop, WAIT_SEMAPHORE, SUBJECT_NONE),
    CALL(semtimedop, WAIT_SEMAPHORE, SUBJECT_NONE),
    CALL(futex, WAIT_FUTEX, SUBJECT_NONE),
    CALL(futex_waitv, WAIT_FUTEX, SUBJECT_NONE),
    CALL(wait4, WAIT_CHILD, SUBJECT_NONE),
    CALL(waitid, WAIT_CHILD, SUBJECT_NONE),
    CALL(clone, WAIT_CHILD, SUBJECT_NONE),
    CALL(clone3, WAIT_CHILD, SUBJECT_NONE),
    CALL(mmap, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(munmap, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(mremap, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(mprotect, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(madvise, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(brk, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(mlock, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(mlockall, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(exit, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(exit_group, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(mount, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(umount2, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(ptrace, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(sched_yield, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(restart_syscall, WAIT_SYSCALL, SUBJECT_NONE),
};

struct call_info syscall_info(int64_t number)
{
    const struct legacy_syscall *legacy = arch_legacy_syscall(number);
    if (legacy) {
        struct call_info info = legacy->successor == NO_SYSCALL ? (struct call_info){.kind = WAIT_SYSCALL}
                                                                : syscall_info(legacy->successor);
        return (struct call_info){legacy->name, info.kind,
                                  info.subject == SUBJECT_PATH_AT ? SUBJECT_PATH : info.subject};
    }
    if (number >= 0 && (size_t)number < COUNT_OF(calls) && calls[number].name)
        return calls[number];
    return (struct call_info){.kind = number == NO_SYSCALL ? WAIT_PAGE_FAULT : WAIT_SYSCALL};
}
