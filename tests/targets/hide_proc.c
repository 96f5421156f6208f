/* Preloaded, it makes the files of /proc that HIDE_PROC names, as "syscall schedstat", seem absent. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_hidden(const char *path)
{
    const char *name = basename(path), *hidden = getenv("HIDE_PROC");
    size_t length = strlen(name);
    for (const char *word = hidden; length && word && (word = strstr(word, name)); word++)
        if ((word == hidden || word[-1] == ' ') && (word[length] == ' ' || !word[length]))
            return true;
    return false;
}

int openat(int folder, const char *path, int flags, int mode)
{
    if (!is_hidden(path))
        return (int)syscall(SYS_openat, folder, path, flags, mode);
    errno = ENOENT;
    return -1;
}

int open(const char *path, int flags, int mode)
{
    return openat(AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, int mode) __attribute__((alias("open")));
int openat64(int folder, const char *path, int flags, int mode) __attribute__((alias("openat")));
