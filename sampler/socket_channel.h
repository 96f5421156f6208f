/* The socket between the sampler process and the front: its messages, and its two ends. Both are one program,
 * so structs go as they are. */
#pragma once

#include "runtime/python/layout.h"
#include "runtime/vm.h"
#include "sampler/protocol.h"
#include "symbols/map_stamp.h"

enum wire_type {
    WIRE_STARTED,
    WIRE_PROCESS, /* followed by its command line; sent again after an exec */
    WIRE_PROCESS_CPU,
    WIRE_THREAD, /* sent again when its name changes */
    WIRE_THREAD_END,
    WIRE_ACCOUNT,
    WIRE_MODULE,     /* followed by its path; its descriptors travel with it; may come again after its end */
    WIRE_MODULE_END, /* its id */
    WIRE_MODULE_FORGOTTEN, /* its id, which another module may get */
    WIRE_MODULE_TROUBLE,
    WIRE_LOAD,
    WIRE_FUNCTION, /* the next of a listed module; followed by its name, full name and file */
    WIRE_PYTHON,
    WIRE_VM,
    WIRE_MAP_STAMP,   /* holds for the observations that follow */
    WIRE_KERNEL_PCS,  /* the kernel stack of the next observation */
    WIRE_KERNEL_TEXT, /* likewise */
    WIRE_LOCK_COPIES, /* likewise */
    WIRE_TITLE,       /* a process's id, followed by its title; holds for the observations that follow */
    WIRE_OBSERVATION, /* followed by its frames */
    WIRE_CHECKPOINT,
    WIRE_LEFT_OUT,
    WIRE_REFUSED, /* the error for a process that matches the followed name */
    WIRE_END,     /* followed by the reason for an early end, or by "" */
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
    uint64_t cpu_ns, user_ns, system_ns;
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

/* Sent before a checkpoint, if they have changed. */
struct wire_account {
    uint32_t thread;
    struct thread_totals totals;
};

struct wire_module {
    uint32_t id;
    enum module_kind kind;
    pid_t inner_pid;
    uid_t uid;
    enum module_trouble trouble;
    enum file_obstacle obstacle;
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

struct wire_function {
    uint32_t module, line;
    int64_t started_s; /* when its process began, by the real-time clock */
};

struct wire_vm {
    uint32_t process;
    struct loaded_vm vm;
};

struct wire_python {
    uint32_t process;
    struct python_runtime runtime;
};

struct wire_map_stamp {
    uint32_t module;
    struct map_stamp stamp;
};

/* The sampler's end. Adding a message never waits for the socket. Any thread may add. */
/* A prompt one sends each module at once, so that the front can open it during the walk. */
struct channel_writer *channel_writer_create(int socket, bool is_prompt);

void channel_add(struct channel_writer *writer, enum wire_type type, const void *body, size_t body_size,
                 const void *tail, size_t tail_size);
#define CHANNEL_ADD(writer, type, body) channel_add(writer, type, &(body), sizeof(body), NULL, 0)
/* Duplicates the module's descriptors. */
void channel_add_module(struct channel_writer *writer, uint32_t id, const struct module_file *file);

size_t channel_backlog(struct channel_writer *writer);
/* Sends what the socket takes at once. */
void channel_flush(struct channel_writer *writer);
void channel_flush_if_prompt(struct channel_writer *writer);
/* Sends everything, unless the front goes away. */
void channel_drain(struct channel_writer *writer);

/* The front's end: whole messages, and the descriptors that came with them. */
struct fd_pair {
    int fds[WIRE_MOST_FDS];
};

struct channel_reader {
    int socket;
    char *bytes;
    size_t taken, used, capacity;
    struct fd_pair *pairs;
    size_t pair_count;
};

struct wire_message {
    enum wire_type type;
    const void *body; /* until the next channel_receive() */
    size_t size;
};

enum channel_status { CHANNEL_RECEIVED, CHANNEL_EMPTY, CHANNEL_CLOSED };

/* Does not wait. */
enum channel_status channel_receive(struct channel_reader *reader);
bool channel_next(struct channel_reader *reader, struct wire_message *message);
/* Those of the next module that has any, which are then the caller's; -1 where we had no room for one. */
struct fd_pair channel_take_fds(struct channel_reader *reader);
void channel_close(struct channel_reader *reader);
