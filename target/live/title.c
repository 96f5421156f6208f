#include "target/live/title.h"

#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

/* Browsers join their whole command line into one text, with whatever secrets it has. The kernel names a
 * process after the first 15 bytes of its file's name. */
static bool begins_with_path(const char *text, const char *name)
{
    return text[strcspn(text, "/ ")] == '/' ||
           (!strstr(text, " /") && strncmp(path_base_name(text), name, 15) == 0);
}

/* Nothing marks a title. But it is one text with blanks, where arguments are several. */
void proc_title(pid_t pid, const char *name, char title[TITLE_SIZE])
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = read(fd, title, TITLE_SIZE - 1);
    size_t length = got > 0 ? strnlen(title, (size_t)got) : 0;
    while (length > 0 && title[length - 1] == ' ')
        length--;
    title[length] = '\0';
    if (!strchr(title, ' ') || begins_with_path(title, name))
        *title = '\0';
}
