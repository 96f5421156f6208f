/* The messages from the sampler process to the front. Both are one program, so structs go as they are. */
#pragma once

#include "sampler/events.h"

enum wire_type {
    WIRE_STARTED,
    WIRE_PROCESS, /* followed by its command line; sent again after an exec */
    WIRE_PROCESS_CPU,
    WIRE_THREAD, /* sent again when its name changes */
    WIRE_THREAD_END,
    WIRE_ACCOUNT,
    WIRE_MODULE,     /* followed by its path; its descriptors travel with it; may come again after its end */
    WIRE_MODULE_END, /* its id */
    WIRE_MODULE_TROUBLE,
    WIRE_LOAD,
    WIRE_OBSERVATION, /* followed by its frames */
    WIRE_CHECKPOINT,
    WIRE_LEFT_OUT,
    WIRE_END, /* followed by the reason for an early end, or by "" */
};

enum { WIRE_ALIGNMENT = 8, WIRE_MOST_FDS = 2 };

struct wire_header {
    uint32_t type;
    uint32_t size; /* of what follows, padding included */
};

/* Where there is a command, this comes first, without a header. */
struct wire_launched {
    pid_t pid;
    int error;
};

struct wire_started {
    uint64_t monotonic_ns, realtime_ns;
};

struct wire_process {
    uint32_t id;
    pid_t pid, parent_pid;
    char name[THREAD_NAME_SIZE];
};

struct wire_process_cpu {
    uint32_t id;
    bool ended;
    uint64_t cpu_ns;
};

struct wire_thread {
    uint32_t id, process;
    pid_t tid;
    uint64_t start_ns;
    char name[THREAD_NAME_SIZE];
};

struct wire_thread_end {
    uint32_t id;
    uint64_t end_ns;
};

struct wire_module {
    uint32_t id;
    enum module_kind kind;
    pid_t inner_pid;
    uid_t uid;
    enum module_trouble trouble;
    bool has_fd, has_root_fd;
};

struct wire_module_trouble {
    uint32_t id;
    enum module_trouble trouble;
};

struct wire_load {
    uint32_t process;
    struct module_load load;
};
