/* What a core file tells beyond a live process, and what it lacks. All text is untrusted. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct core_signal {
    int number; /* 0 for a core of a process that was only stopped to be copied */
    pid_t tid;  /* that took it */
    bool has_details;
    int code;              /* si_code */
    uint64_t address;      /* of a fault */
    pid_t sender;          /* where a process sent it; 0 for one outside the PID namespace */
    int call;              /* that a seccomp filter refused */
    bool is_outside_code;  /* the thread's pc was */
    bool overflows_stack;  /* the fault lies between sp and the end of the stack above it */
    bool is_leaving_raise; /* the thread stands where raise() gets its signal */
};

/* By a process, as with kill() or raise(). */
static inline bool core_signal_was_sent(const struct core_signal *signal)
{
    return signal->has_details &&
           (signal->code == SI_USER || signal->code == SI_TKILL || signal->code == SI_QUEUE);
}

enum file_match {
    FILE_NOT_SOUGHT,
    FILE_MATCHES_BUILD_ID,
    FILE_MATCHES_FIRST_PAGE, /* it has no build-id */
    FILE_MATCHES_LAYOUT,     /* the core lacks its first page */
    FILE_IN_DOUBT,           /* likewise, and the file at its path does not fit, or is newer */
    FILE_OF_OTHER_BUILD,     /* only that was found, and is not used */
    FILE_MISSING,
};

/* A file that the process had mapped. */
struct core_mapped_file {
    char *path;
    char *build_id; /* in hex, or NULL */
    enum file_match match;
    char *found_at; /* the file that is used, or the one of another build; or NULL */
    bool is_needed; /* a stack passes through it */
};

static inline bool core_file_is_used(const struct core_mapped_file *file)
{
    return file->match > FILE_NOT_SOUGHT && file->match <= FILE_MATCHES_LAYOUT;
}

struct core_facts {
    pid_t pid;
    uid_t uid;           /* with whose rights files that the core leads to may be read */
    char *command_line;  /* its start */
    uint64_t written_ns; /* the file's time, by the real-time clock */
    bool is_piped;       /* so that time is only when it was read */
    bool is_from_kernel; /* so the process has died */
    struct core_signal signal;
    uint64_t size, whole_size; /* in bytes, unpacked; they differ if it is truncated */
    bool lacks_threads, lacks_file_list;
    size_t omitted_stack_count; /* threads whose stacks its writer left out */
    struct core_mapped_file *files;
    size_t file_count;
};

/* Whether a file that last changed at that time is known to be as it was when the core was written. */
static inline bool core_is_no_older_than(const struct core_facts *core, uint64_t changed_ns)
{
    return !core->is_piped && changed_ns <= core->written_ns;
}
