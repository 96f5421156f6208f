/* The constants and types of x86-64 that other folders need at compile time. The Makefile puts this folder
 * on the include path; only the headers of arch/ include this file. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/user.h>

/* By DWARF number. The frame pointer is "fp" throughout. */
enum { REGISTER_RESULT = 0, REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_COUNT = 17 };
/* A bit for each register that a function gives back as it got it: rbx, rbp, and r12 to r15. */
enum { PRESERVED_REGISTERS = 0xf048 };
/* A bit for each register in which a landing pad gets its exception: rax and rdx. */
enum { EXCEPTION_REGISTERS = 0x3 };
/* A large frame is touched page by page, in a loop that runs until sp meets this register. */
enum { REGISTER_PROBE_LIMIT = 11 };
enum { WORD_BYTES = 8, CALL_ALIGNMENT = 16 };
/* What is on the stack for the callee: after a call, and at the PLT's jump into the dynamic linker. */
enum { RETURN_ADDRESS_BYTES = 8, LAZY_BINDING_BYTES = 24 };
/* Lengths of instructions: any, a call to a fixed address, and the push of fp. */
enum { MIN_INSTRUCTION_BYTES = 1, MAX_INSTRUCTION_BYTES = 15, DIRECT_CALL_BYTES = 5, PUSH_FP_BYTES = 1 };

/* The column of the return address in unwind tables, and the processor's number in an ELF header. */
enum { RETURN_ADDRESS_COLUMN = REGISTER_PC, ELF_MACHINE = EM_X86_64 };

/* From sp in a LuaJIT trace that has made no room of its own, to the CFA of the interpreter that entered it.
 */
enum { LUAJIT_FRAME_BYTES = 96 };

/* Go's name for the processor. */
#define GOARCH "amd64"

/* Where the main thread's stack ends when addresses are not randomized. */
#define FIXED_STACK_TOP UINT64_C(0x7ffffffff000)

/* The bits of a pointer that are its address. */
#define ADDRESS_MASK UINT64_MAX
/* How far below sp an instruction may store: the red zone. */
enum { STORE_BELOW_SP_BYTES = 128 };

/* Whether a thread's registers show its system call at every stop, so that no code need be read for that. */
enum { STOPS_SHOW_CALLS = true, CALL_CODE_BYTES = 2 };

/* All that ptrace tells of a stopped thread. Only arch/ looks inside. */
struct ptrace_registers {
    struct user_regs_struct user;
};

/* How many registers `arch_perf_register_mask` selects. */
enum { ARCH_PERF_REGISTER_COUNT = 17 };

/* Newer processors have only ppoll(), and put a number here that no call has. */
enum { ARCH_SYS_POLL = SYS_poll };

/* A PLT stub begins at a multiple of the first, and is no longer than the second. */
enum { STUB_ALIGNMENT = 8, MAX_STUB_BYTES = 16 };
/* The code before a return address that tells where the call went. */
enum { LONGEST_LINKED_CALL_BYTES = 8 };

/* In musl's thread structure, which begins with a pointer to itself: the id, and the word that a joiner
 * waits on. */
enum { MUSL_TID_OFFSET = 48, MUSL_JOIN_OFFSET = 56 };
/* What tells a thread's structure: this many words at its start, and in glibc's this many bytes from the word
 * that a joiner waits on. */
enum { LIBC_THREAD_HEAD_WORDS = 3, GLIBC_BYTES_FROM_FUTEX = 4 };
