#include "diagnose/arch.h"

#include "base/compat.h"
#include "base/memory.h"

#include <linux/futex.h>
#include <string.h>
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
    CALL(stat, WAIT_IO, SUBJECT_PATH),
    CALL(lstat, WAIT_IO, SUBJECT_PATH),
    CALL(statfs, WAIT_IO, SUBJECT_PATH),
    CALL(access, WAIT_IO, SUBJECT_PATH),
    CALL(readlink, WAIT_IO, SUBJECT_PATH),
    CALL(unlink, WAIT_IO, SUBJECT_PATH),
    CALL(rename, WAIT_IO, SUBJECT_PATH),
    CALL(mkdir, WAIT_IO, SUBJECT_PATH),
    CALL(rmdir, WAIT_IO, SUBJECT_PATH),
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
    CALL(open, WAIT_OPEN, SUBJECT_PATH),
    CALL(creat, WAIT_OPEN, SUBJECT_PATH),
    CALL(openat, WAIT_OPEN, SUBJECT_PATH_AT),
    CALL(openat2, WAIT_OPEN, SUBJECT_PATH_AT),
    CALL(flock, WAIT_FILE_LOCK, SUBJECT_FD),
    CALL(fcntl, WAIT_FILE_LOCK, SUBJECT_FD),
    CALL(poll, WAIT_POLL, SUBJECT_POLL_ARRAY),
    CALL(ppoll, WAIT_POLL, SUBJECT_POLL_ARRAY),
    CALL(select, WAIT_POLL, SUBJECT_FD_SETS),
    CALL(pselect6, WAIT_POLL, SUBJECT_FD_SETS),
    CALL(epoll_wait, WAIT_POLL, SUBJECT_EPOLL),
    CALL(epoll_pwait, WAIT_POLL, SUBJECT_EPOLL),
    CALL(epoll_pwait2, WAIT_POLL, SUBJECT_EPOLL),
    CALL(io_uring_enter, WAIT_POLL, SUBJECT_NONE),
    CALL(nanosleep, WAIT_SLEEP, SUBJECT_NONE),
    CALL(clock_nanosleep, WAIT_SLEEP, SUBJECT_NONE),
    CALL(pause, WAIT_SIGNAL, SUBJECT_NONE),
    CALL(rt_sigsuspend, WAIT_SIGNAL, SUBJECT_NONE),
    CALL(rt_sigtimedwait, WAIT_SIGNAL, SUBJECT_NONE),
    CALL(semop, WAIT_SEMAPHORE, SUBJECT_NONE),
    CALL(semtimedop, WAIT_SEMAPHORE, SUBJECT_NONE),
    CALL(futex, WAIT_FUTEX, SUBJECT_NONE),
    CALL(futex_waitv, WAIT_FUTEX, SUBJECT_NONE),
    CALL(wait4, WAIT_CHILD, SUBJECT_NONE),
    CALL(waitid, WAIT_CHILD, SUBJECT_NONE),
    CALL(vfork, WAIT_CHILD, SUBJECT_NONE),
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
    CALL(fork, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(exit, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(exit_group, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(mount, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(umount2, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(ptrace, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(sched_yield, WAIT_SYSCALL, SUBJECT_NONE),
    CALL(restart_syscall, WAIT_SYSCALL, SUBJECT_NONE),
};

struct call_info arch_call_info(int64_t number)
{
    if (number >= 0 && (size_t)number < COUNT_OF(calls) && calls[number].name)
        return calls[number];
    return (struct call_info){.kind = number == NO_SYSCALL ? WAIT_PAGE_FAULT : WAIT_SYSCALL};
}

struct glibc_mutex {
    uint32_t word, recursions, owner, users, kind, spins;
    uint64_t previous, next;
};

enum {
    GLIBC_RECURSIVE = 1,
    GLIBC_TYPE = 3,
    GLIBC_ROBUST = 0x10,
    GLIBC_INHERITS = 0x20,
    GLIBC_SHARED = 0x80,
    GLIBC_KNOWN_BITS = 0x3f3,
};

struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, unused[2], writer, shared;
};

/* Up to glibc 2.24. */
struct old_glibc_rwlock {
    uint32_t guard, readers, readers_futex, writers_futex, waiting_readers, waiting_writers, writer, shared;
};

enum { GLIBC_WRITE_HELD = 3, GLIBC_WRITE_PHASE = 1, GLIBC_READERS_GIVE_WAY = 6, GLIBC_READER_SHIFT = 3 };

struct musl_mutex {
    uint32_t type, word, waiters;
};

enum { MUSL_TYPE = 0xf, MUSL_SHARED = 0x80 };

static void copy_from(const struct futex_scene *scene, size_t bytes_before, void *copy, size_t size)
{
    memcpy(copy, scene->bytes + BEFORE_FUTEX - bytes_before, size);
}

static bool is_glibc_mutex(const struct glibc_mutex *mutex)
{
    bool counts = mutex->kind == GLIBC_RECURSIVE || mutex->kind > GLIBC_TYPE;
    return !(mutex->kind & ~(uint32_t)GLIBC_KNOWN_BITS) && (counts || mutex->recursions == 0) &&
           (mutex->kind & GLIBC_ROBUST || (mutex->previous == 0 && mutex->next == 0)) &&
           mutex->users < LARGEST_TID;
}

bool arch_read_glibc_mutex(const struct futex_scene *scene, struct lock_reading *lock)
{
    struct glibc_mutex mutex;
    copy_from(scene, 0, &mutex, sizeof mutex);
    bool word_is_owner = mutex.kind & (GLIBC_ROBUST | GLIBC_INHERITS);
    uint32_t owner = word_is_owner ? mutex.word & FUTEX_TID_MASK : mutex.owner;
    if (!is_glibc_mutex(&mutex) || owner > LARGEST_TID ||
        (futex_holds_thread_id(scene->value) && !word_is_owner))
        return false;
    bool is_held = word_is_owner || (mutex.word != 0 && mutex.users != 0);
    *lock = (struct lock_reading){.address = scene->address,
                                  .inner_tid = is_held ? (pid_t)owner : 0,
                                  .shared = mutex.kind & GLIBC_SHARED};
    return true;
}

pid_t arch_glibc_contended_pi_holder(const unsigned char bytes[GLIBC_MUTEX_SIZE])
{
    struct glibc_mutex mutex;
    memcpy(&mutex, bytes, sizeof mutex);
    bool matches = mutex.kind & GLIBC_INHERITS && futex_holds_thread_id(mutex.word) &&
                   (mutex.word & FUTEX_TID_MASK) == mutex.owner && is_glibc_mutex(&mutex);
    return matches ? (pid_t)mutex.owner : 0;
}

/* The lock is aligned to 8 bytes. Readers that give way to writers wait on the count of readers itself. */
static size_t rwlock_futex_offset(const struct futex_scene *scene)
{
    if (scene->address % 8 != 0)
        return offsetof(struct glibc_rwlock, writers_futex);
    bool gives_way = scene->value % (1 << GLIBC_READER_SHIFT) == GLIBC_READERS_GIVE_WAY;
    return gives_way ? 0 : offsetof(struct glibc_rwlock, phase_futex);
}

/* It counts its waiters in the words that the newer layout leaves 0. */
static bool read_old_glibc_rwlock(const struct futex_scene *scene, struct lock_reading *lock)
{
    struct old_glibc_rwlock rwlock;
    bool writes = scene->address % 8 != 0;
    size_t offset = writes ? offsetof(struct old_glibc_rwlock, writers_futex)
                           : offsetof(struct old_glibc_rwlock, readers_futex);
    copy_from(scene, offset, &rwlock, sizeof rwlock);
    uint32_t waiters = writes ? rwlock.waiting_writers : rwlock.waiting_readers;
    if (waiters == 0 || waiters > LARGEST_TID || rwlock.guard > 2 || rwlock.writer > LARGEST_TID ||
        (rwlock.writer && rwlock.readers) || rwlock.shared & ~(uint32_t)GLIBC_SHARED)
        return false;
    *lock = (struct lock_reading){.address = scene->address - offset,
                                  .inner_tid = (pid_t)rwlock.writer,
                                  .readers = rwlock.readers,
                                  .shared = rwlock.shared};
    return true;
}

bool arch_read_glibc_rwlock(const struct futex_scene *scene, struct lock_reading *lock)
{
    struct glibc_rwlock rwlock;
    size_t offset = rwlock_futex_offset(scene);
    copy_from(scene, offset, &rwlock, sizeof rwlock);
    if (rwlock.writers > LARGEST_TID || rwlock.unused[0] || rwlock.unused[1] || rwlock.shared > 1 ||
        rwlock.writer > LARGEST_TID)
        return read_old_glibc_rwlock(scene, lock);
    bool write_held = (rwlock.readers & GLIBC_WRITE_HELD) == GLIBC_WRITE_HELD;
    *lock = (struct lock_reading){
        .address = scene->address - offset,
        .inner_tid = write_held ? (pid_t)rwlock.writer : 0,
        .readers = rwlock.readers & GLIBC_WRITE_PHASE ? 0 : rwlock.readers >> GLIBC_READER_SHIFT,
        .shared = rwlock.shared,
    };
    return true;
}

bool arch_read_musl_mutex(const struct futex_scene *scene, struct lock_reading *lock)
{
    struct musl_mutex mutex;
    size_t offset = offsetof(struct musl_mutex, word);
    copy_from(scene, offset, &mutex, sizeof mutex);
    uint32_t owner = mutex.type & MUSL_TYPE ? mutex.word & FUTEX_TID_MASK : 0;
    if (scene->address % 8 != offset || mutex.type & ~(uint32_t)(MUSL_TYPE | MUSL_SHARED) ||
        owner > LARGEST_TID)
        return false;
    *lock = (struct lock_reading){
        .address = scene->address - offset, .inner_tid = (pid_t)owner, .shared = mutex.type & MUSL_SHARED};
    return true;
}

bool arch_read_musl_join(const struct futex_scene *scene, struct lock_reading *lock)
{
    enum { SELF_BEFORE = 56, TID_BEFORE = 8 };
    uint64_t self;
    *lock = (struct lock_reading){0};
    copy_from(scene, SELF_BEFORE, &self, sizeof self);
    copy_from(scene, TID_BEFORE, &lock->inner_tid, sizeof lock->inner_tid);
    return self == scene->address - SELF_BEFORE;
}

/* Which field a joiner waits on depends on the version. The descriptor begins with two pointers to itself. */
pid_t arch_glibc_thread_around(const unsigned char bytes[GLIBC_THREAD_REACH], uint64_t address)
{
    enum { ALIGNMENT = 64, TID_OFFSET = 0x2d0 };
    uint64_t first = address + sizeof(pid_t) - GLIBC_THREAD_REACH, head[3];
    for (uint64_t start = (address - TID_OFFSET) & -(uint64_t)ALIGNMENT; start >= first; start -= ALIGNMENT) {
        memcpy(head, bytes + (start - first), sizeof head);
        if (head[0] == start && head[2] == start) {
            pid_t tid;
            memcpy(&tid, bytes + (start - first) + TID_OFFSET, sizeof tid);
            return MAX(tid, 0);
        }
    }
    return 0;
}
