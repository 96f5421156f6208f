/* What the headers of a supported system may lack: those of Linux 4.18, glibc 2.28 and musl.
 *
 * A definition here lets the code compile. Whether the running kernel has the feature shows at run time. */
#pragma once

#include <errno.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* From 424 on, a system call has one number on every architecture that we run on. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

#ifndef CAP_PERFMON
#define CAP_PERFMON 38
#endif
#ifndef FUTEX_LOCK_PI2
#define FUTEX_LOCK_PI2 13
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
/* An enumerator in glibc, so its absence cannot be tested. */
#undef P_PIDFD
#define P_PIDFD 3
#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

#if __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#else
struct open_how {
    uint64_t flags, mode, resolve;
};
enum { RESOLVE_NO_MAGICLINKS = 0x02, RESOLVE_IN_ROOT = 0x10 };
#endif

/* PROCMAP_QUERY of Linux 6.11, under names that cannot clash with those in <linux/fs.h>. */
struct map_query {
    uint64_t size, query_flags, query_address;
    uint64_t start, end, flags, page_size, file_offset, inode;
    uint32_t device_major, device_minor, name_size, build_id_size;
    uint64_t name_address, build_id_address;
};
#define MAP_QUERY _IOWR('f', 17, struct map_query)
enum { MAP_QUERY_EXECUTABLE = 4, MAP_QUERY_SHARED = 8 };

/* Linux 4.18 has no <linux/io_uring.h>. */
#ifndef IORING_ENTER_GETEVENTS
#define IORING_ENTER_GETEVENTS (1U << 0)
#endif
#ifndef IORING_ENTER_EXT_ARG
#define IORING_ENTER_EXT_ARG (1U << 3)
#endif
#ifndef IORING_ENTER_REGISTERED_RING
#define IORING_ENTER_REGISTERED_RING (1U << 4)
#endif
#ifndef IORING_ENTER_ABS_TIMER
#define IORING_ENTER_ABS_TIMER (1U << 5)
#endif

/* glibc has these two wrappers from 2.30. */
#define gettid() ((pid_t)syscall(SYS_gettid))
#define tgkill(pid, tid, signal) syscall(SYS_tgkill, pid, tid, signal)

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

/* The rest is for musl. */
#ifndef STATX_TYPE
#include <linux/stat.h>
#define statx(folder, path, flags, mask, status) syscall(SYS_statx, folder, path, flags, mask, status)
#endif
#ifndef RWF_NOWAIT
#define RWF_NOWAIT 0x08
#endif
#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE (1 << 0)
#endif
#ifndef __GLIBC__
#define renameat2(from_folder, from, to_folder, to, flags) \
    syscall(SYS_renameat2, from_folder, from, to_folder, to, flags)
#endif
#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                  \
    ({                                                            \
        long retried_result;                                      \
        while ((retried_result = (call)) == -1 && errno == EINTR) \
            continue;                                             \
        retried_result;                                           \
    })
#endif
#ifndef W_EXITCODE
#define W_EXITCODE(status, signal) ((status) << 8 | (signal))
#endif
#ifndef ACCESSPERMS
#define ACCESSPERMS (S_IRWXU | S_IRWXG | S_IRWXO)
#endif
#ifndef S_BLKSIZE
#define S_BLKSIZE 512
#endif
