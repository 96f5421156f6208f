/* How glibc and musl lay out their locks, which is the same on every 64-bit processor. */
#pragma once

#include "diagnose/classify_wait.h"

/* The readers of locks below are pure. They are given a copy of the memory around a futex word, in which what
 * could not be read is zero, and return false where that does not look like their kind of lock. */
struct futex_memory {
    uint64_t address;
    uint32_t operation, value;
    unsigned char bytes[BEFORE_FUTEX + AFTER_FUTEX];
};

struct lock_facts {
    uint64_t address; /* where the lock begins */
    pid_t inner_tid;  /* the holder, in its own PID namespace; or 0 */
    unsigned readers;
    bool shared; /* perhaps with other processes */
};

bool glibc_read_mutex(const struct futex_memory *memory, struct lock_facts *lock);
bool glibc_read_rwlock(const struct futex_memory *memory, struct lock_facts *lock);
bool musl_read_mutex(const struct futex_memory *memory, struct lock_facts *lock);
bool musl_read_join(const struct futex_memory *memory, struct lock_facts *lock);

/* Given the bytes at some address: the holder of the contended, priority-inheriting glibc mutex there, or 0.
 */
enum { GLIBC_MUTEX_SIZE = 40 };
pid_t glibc_contended_pi_holder(const unsigned char bytes[GLIBC_MUTEX_SIZE]);
