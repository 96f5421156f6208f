/* Runs a command under a seccomp filter that refuses some system calls, as containers and systemd do.
 *
 *   restricted CALL[,CALL...] COMMAND...
 */
#define _GNU_SOURCE
#include "../../base/compat.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    {"sched_setscheduler", SYS_sched_setscheduler},
    {"sched_setattr", SYS_sched_setattr},
    {"sched_setaffinity", SYS_sched_setaffinity},
    {"process_vm_readv", SYS_process_vm_readv},
    {"process_vm_writev", SYS_process_vm_writev},
    {"move_pages", SYS_move_pages},
    {"pidfd_open", SYS_pidfd_open},
    {"pidfd_getfd", SYS_pidfd_getfd},
    {"openat2", SYS_openat2},
    {"statx", SYS_statx},
    {"perf_event_open", SYS_perf_event_open},
    {"ptrace", SYS_ptrace},
    {"bpf", SYS_bpf},
    {"userfaultfd", SYS_userfaultfd},
    {"io_uring_setup", SYS_io_uring_setup},
    {"kcmp", SYS_kcmp},
    {"kill", SYS_kill},
    {"setns", SYS_setns},
    {"unshare", SYS_unshare},
    {"mount", SYS_mount},
    {"open_by_handle_at", SYS_open_by_handle_at},
};

static int refuse(unsigned number)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int refuse_by_name(const char *name)
{
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(name, calls[i].name) == 0)
            return refuse(calls[i].number);
    errno = ENOENT;
    return -1;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return fputs("usage: restricted CALL[,CALL...] COMMAND...\n", stderr), 2;
    for (char *name = strtok(argv[1], ","); name; name = strtok(NULL, ","))
        if (refuse_by_name(name))
            return perror(name), 2;
    execvp(argv[2], argv + 2);
    return perror(argv[2]), 2;
}
