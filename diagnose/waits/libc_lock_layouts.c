#include "diagnose/waits/libc_lock_layouts.h"

#include "arch/libc_thread.h"

#include <linux/futex.h>
#include <string.h>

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

static void copy_from(const struct futex_memory *memory, size_t bytes_before, void *copy, size_t size)
{
    memcpy(copy, memory->bytes + BEFORE_FUTEX - bytes_before, size);
}

static bool is_glibc_mutex(const struct glibc_mutex *mutex)
{
    bool counts = mutex->kind == GLIBC_RECURSIVE || mutex->kind > GLIBC_TYPE;
    return !(mutex->kind & ~(uint32_t)GLIBC_KNOWN_BITS) && (counts || mutex->recursions == 0) &&
           (mutex->kind & GLIBC_ROBUST || (mutex->previous == 0 && mutex->next == 0)) &&
           mutex->users < LARGEST_TID;
}

bool glibc_read_mutex(const struct futex_memory *memory, struct lock_facts *lock)
{
    struct glibc_mutex mutex;
    copy_from(memory, 0, &mutex, sizeof mutex);
    bool word_is_owner = mutex.kind & (GLIBC_ROBUST | GLIBC_INHERITS);
    uint32_t owner = word_is_owner ? mutex.word & FUTEX_TID_MASK : mutex.owner;
    if (!is_glibc_mutex(&mutex) || owner > LARGEST_TID ||
        (futex_holds_thread_id(memory->value) && !word_is_owner))
        return false;
    bool is_held = word_is_owner || (mutex.word != 0 && mutex.users != 0);
    *lock = (struct lock_facts){.address = memory->address,
                                .inner_tid = is_held ? (pid_t)owner : 0,
                                .shared = mutex.kind & GLIBC_SHARED};
    return true;
}

pid_t glibc_contended_pi_holder(const unsigned char bytes[GLIBC_MUTEX_SIZE])
{
    struct glibc_mutex mutex;
    memcpy(&mutex, bytes, sizeof mutex);
    bool matches = mutex.kind & GLIBC_INHERITS && futex_holds_thread_id(mutex.word) &&
                   (mutex.word & FUTEX_TID_MASK) == mutex.owner && is_glibc_mutex(&mutex);
    return matches ? (pid_t)mutex.owner : 0;
}

/* The lock is aligned to 8 bytes. Readers that give way to writers wait on the count of readers itself. */
static size_t rwlock_futex_offset(const struct futex_memory *memory)
{
    if (memory->address % 8 != 0)
        return offsetof(struct glibc_rwlock, writers_futex);
    bool gives_way = memory->value % (1 << GLIBC_READER_SHIFT) == GLIBC_READERS_GIVE_WAY;
    return gives_way ? 0 : offsetof(struct glibc_rwlock, phase_futex);
}

/* The older layout counts its waiters in two words that the newer one leaves 0. */
static bool read_old_glibc_rwlock(const struct futex_memory *memory, struct lock_facts *lock)
{
    struct old_glibc_rwlock rwlock;
    bool writes = memory->address % 8 != 0;
    size_t offset = writes ? offsetof(struct old_glibc_rwlock, writers_futex)
                           : offsetof(struct old_glibc_rwlock, readers_futex);
    copy_from(memory, offset, &rwlock, sizeof rwlock);
    uint32_t waiters = writes ? rwlock.waiting_writers : rwlock.waiting_readers;
    if (waiters == 0 || waiters > LARGEST_TID || rwlock.guard > 2 || rwlock.writer > LARGEST_TID ||
        (rwlock.writer && rwlock.readers) || rwlock.shared & ~(uint32_t)(GLIBC_SHARED | 1))
        return false;
    *lock = (struct lock_facts){.address = memory->address - offset,
                                .inner_tid = (pid_t)rwlock.writer,
                                .readers = rwlock.readers,
                                .shared = rwlock.shared};
    return true;
}

bool glibc_read_rwlock(const struct futex_memory *memory, struct lock_facts *lock)
{
    struct glibc_rwlock rwlock;
    size_t offset = rwlock_futex_offset(memory);
    copy_from(memory, offset, &rwlock, sizeof rwlock);
    /* The newer code always waits with FUTEX_WAIT_BITSET. */
    if (futex_command(memory->operation) == FUTEX_WAIT || rwlock.writers > LARGEST_TID || rwlock.unused[0] ||
        rwlock.unused[1] || rwlock.shared > 1 || rwlock.writer > LARGEST_TID)
        return read_old_glibc_rwlock(memory, lock);
    bool write_held = (rwlock.readers & GLIBC_WRITE_HELD) == GLIBC_WRITE_HELD;
    *lock = (struct lock_facts){
        .address = memory->address - offset,
        .inner_tid = write_held ? (pid_t)rwlock.writer : 0,
        .readers = rwlock.readers & GLIBC_WRITE_PHASE ? 0 : rwlock.readers >> GLIBC_READER_SHIFT,
        .shared = rwlock.shared,
    };
    return true;
}

bool musl_read_mutex(const struct futex_memory *memory, struct lock_facts *lock)
{
    struct musl_mutex mutex;
    size_t offset = offsetof(struct musl_mutex, word);
    copy_from(memory, offset, &mutex, sizeof mutex);
    uint32_t owner = mutex.type & MUSL_TYPE ? mutex.word & FUTEX_TID_MASK : 0;
    if (memory->address % 8 != offset || mutex.type & ~(uint32_t)(MUSL_TYPE | MUSL_SHARED) ||
        owner > LARGEST_TID)
        return false;
    *lock = (struct lock_facts){
        .address = memory->address - offset, .inner_tid = (pid_t)owner, .shared = mutex.type & MUSL_SHARED};
    return true;
}

bool musl_read_join(const struct futex_memory *memory, struct lock_facts *lock)
{
    enum { SELF_BEFORE = MUSL_JOIN_OFFSET, TID_BEFORE = MUSL_JOIN_OFFSET - MUSL_TID_OFFSET };
    uint64_t self;
    *lock = (struct lock_facts){0};
    copy_from(memory, SELF_BEFORE, &self, sizeof self);
    copy_from(memory, TID_BEFORE, &lock->inner_tid, sizeof lock->inner_tid);
    return self == memory->address - SELF_BEFORE;
}
