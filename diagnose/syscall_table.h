/* What each system call that can block waits for. */
#pragma once

#include "diagnose/classify_wait.h"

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

struct call_info syscall_info(int64_t number);
