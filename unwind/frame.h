/* What a walk yields: addresses within modules. */
#pragma once

#include "target/process.h"

#include <stdint.h>
#include <sys/types.h>

/* Kinds of frame. Each runtime with its own unwind rules adds one: its row's number in runtime/runtime.c. */
enum { FRAME_NATIVE, FRAME_GENERATED };

struct frame {
    /* The module's own (ELF virtual) address; for MODULE_ANONYMOUS, the runtime one. In a caller it lies
     * inside the call instruction: the return address's minus one has been applied. */
    uint64_t address;
    uint32_t module; /* dense: 0, 1, 2, ... in the order announced */
    uint32_t kind : 8;
    /* Tells apart the functions that a JIT has had at one address. 0 until symbols_set_versions(). */
    uint32_t version : 24;
};

enum { MAX_FRAME_VERSION = (1 << 24) - 1 };

enum module_kind {
    MODULE_FILE,  /* `fd` is the very file that is mapped, or an exact copy */
    MODULE_IMAGE, /* `fd` is an ELF image rebuilt from memory: the vDSO, or a file that cannot be opened */
    MODULE_ANONYMOUS,  /* all of one process's code outside ELF files, as a JIT's; there is no `fd` */
    MODULE_UNREADABLE, /* a mapped file that could not be had; addresses are file offsets; there is no `fd` */
    MODULE_KERNEL,     /* with its loadable modules; symbols/kernel_symbols.h explains its frames; there is no
                          `fd` */
    MODULE_PYTHON,     /* a top-level package or a script; addresses are listed_address(); there is no `fd` */
    MODULE_JAVA,       /* a package, or the VM's stubs; likewise */
};

static inline bool module_is_listed(enum module_kind kind)
{
    return kind == MODULE_PYTHON || kind == MODULE_JAVA;
}

/* In a module whose functions the sampler lists, from 0 on, an address is a function and a line. */
static inline uint64_t listed_address(uint32_t function, uint32_t line)
{
    return (uint64_t)function << 32 | line;
}

/* Why a module's stacks or names are incomplete. */
enum module_trouble {
    TROUBLE_NONE,
    TROUBLE_CRASH,         /* of the worker that parsed its file */
    TROUBLE_SLOW,          /* its file was not read in time */
    TROUBLE_NO_WORKER,     /* none could be started */
    TROUBLE_NO_DESCRIPTOR, /* there was none to spare for its file */
};

struct module_file {
    enum module_kind kind;
    const char *path; /* as the target sees it, without " (deleted)"; or "[vdso]", "[jit]". Untrusted */
    int fd;           /* or -1 */
    int root_fd;      /* the root folder of the process that mapped it first, or -1 */
    pid_t inner_pid;  /* that process's id in its own namespace */
    uid_t uid;        /* and its user */
    enum module_trouble trouble; /* what kept us from trying to open it */
    enum file_obstacle obstacle; /* why the try failed */
};

/* Where a module lies in one process. */
struct module_load {
    uint32_t module;
    uint64_t bias;       /* runtime address - module address */
    uint64_t start, end; /* runtime addresses of all its segments, .bss too */
};
