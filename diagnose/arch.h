/* What diagnose/ must know of the processor's system calls and of libc's layouts on it. */
#pragma once

#include "diagnose/wait_kind.h"

/* Which argument of a system call says what it waits for. */
enum call_subject {
    SUBJECT_NONE,
    SUBJECT_FD,         /* the first is a descriptor */
    SUBJECT_PATH,       /* the first is a path */
    SUBJECT_PATH_AT,    /* the second is */
    SUBJECT_POLL_ARRAY, /* as poll() takes it */
    SUBJECT_FD_SETS,    /* as select() takes them */
    SUBJECT_EPOLL,
};

struct call_info {
    const char *name; /* NULL for a call that is not known to block */
    enum wait_kind kind;
    enum call_subject subject;
};

struct call_info arch_call_info(int64_t number);

/* The readers of locks below are pure. They are given a copy of the memory around a futex word, in which what
 * could not be read is zero, and return false where that does not look like their kind of lock. */
enum { BEFORE_FUTEX = 56, AFTER_FUTEX = 48 };

struct futex_scene {
    uint64_t address;
    uint32_t operation, value;
    unsigned char bytes[BEFORE_FUTEX + AFTER_FUTEX];
};

struct lock_reading {
    uint64_t address; /* where the lock begins */
    pid_t inner_tid;  /* the holder, in its own PID namespace; or 0 */
    unsigned readers;
    bool shared; /* perhaps with other processes */
};

bool arch_read_glibc_mutex(const struct futex_scene *scene, struct lock_reading *lock);
bool arch_read_glibc_rwlock(const struct futex_scene *scene, struct lock_reading *lock);
bool arch_read_musl_mutex(const struct futex_scene *scene, struct lock_reading *lock);
bool arch_read_musl_join(const struct futex_scene *scene, struct lock_reading *lock);

/* Given the bytes that end with the futex word at `address`: the thread in whose glibc descriptor it lies, or
 * 0. */
enum { GLIBC_THREAD_REACH = 2048 };
pid_t arch_glibc_thread_around(const unsigned char bytes[GLIBC_THREAD_REACH], uint64_t address);

/* Given the bytes at some address: the holder of the contended, priority-inheriting glibc mutex there, or 0.
 */
enum { GLIBC_MUTEX_SIZE = 40 };
pid_t arch_glibc_contended_pi_holder(const unsigned char bytes[GLIBC_MUTEX_SIZE]);
