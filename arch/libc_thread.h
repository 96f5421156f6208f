/* The C libraries' structures for a thread, whose layout follows the processor's thread-local storage. */
#pragma once

#include "base/bytes.h"
#include "machine.h"

#include <stdint.h>
#include <sys/types.h>

enum { GLIBC_THREAD_REACH = 2048, BELOW_THREAD_POINTER_BYTES = 2560 };

/* `bytes` end GLIBC_BYTES_FROM_FUTEX after the futex word's `address`. The id of the thread in whose
 * `struct pthread` that word lies, or 0. */
pid_t arch_glibc_thread_around(const unsigned char bytes[GLIBC_THREAD_REACH], uint64_t address);

/* `head` is what lies at a pthread_t, of glibc or musl. How far from there the thread's id is kept, or 0. */
size_t arch_libc_tid_offset(const uint64_t head[LIBC_THREAD_HEAD_WORDS], uint64_t pthread);

/* The pthread_t of the thread with that thread pointer, or 0. `below` is the memory that ends there. */
uint64_t arch_libc_thread_of(uint64_t thread_pointer, struct bytes below);
