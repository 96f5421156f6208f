#include "target/live/proc_text.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

enum { PATH_SIZE = 128, LARGEST_FILE = 1 << 28 };

#define FORMAT_PATH(path, format)                                                          \
    do {                                                                                   \
        va_list arguments;                                                                 \
        va_start(arguments, format);                                                       \
        vsnprintf(stpcpy(path, "/proc/"), PATH_SIZE - sizeof "/proc/", format, arguments); \
        va_end(arguments);                                                                 \
    } while (0)

char *proc_read(const char *format, ...)
{
    char path[PATH_SIZE];
    FORMAT_PATH(path, format);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : file_read_all(fd, LARGEST_FILE, NULL);
}

char *proc_read_link(const char *format, ...)
{
    char path[PATH_SIZE], target[PATH_MAX];
    FORMAT_PATH(path, format);
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0)
        return NULL;
    target[length] = '\0';
    return duplicate(target, (size_t)length + 1);
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

int *proc_list(size_t *count, const char *format, ...)
{
    char path[PATH_SIZE];
    FORMAT_PATH(path, format);
    SCOPED(close_folder) DIR *folder = opendir(path);
    int *numbers = NULL;
    *count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (isdigit((unsigned char)entry->d_name[0]))
            *APPEND(numbers, *count) = (int)strtol(entry->d_name, NULL, 10);
    sort(numbers, *count, sizeof *numbers, by_number);
    return numbers;
}

bool proc_next_field(char **text, struct proc_field *field)
{
    for (char *line; (line = strsep(text, "\n"));) {
        field->key = strsep(&line, ":");
        if (line) {
            field->value = line + strspn(line, " \t");
            return true;
        }
    }
    return false;
}
