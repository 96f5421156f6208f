/* Preloaded into stakeout. Just before the sampler first lists a process's threads, it sends that process
 * SIGUSR1, and waits until it has called exec and is asleep in `sleep`. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool sleeps(int pid)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY);
    bool has_ended = read(fd, text, sizeof text - 1) <= 0;
    close(fd);
    return has_ended || memmem(text, sizeof text, "(sleep) S", 9);
}

DIR *opendir(const char *path)
{
    static bool is_done;
    char name[16];
    int pid;
    prctl(PR_GET_NAME, name);
    if (!is_done && strcmp(name, "stake-sampler") == 0 && sscanf(path, "/proc/%d/task", &pid) == 1) {
        is_done = true;
        kill(pid, SIGUSR1);
        while (!sleeps(pid))
            usleep(1000);
    }
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? NULL : fdopendir(fd);
}
