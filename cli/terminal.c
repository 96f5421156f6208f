#include "cli/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 80 };

bool terminal_has_colour(int fd)
{
    const char *refused = getenv("NO_COLOR"), *kind = getenv("TERM");
    return !(refused && *refused) && !(kind && strcmp(kind, "dumb") == 0) && isatty(fd);
}

unsigned terminal_width(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) < 0)
        return 0;
    return size.ws_col ?: USUAL_WIDTH;
}
