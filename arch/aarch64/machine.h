/* The constants and types of aarch64 that other folders need at compile time. The Makefile puts this folder
 * on the include path; only the headers of arch/ include this file. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/user.h>

/* By DWARF number. The frame pointer is x29, and the link register x30. */
enum {
    REGISTER_RESULT = 0,
    REGISTER_FP = 29,
    REGISTER_LR = 30,
    REGISTER_SP = 31,
    REGISTER_PC = 32,
    REGISTER_COUNT = 33
};
/* A bit for each register that a function gives back as it got it: x19 to x29. It is shifted by up to 32. */
#define PRESERVED_REGISTERS UINT64_C(0x3ff80000)
/* A bit for each register in which a landing pad gets its exception: x0 and x1. */
enum { EXCEPTION_REGISTERS = 0x3 };
/* A large frame is touched page by page, in a loop that runs until sp meets this register. */
enum { REGISTER_PROBE_LIMIT = 12 };
enum { WORD_BYTES = 8, CALL_ALIGNMENT = 16 };
/* What is on the stack for the callee: after a call, and at the PLT's jump into the dynamic linker. */
enum { RETURN_ADDRESS_BYTES = 0, LAZY_BINDING_BYTES = 16 };
/* Lengths of instructions: any, a call to a fixed address, and the push of fp. */
enum { MIN_INSTRUCTION_BYTES = 4, MAX_INSTRUCTION_BYTES = 4, DIRECT_CALL_BYTES = 4, PUSH_FP_BYTES = 4 };

/* The column of the return address in unwind tables, and the processor's number in an ELF header. */
enum { RETURN_ADDRESS_COLUMN = REGISTER_LR, ELF_MACHINE = EM_AARCH64 };

/* From sp in a LuaJIT trace that has made no room of its own, to the CFA of the interpreter that entered it.
 */
enum { LUAJIT_FRAME_BYTES = 208 };

/* Go's name for the processor. */
#define GOARCH "arm64"

/* Where the main thread's stack ends when addresses are not randomized, and have 48 bits or more. */
#define FIXED_STACK_TOP UINT64_C(0x1000000000000)

/* The bits of a pointer that are its address. The top byte may be a tag. */
#define ADDRESS_MASK UINT64_C(0x00ffffffffffffff)
/* How far below sp an instruction may store, as it makes room for a frame. */
enum { STORE_BELOW_SP_BYTES = 512 };

/* Whether a thread's registers show its system call at every stop. Here they do only at the call's entry and
 * exit. Elsewhere, that many bytes of code on either side of pc tell of it, but not its first argument. */
enum { STOPS_SHOW_CALLS = false, CALL_CODE_BYTES = 4 };

enum call_stage {
    CALL_UNKNOWN,
    CALL_NONE,
    CALL_ENTERED,
    CALL_RETURNED,
    CALL_REWOUND, /* the kernel has put the thread back in front of it */
};

/* All that ptrace tells of a stopped thread. Only arch/ looks inside. */
struct ptrace_registers {
    struct user_regs_struct user;
    uint64_t thread_pointer; /* only in a core */
    uint64_t signature_mask;
    enum call_stage stage;
    int64_t number; /* of the call */
    uint64_t first_argument;
    bool is_call_stop, is_32_bit;
    bool sets_number; /* the kernel's record of the call is to be written too */
};

/* How many registers `arch_perf_register_mask` selects. */
enum { ARCH_PERF_REGISTER_COUNT = 33 };

/* There is only ppoll(). No call has this number, the last of those that are kept for a processor's own. */
enum { ARCH_SYS_POLL = 259 };

/* A PLT stub begins at a multiple of the first, and is no longer than the second. */
enum { STUB_ALIGNMENT = 8, MAX_STUB_BYTES = 24 };
/* The code before a return address that tells where the call went. */
enum { LONGEST_LINKED_CALL_BYTES = 64 };

/* In musl's thread structure, which begins with a pointer to itself: the id, and the word that a joiner
 * waits on. */
enum { MUSL_TID_OFFSET = 32, MUSL_JOIN_OFFSET = 40 };
/* What tells a thread's structure: this many words at its start, and in glibc's this many bytes from the word
 * that a joiner waits on. */
enum { LIBC_THREAD_HEAD_WORDS = 30, GLIBC_BYTES_FROM_FUTEX = 32 };
